"""Guards against an effect or a leak that no ordinary turn meets."""

import httpx
import pytest

from niu_jupyter import Chat, ConfigError, NiuError, UsageError
from niu_jupyter.core.turn.actions import Reply
from niu_jupyter.runtime import loop
from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import KEY, START, Scripted, action, answer, completed, shown, sse
from tests.support.waiting import finished, next_action, until

ORDER = "Order 8842: tell the customer."


def test_a_refusal_that_was_not_delivered_never_turns_into_an_approval(server, connect):
    server.on("POST .*/approve-tool", lambda request: request.reply({}, 403))
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    turn = connect().ask("Go", on_action=lambda _: False, allow_unattended="gmail_send")
    assert [post.json["approved"] for post in server.posts("actions")] == [False]
    assert turn.error.code == "decision_failed"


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
    with pytest.raises(UsageError, match="may have had effects"):
        connect().ask("Go").retry()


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


def test_a_second_turn_with_the_same_key_waits_for_the_first(chat, sandbox):
    turns = [chat.ask(ORDER, key="k", allow="gmail_send", wait=False) for _ in range(2)]
    assert len({finished(turn).message_id for turn in turns}) == len(sandbox.outbox) == 1


def test_a_short_key_is_hidden_in_an_error(server):
    server.on("POST .*", lambda request: request.reply({"message": "Bad key k3y9"}, 401))
    assert "k3y9" not in shown(Chat(base_url=server.url, api_key="k3y9").ask("Go"))


def test_a_key_is_hidden_in_a_callbacks_exception(server, connect):
    server.streams(START, action(), server.awaits("actions"), completed("Done"))
    text = shown(connect().ask("Go", on_action=lambda _: {}[KEY]))
    assert ("KeyError" in text, KEY in text) == (True, False)


@pytest.mark.parametrize("address", ["http://me:hunter2@127.0.0.1", "http://127.0.0.1/?k=hunter2"])
def test_an_address_with_a_secret_is_refused_and_not_quoted(address):
    with pytest.raises(ConfigError) as refusal:
        Chat(base_url=address)
    assert "hunter2" not in str(refusal.value)


def test_the_sandbox_takes_only_a_boolean_as_an_approval(chat, sandbox):
    turn = chat.ask(ORDER, wait=False)
    decision = {"action_id": next_action(turn).id, "approved": "no"}
    url = f"{sandbox.url}/chats/{chat.id}/actions/approve-tool"
    headers = {"Authorization": f"Bearer {sandbox.token}"}
    assert httpx.post(url, json=decision, headers=headers, trust_env=False).status_code == 422
    turn.cancel()


def test_the_sandbox_carries_out_no_rejected_plan(chat, sandbox):
    chat.ask("Make a plan", allow="gmail_send", on_action=lambda _: False)
    assert not sandbox.outbox


def test_the_key_of_a_local_model_goes_through_no_proxy(server, monkeypatch):
    with Scripted() as proxy, Sandbox(model_url=server.url, model="m", model_key=KEY) as sandbox:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go")
        assert (len(server.requests), proxy.requests) == (1, [])


def test_the_sandbox_itself_hides_the_models_key(server):
    server.on("POST .*", lambda request: request.reply({"error": {"message": "Bad k3y9"}}, 401))
    with Sandbox(model_url=server.url, model="m", model_key="k3y9") as sandbox:
        error = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go").error
    assert "Bad [key hidden]" in error.message


def test_a_replay_that_never_left_leaves_the_turn_as_retryable_as_it_was(server, connect):
    server.streams(START, sse("error", code="busy", retryable=True))
    failed = connect().ask("Go")
    server.on("POST .*/stream", lambda r: r.reply({}, 403), lambda r: r.stream(completed("Hi")))
    assert failed.replay().retry().text == "Hi"


def test_a_profile_cannot_borrow_the_key_of_another_address(
    configure, monkeypatch, server, sandbox
):
    monkeypatch.setenv("NIU_BASE_URL", sandbox.url)
    monkeypatch.setenv("NIU_API_KEY", sandbox.token)
    configure(f"[profiles.other]\nbase_url = '{server.url}'\nkey_env = 'NIU_API_KEY'")
    with pytest.raises(ConfigError, match="belongs to the server in NIU_BASE_URL"):
        Chat(profile="other")


def test_a_watcher_that_raises_is_dropped_and_the_turn_goes_on(chat, caplog):
    turn = chat.ask(ORDER, wait=False)
    turn._run.watchers.add(lambda _: 1 / 0)
    next_action(turn).reject()
    assert finished(turn).status == "completed"
    assert caplog.text.count("ZeroDivisionError") == 1
