"""An interrupt at every point where Python can raise one: a call, or the return from a C call."""

import gc
import multiprocessing
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from niu_jupyter import Chat, ask_many
from niu_jupyter.core.turn.request import Request
from niu_jupyter.engine.batches.batch import Batch
from niu_jupyter.engine.batches.brake import Brake
from niu_jupyter.engine.batches.pace import Pace
from niu_jupyter.engine.batches.row import Row
from niu_jupyter.engine.batches.throttle import Throttle
from niu_jupyter.engine.turn.options import TurnOptions
from tests.support.scripted import START, action, completed, sse
from tests.support.waiting import TIMEOUT, finished, next_action

pytestmark = [
    pytest.mark.filterwarnings("ignore:coroutine .* was never awaited"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


class Interrupter:
    """Each use interrupts at the first point that no earlier use has."""

    def __init__(self, before):
        self._before = before
        self.seen, self.fired, self.handled = set(), threading.Event(), threading.Event()

    def run(self, work):
        self.fired, self.handled = threading.Event(), threading.Event()
        gc.disable()  # Python drops an interrupt that lands in a finaliser
        with suppress(KeyboardInterrupt):
            try:
                sys.setprofile(self._watch)
                work()
            finally:
                sys.setprofile(None)
        gc.enable()
        self.handled.set()
        return self.fired.is_set()

    def _watch(self, frame, event, _):
        if event not in ("call", "c_return") or frame.f_code.co_filename == __file__:
            return
        stack = [frame]
        while stack[-1].f_back.f_code.co_filename != __file__:
            stack.append(stack[-1].f_back)
        ours = [at for at, each in enumerate(stack) if "niu_jupyter" in each.f_code.co_filename]
        if not ours or self._skipped(stack[: ours[0] + 1]):
            return
        point = (event, *((each.f_code, each.f_lasti) for each in stack[:3]))
        if point not in self.seen:
            self.seen.add(point)
            self.fired.set()
            self._before()
            raise KeyboardInterrupt

    def _skipped(self, stack):
        names = [each.f_code.co_filename for each in stack]
        # A generator that is closed early is finalised too.
        if any(each.f_code.co_name in ("<genexpr>", "_remove", "remove") for each in stack):
            return True
        return names[-1].endswith(("config/choice.py", "config_file.py", "profile.py"))


@pytest.mark.parametrize("head_start", [0, pytest.param(0.02, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "how",
    [
        *("ask", "ask_many"),
        *(pytest.param(how, marks=pytest.mark.slow) for how in ("ask_later", "replay", "retry")),
    ],
)
def test_nothing_is_approved_after_an_interrupt_and_the_next_turn_works(
    server, connect, how, head_start
):
    """With a head start, the request is at the server by the time that the interrupt lands."""
    arrived, reached = threading.Semaphore(0), []
    interrupter = Interrupter(lambda: reached.append(arrived.acquire(timeout=head_start)))

    def stream(request):
        fired, handled = interrupter.fired, interrupter.handled
        if request.json["content"] == "Next":
            return request.stream(START, completed("Fine"))
        cancels, decisions = len(server.posts("cancel")), len(server.posts("actions"))

        def reacted():
            posts = len(server.posts("cancel")), len(server.posts("actions"))
            return posts != (cancels, decisions)

        def until_stopped():
            while not (reacted() or handled.wait(0.001)):
                pass

        def until_reaction():
            with server.changed:
                server.changed.wait_for(reacted, 0.2)

        if not fired.wait(0.01):
            return request.stream(START, completed("Undisturbed"))
        arrived.release()
        return request.stream(START, until_stopped, action(), until_reaction, sse("cancelled"))

    chat = connect()
    server.streams(START, sse("error", code="busy", retryable=True))
    failed = chat.ask("Mail", allow="gmail_send")
    server.on("POST .*/stream", stream)
    work = {
        "ask": lambda: chat.ask("Mail", allow="gmail_send"),
        "ask_later": lambda: chat.ask("Mail", allow="gmail_send", wait=False),
        "replay": failed.replay,
        "retry": failed.retry,
        "ask_many": lambda: ask_many(["Mail"], allow="gmail_send"),
    }[how]
    while interrupter.run(work):
        assert finished(chat.ask("Next", wait=False)).text == "Fine"
        assert not server.posts("actions")
    assert len(interrupter.seen) > 30
    assert any(reached) or not head_start


FIRST_TURN = """
import faulthandler, signal, sys
from niu_jupyter import Chat
from niu_jupyter.sandbox import Sandbox

faulthandler.dump_traceback_later(25, exit=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
sandbox = Sandbox(pace=0)
join = lambda: Chat(base_url=sandbox.url, api_key=sandbox.token)

def watch(frame, event, function):
    if event == "c_return" and [frame.f_code.co_name, function.__name__] == sys.argv[1:]:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

sys.setprofile(watch)
try:
    join().ask("Order 8842: tell the customer.", allow="gmail_send", schema=str)  # which imports
except KeyboardInterrupt:
    print(join().ask("Count to 2").text, sandbox.outbox)
"""


@pytest.mark.parametrize(
    "point", ["_get_module_lock acquire_lock", "start start_new_thread", "__enter__ __enter__"]
)
def test_an_interrupt_in_the_first_turns_imports_or_as_its_thread_starts(point):
    if sys.version_info >= (3, 13):
        point = point.replace("start_new_thread", "start_joinable_thread")
    command = [sys.executable, "-c", FIRST_TURN, *point.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert result.stdout == "1, 2. []\n", result.stderr


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
def test_a_forked_worker_runs_turns(chat, sandbox):
    waiting = Chat(base_url=sandbox.url, api_key=sandbox.token)
    card = next_action(waiting.ask("Order 8842: tell the customer.", wait=False))
    chat.ask("Count to 1")
    chat.history()  # which leaves an open connection
    forking = multiprocessing.get_context("fork")
    answers = forking.Queue()

    def work():
        chats = (chat, Chat(base_url=sandbox.url, api_key=sandbox.token), waiting)
        answers.put([each.ask("Count to 2").text for each in chats])

    worker = forking.Process(target=work, daemon=True)
    worker.start()
    try:
        assert answers.get(timeout=10) == ["1, 2."] * 3
    finally:
        worker.kill()
    assert chat.ask("Count to 3").text == "1, 2, 3."
    card.turn.cancel()


@pytest.mark.parametrize("order", ["stop", "stop start", "start stop", "stop start stop"])
@pytest.mark.parametrize("many", [False, True])
def test_a_host_can_start_and_stop_a_job_in_any_order(chat, order, many):
    request = Request("Order 8842: tell them.")
    attempts = [chat._inner.plan(request, TurnOptions()) for _ in range(1 + 2 * many)]
    runs = [attempt.run for attempt in attempts]
    rows = [Row("", chat._inner, attempt, ()) for attempt in attempts]
    job = Batch(rows, Throttle(1, Pace()), Brake(), None) if many else runs[0]
    for word in order.split():
        getattr(job, word)()
    job.finished.wait(TIMEOUT)
    assert {run.state.status for run in runs} == {"cancelled"}
    assert finished(chat.ask("Count to 1", wait=False)).text == "1."
