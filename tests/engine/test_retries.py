"""When a turn may be retried or replayed, and when that needs force."""

import pytest

from niu_jupyter import Chat, UsageError
from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import (
    START,
    action,
    answer,
    completed,
    shown,
    sse,
)
from tests.support.waiting import finished, next_action, until

ORDER = "Order 8842: tell the customer."


def test_the_sandboxs_model_fails_before_any_tool(model, server):
    server.on("POST /v1/chat/completions", lambda request: request.reply({}, 500), model.complete)
    with Sandbox(model_url=model.url, model="m") as sandbox:
        turn = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Hi")
        assert ("may have had effects" in shown(turn), turn.retry().text) == (False, "Prompts: 1")


def test_a_stop_at_the_only_mail_needs_no_force(server, connect):
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    next_action(turn := connect().ask("Go", wait=False))
    turn.cancel()
    server.streams(START, completed("Hi"))
    assert ("effects" in shown(finished(turn)), turn.retry().text) == (False, "Hi")


def test_a_replay_that_is_answered_whole_with_another_turn_fails(server, connect):
    server.streams(START, sse("error", code="persistence_failed"))
    failed = connect().ask("Go")
    server.on("POST .*/stream", lambda request: request.reply(answer("Again", id=11)))
    assert failed.replay().error.code == "key_ignored"


def test_a_running_turn_is_neither_retried_nor_replayed(chat):
    turn = chat.ask(ORDER, wait=False)
    for again in (turn.replay, lambda wait: turn.retry(force=True, wait=wait)):
        with pytest.raises(UsageError, match="Wait first"):
            again(wait=False)
    turn.cancel()


@pytest.mark.parametrize("status", [408, 409])
def test_a_timeout_or_conflict_may_have_started_the_turn(server, connect, status):
    server.on("POST .*/stream", lambda request: request.reply({}, status))
    with pytest.raises(UsageError, match=r"a retry (would|could) repeat"):
        connect().ask("Go").retry()


def test_a_second_turn_with_the_same_key_waits_for_the_first(chat, sandbox):
    turns = [chat.ask(ORDER, key="k", allow="gmail_send", wait=False) for _ in range(2)]
    assert len({finished(turn).message_id for turn in turns}) == len(sandbox.outbox) == 1


def test_a_replay_that_never_left_leaves_the_turn_as_retryable_as_it_was(server, connect):
    server.streams(START, sse("error", code="busy", retryable=True))
    failed = connect().ask("Go")
    server.on("POST .*/stream", lambda r: r.reply({}, 403), lambda r: r.stream(completed("Hi")))
    assert failed.replay().retry().text == "Hi"


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_a_stop_before_any_tool_needs_force_unless_the_server_confirms_it(
    server, connect, is_confirmed
):
    end = sse("cancelled", content="") if is_confirmed else server.silence
    server.streams(START, server.awaits("cancel"), end)
    turn = connect().ask("Hi", wait=False)
    until(lambda: turn.message_id)
    turn.cancel()
    assert ("%niu retry asks again" in shown(finished(turn))) == is_confirmed
