"""Which cell, which error and which id a prompt gets."""

import threading

import pytest

from niu_jupyter import Chat, UsageError
from niu_jupyter.notebook.prompt import running_turns
from tests.support.scripted import KEY, START, completed
from tests.support.waiting import TIMEOUT


@pytest.fixture
def sent(kernel, server):
    server.streams(START, completed("Yes."))
    kernel.use(server.url)

    def run(cell):
        done = kernel.run(cell)
        assert done.status == "ok", done.error
        return server.posts("stream")[-1].json["content"]

    return run


@pytest.fixture
def release(server):
    """The server names no new chat until this is set."""
    gate = threading.Event()
    server.on("POST /chats", lambda request: gate.wait(TIMEOUT) and request.reply({"id": "c1"}))
    yield gate
    gate.set()


def test_hidden_requests_are_not_cells(kernel, sent):
    kernel.run("1 / 0")
    kernel.run("hidden_probe", store_history=False)
    for cell in ("%niuchat --cells 1 Why?", "%niu explain"):
        prompt = sent(cell)
        assert "ZeroDivisionError" in prompt
        assert "hidden_probe" not in prompt


def test_explain_takes_the_error_that_run_showed(kernel, sent, tmp_path):
    (script := tmp_path / "job.py").write_text("{}['missing']")
    kernel.run("1 / 0")
    kernel.run(f"%run {script}")
    kernel.run("fine = 1")
    prompt = sent("%niu explain")
    assert "KeyError: 'missing'" in prompt
    assert "%run" in prompt


@pytest.mark.parametrize(
    ("failing", "explained"), [("%niuchat Mail Ann", "niu_jupyter."), ("%niu explain", "1 / 0")]
)
def test_explain_after_a_failed_turn(kernel, server, sent, failing, explained):
    kernel.run("1 / 0")
    server.on("POST .*/stream", lambda request: request.reply({"message": "No."}, 400))
    assert kernel.run(failing).status == "error"
    server.streams(START, completed("Yes."))
    prompt = sent("%niu explain")
    assert explained in prompt
    assert "Mail Ann" not in prompt


def test_explain_keeps_to_the_budget_and_sends_no_key(kernel, sent):
    kernel.run(f"{'#' * 19_980}{KEY}\nraise ValueError('x' * 500_000)  # {'y' * 100_000}")
    prompt = sent("%niu explain")
    assert len(prompt) < 61_000
    assert "ValueError: xxx" in prompt
    assert "the first 20,000 of 500,013 characters" in prompt
    assert KEY[:20] not in prompt


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("--chat {{ t.chat_id }} Next", "Next"),
        ("--chat {{ t.chat.id }} Next", "Next"),
        ("About {{ t.message_id }}", "About 9"),
    ],
)
def test_an_id_is_waited_for_and_stop_spares_the_turn(kernel, server, sent, release, line, prompt):
    kernel.run("%niuchat --background -o t First")
    cell = kernel.start(f"print('waiting', flush=True)\n%niuchat {line}")
    kernel.until(lambda: cell.printed)
    kernel.interrupt()
    assert kernel.finish(cell).reply["ename"] == "KeyboardInterrupt"
    threading.Timer(0.3, release.set).start()
    assert sent(f"%niuchat {line}") == prompt
    assert kernel.value("t.status") == "completed"
    assert sent("%niuchat {{ t }}") == "Yes."


def test_an_id_that_does_not_come_is_refused(server, release, monkeypatch):
    monkeypatch.setattr(running_turns, "LONGEST_WAIT", 0)
    turn = Chat(base_url=server.url, api_key=KEY).ask("Hi", wait=False)
    with pytest.raises(UsageError, match="It goes on"):
        running_turns.attribute(turn, "chat_id")
    turn.cancel()
    with pytest.raises(UsageError, match="never got this id"):
        running_turns.attribute(turn, "message_id")


@pytest.mark.parametrize("source", ["t", "t.text"])
def test_half_an_answer_is_not_sent(kernel, source):
    kernel.run("%niuchat --background -o t Order 8842: tell the customer.")
    assert "not whole yet" in kernel.run(f"%niuchat --new About {{{{ {source} }}}}").error


@pytest.mark.parametrize("ending", ["KeyboardInterrupt", "SystemExit"])
def test_explain_is_about_the_last_cell_however_it_ended(kernel, ending):
    kernel.run("1 / 0")
    kernel.run(f"raise {ending}")
    sent = kernel.run("%niu explain --dry-run").printed
    assert (ending in sent, "ZeroDivisionError" in sent) == (True, False)
