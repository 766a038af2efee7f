"""A batch gets through a provider's bad minutes and limits, and pays for no row twice."""

import random
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest
from pydantic_ai import Agent

from niu_jupyter import ask_many
from niu_jupyter.engine.batches import pace
from tests.support.waiting import TIMEOUT, until

MINUTE = 0.6  # seconds
ROWS = 2_000
PROGRAM = f"""
import sys
from niu_jupyter import ask_many
from niu_jupyter.engine.turn import resending

for name in ("MODEL_DELAYS", "RATE_LIMIT_DELAYS"):
    setattr(resending, name, [each * {MINUTE} / 60 for each in getattr(resending, name)])
prompts = [f"say {{row}}" for row in range({ROWS})]
where = dict(model="m", base_url=sys.argv[1], journal=sys.argv[2], api_key=sys.argv[3])
results = ask_many(prompts, concurrency=20, timeout=10, max_failures=0, **where)
assert [turn.text for turn in results] == [str(row) for row in range({ROWS})], results
"""


class Provider:
    """It has a limit by the minute with no Retry-After, fails at random, and hangs once."""

    def __init__(self, model, server):
        self.paid = Counter()
        self.trouble = Counter()
        self.may_go_on = threading.Event()
        self._model = model
        self._minutes = Counter()
        self._dice = random.Random(0)
        self._lock = threading.Lock()
        server.on("POST /v1/chat/completions", self.complete)

    def complete(self, request):
        prompt = request.json["messages"][-1]["content"]
        with self._lock:
            # What the first run has sent may still be read after it was killed.
            is_held = "first" in request.headers["authorization"] and self.paid.total() >= ROWS // 2
            trouble = "hold" if is_held else self._trouble(prompt)
            self.trouble[trouble] += 1
            self.paid[prompt] += not trouble
        if trouble in ("hang", "hold"):
            self.may_go_on.wait(TIMEOUT)
        if trouble in (429, 500, 503):
            request.reply({"error": {"message": "Not now."}}, trouble)
        elif trouble:
            request.cut()
        else:
            self._model.complete(request)

    def _trouble(self, prompt):
        if prompt == "say 1500" and not self.trouble["hang"]:
            return "hang"
        self._minutes[minute := time.monotonic() // MINUTE] += 1
        if self._minutes[minute] > (150 if self.paid.total() > 50 else 10):
            return 429
        return self._dice.choice([500, 503, "drop"]) if self._dice.random() < 0.05 else None


@pytest.mark.slow
def test_every_row_is_answered_and_paid_for_once_though_the_batch_is_killed(
    model, server, tmp_path
):
    provider = Provider(model, server)
    journal = tmp_path / "rows.niu.jsonl"
    command = [sys.executable, "-c", PROGRAM, model.url, journal]
    with subprocess.Popen([*command, "first"]) as first:
        try:
            until(lambda: journal.exists() and journal.read_text().count('"completed"') >= 1000, 90)
        finally:
            first.kill()
    subprocess.run([*command, "second"], check=True, timeout=120)
    provider.may_go_on.set()
    assert (len(provider.paid), set(provider.paid.values())) == (ROWS, {1})
    assert provider.trouble.keys() >= {429, 500, 503, "drop", "hang"}


@pytest.fixture
def hangs_once(model, server):
    over = threading.Event()

    def complete(request):
        if len(model.requests) == 1:
            over.wait(TIMEOUT)
            request.cut()
        else:
            model.complete(request)

    server.on("POST /v1/chat/completions", complete)
    yield
    over.set()


@pytest.mark.parametrize("has_an_agent", [False, True])
def test_a_try_that_hangs_is_ended_and_made_again(hangs_once, model, has_an_agent):
    who = {"agent": Agent("openai-chat:gpt-4o")} if has_an_agent else {"model": "openai-chat:m"}
    (turn,) = ask_many(["say Hi"], timeout=2, max_failures=0, **who)
    assert (turn.text, len(model.requests)) == ("Hi", 2)


@pytest.mark.parametrize(("rule", "runs"), [("allow", 1), ("read_only", 2)])
def test_a_row_that_may_have_had_an_effect_is_not_tried_again(ask, rule, runs):
    ran, over = [], threading.Event()

    def look():
        ran.append(1)
        return len(ran) > 1 or over.wait(TIMEOUT)

    results = ask(['call [["look", {}]]'], tools=[look], timeout=2, **{rule: "look"})
    over.set()
    results.retry()
    assert (len(ran), bool(results.failed)) == (runs, runs == 1)


def test_waiting_at_a_card_is_no_part_of_the_timeout(ask):
    def send():
        return "sent"

    results = ask(['call [["send", {}]]'], tools=[send], timeout=1.5, wait=False)
    until(lambda: results[0].status == "waiting")
    with pytest.raises(TimeoutError):
        results[0]._run.finished.wait(2)
    results[0].actions[0].approve()
    assert results.wait(TIMEOUT)[0].text == "Results: sent"


def test_retry_asks_a_row_whose_only_calls_were_read_only(ask, model):
    def look():
        model.finish_reason = "length" if len(model.requests) == 1 else "stop"

    def send(): ...

    results = ask(['call [["look", {}]]'], tools=[look, send], read_only="look")
    assert results[0].status == "failed"
    assert results.retry()[0].status == "completed"


@pytest.mark.parametrize(
    ("limits", "seconds"), [({"rpm": 30}, 2), ({"tpm": 6_000}, 5), ({"rpm": 6, "tpm": 6_000}, 10)]
)
def test_the_pace_is_even_and_goes_by_what_rows_really_use(monkeypatch, limits, seconds):
    now = 1000.0
    monkeypatch.setattr(pace, "time", type("Clock", (), {"monotonic": lambda: now}))
    paced, sent = pace.Pace(**limits), []
    for row in range(20):
        now += max(0, paced.wait)
        paced.book(row, "Short")
        sent.append(now)
        paced.settle(row, 1, 500)
    assert [b - a for a, b in pairwise(sent[1:])] == pytest.approx([seconds] * 18)


def test_a_paced_batch_waits_and_can_be_cancelled_meanwhile(ask, model):
    results = ask([f"say {row}" for row in range(3)], rpm=1, wait=False)
    results[0].wait(TIMEOUT)
    assert list(results.to_frame().niu_status) == ["completed", "running", "running"]
    results.cancel()
    assert list(results.to_frame().niu_status) == ["completed", "not_sent", "not_sent"]
    assert (len(model.requests), model.requests[0].json.get("stream")) == (1, False)
