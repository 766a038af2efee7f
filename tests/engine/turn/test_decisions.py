"""A decision reaches the agent as it was made, and never after a stop."""

import pytest

from niu_jupyter import NiuError, UsageError
from niu_jupyter.core.calls.actions import Reply
from niu_jupyter.runtime import loop
from tests.support.scripted import START, action, sse
from tests.support.waiting import finished, next_action, until

ORDER = "Order 8842: tell the customer."


def test_a_refusal_that_was_not_delivered_never_turns_into_an_approval(server, connect):
    server.on("POST .*/approve-tool", lambda request: request.reply({}, 403))
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    turn = connect().ask("Go", on_action=lambda _: False, allow_unattended="gmail_send")
    assert [post.json["approved"] for post in server.posts("actions")] == [False]
    assert turn.error.code == "decision_failed"


def test_a_decision_is_not_sent_again_after_stop(server, connect):
    def busy(request):
        server.awaits("cancel")()
        request.reply({}, 429, retry_after=0)

    server.on("POST .*/approve-tool", busy, lambda request: request.reply({}))
    server.streams(START, action(), server.awaits("actions", 2))
    turn = connect().ask("Go", allow="gmail_send", wait=False)
    until(lambda: server.posts("actions"))
    turn.cancel()
    assert len(server.posts("actions")) == 1


@pytest.mark.parametrize("stopped_first", [True, False])
def test_a_decision_that_has_not_left_by_stop_never_does(server, connect, stopped_first):
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    turn = connect().ask("Go", wait=False)
    key = repr(next_action(turn).id)

    async def approve_and_stop():
        if stopped_first:
            turn._run.stop()
        sending = turn._run.decisions.send(key, Reply(True))
        turn._run.stop()
        raise await sending

    with pytest.raises(NiuError, match="is over" if stopped_first else "ended first"):
        loop.run(approve_and_stop())
    assert (finished(turn).status, server.posts("actions")) == ("cancelled", [])


def test_a_rule_that_approves_is_refused_without_streaming(chat):
    with pytest.raises(UsageError, match="Without streaming"):
        chat.ask(ORDER, allow="gmail_send", stream=False)
