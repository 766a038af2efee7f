import sys
import threading

import numpy as np
import pandas as pd
import pytest

from niu_jupyter import UsageError, ask_many
from tests.support.scripted import START, completed


@pytest.fixture
def many(sandbox):
    return lambda prompts, **more: ask_many(
        prompts, base_url=sandbox.url, api_key=sandbox.token, **more
    )


def test_results_come_in_order_each_in_its_own_chat_and_a_failure_loses_nothing(many):
    column = pd.Series(["Count to 300", "Simulate upstream_error", "Count to 1"], index=[7, 3, 5])
    turns = many(column)
    assert [turn.status for turn in turns] == ["completed", "failed", "completed"]
    assert [turn.prompt for turn in turns] == list(column)
    assert len({turn.chat_id for turn in turns}) == 3
    assert list(pd.DataFrame(turns[0].chat.usage())["completion_tokens"]) == [300]
    assert list(pd.DataFrame(turns[0].chat.history())["role"]) == ["user", "assistant"]


@pytest.mark.parametrize(
    "prompts",
    ["one prompt", ["ok", None], pd.DataFrame({"q": ["a"]})],
    ids=["text", "none", "frame"],
)
def test_bad_prompts_send_nothing(server, connect, prompts):
    connect()
    with pytest.raises(UsageError):
        ask_many(prompts)
    assert not server.requests


def test_exactly_so_many_run_at_once(server, connect):
    barrier, running, peaks = threading.Barrier(3, timeout=30), [], []

    def stream(request):
        running.append(1)
        peaks.append(len(running))
        barrier.wait()
        running.pop()
        request.stream(START, completed("Hi"))

    server.on("POST /chats", lambda request: request.reply({"id": len(server.requests)}))
    server.on("POST .*/stream", stream)
    connect()
    assert [turn.text for turn in ask_many(["Go"] * 9, concurrency=3)] == ["Hi"] * 9
    assert max(peaks) == 3


def test_429_slows_the_batch_until_every_prompt_gets_through(server, connect):
    places, accepted = threading.Semaphore(2), []

    def stream(request):
        if not places.acquire(blocking=False):
            return request.reply({}, 429, retry_after=0.05)
        accepted.append(request.json["content"])
        busy = server.awaits("never", timeout=0.03)
        return request.stream(START, busy, places.release, completed("Hi"))

    server.on("POST .*/stream", stream)
    connect()
    prompts = [f"Go {number}" for number in range(40)]
    assert {turn.status for turn in ask_many(prompts, concurrency=32)} == {"completed"}
    assert sorted(accepted) == sorted(prompts)


def test_a_callback_decides(many, sandbox):
    def decide(action):
        if action.kind == "elicitation":
            return action.submit({"reason": "broken"})
        return "16" in action.tools[0].input["to"]

    orders = [f"Where is order {number}? Tell the customer." for number in (8841, 8842)]
    turns = many([*orders, "Refund order 8840"], on_action=decide)
    assert [mail["subject"] for mail in sandbox.outbox] == ["Your order 8842"]
    assert "broken" in turns[2].text


@pytest.mark.parametrize("decide", [lambda action: 1 / 0, lambda action: None])
def test_a_callback_that_does_not_say_true_approves_nothing(many, sandbox, decide):
    (turn,) = many(["Where is order 8842? Tell the customer."], on_action=decide)
    assert (turn.status, sandbox.outbox) == ("completed", [])


@pytest.mark.parametrize("decide", [lambda _: np.False_, lambda _: "no", lambda _: sys.exit()])
def test_a_callbacks_no_or_failure_wins_over_allow_unattended(many, sandbox, decide):
    many(["Order 8842: tell the customer."], on_action=decide, allow_unattended="gmail_send")
    assert not sandbox.outbox


def test_many_callbacks_at_once_leave_room_to_look_up_the_host(sandbox):
    together = threading.Barrier(40, timeout=30)
    ask_many(
        ["Order 8842: tell the customer."] * 40,
        concurrency=40,
        on_action=lambda _: np.bool_(together.wait() >= 0),
        base_url=sandbox.url.replace("127.0.0.1", "localhost"),
        api_key=sandbox.token,
    )
    assert len(sandbox.outbox) == 40
