"""What the SSE contract asks of a client."""

import pytest

from niu_jupyter import TurnError, UsageError
from tests.support.scripted import KEY, MAIL, START, USAGE, answer, completed, delta, shown, sse

OUTAGE = {"service_code": "NC-SVC-01", "failure_kind": "stream_interrupted", "request_id": "req-2"}


def test_the_request(server, connect):
    server.streams(START, completed("Hi"))
    turn = connect().ask("Hello", metadata={"ticket": 1})
    (request,) = server.posts("/chats/c1/messages/stream")
    assert request.json == {
        "content": "Hello",
        "permission_mode": "manual",
        "metadata": {"ticket": 1, "idempotency_key": turn.key},
    }
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.headers["idempotency-key"] == turn.key
    assert request.headers["accept-encoding"] == "identity"


def test_the_terminal_event_fills_the_turn_and_keeps_its_steps(server, connect):
    step = {"key": "k", "label": "Buscando", "status": "completed", "duration": 1240}
    final = {"sources": [{"file_id": 902, "score": 0.83}], "metadata": {"ticket": "8842"}}
    server.streams(
        START,
        sse("step", steps=[{**step, "tool_calls": [MAIL]}]),
        delta("A draft"),
        completed("The answer", steps=[], anonymization={"names": 1}, **final),
    )
    turn = connect().ask("Hello")
    assert (turn.status, turn.text, turn.error) == ("completed", "The answer", None)
    assert (turn.chat_id, turn.message_id, turn.usage) == ("c1", 9, USAGE)
    assert (turn.sources, turn.metadata, turn.anonymization) == (*final.values(), {"names": 1})
    for part in ("Buscando (1.2 s)", "gmail / gmail_send", "m-1 · 12 tokens", "file 902 (0.83)"):
        assert part in shown(turn)


@pytest.mark.parametrize(("content", "kept"), [("New and more", "New and more"), ("", "New")])
def test_replace_discards_and_a_cancelled_turn_keeps_its_text(server, connect, content, kept):
    server.streams(START, delta("Old"), delta("New", True), sse("cancelled", content=content))
    turn = connect().ask("Hello")
    assert (turn.status, turn.text) == ("cancelled", kept)


def test_unknown_and_empty_events_pass_and_nothing_after_the_end_counts(server, connect):
    noise = b"id: 1\n: comment\n\nretry: 5\n\nevent: message.new\ndata: not json\n\n"
    server.streams(
        b"\xef\xbb\xbf" + START,
        noise + sse("ping", ts=1.5) + sse("step", steps=[{"key": "k", "new": {}}, 7], more=1),
        completed("Done", new_field=[]) + delta("late") + sse("error", code="upstream_error"),
    )
    turn = connect().ask("Hello")
    assert (turn.status, turn.text, turn._state.request_id) == ("completed", "Done", "req-1")


def test_a_wrong_charset_and_a_split_emoji_garble_nothing(server, connect):
    accent = 'event: message.delta\ndata: {"text": "despachó\u2028"}\n\n'.encode()
    script = (START, accent, delta("\ud83d"), delta("\ude00"), sse("cancelled"))
    kind = "text/event-stream; charset=iso-8859-1"
    server.on("POST .*/stream", lambda request: request.stream(*script, content_type=kind))
    assert connect().ask("Hello").text == "despachó\u2028😀"


@pytest.mark.parametrize(
    ("code", "meaning", "command"),
    [
        ("turn_timeout", "deadline", "%niu history"),
        ("upstream_error", "model provider failed", "%niu history"),
        ("persistence_failed", "may not have saved", "%niu replay"),
        ("outcome_unknown", "does not know what it stored", "%niu replay"),
        ("idempotency_outcome_unknown", "Another run closed", "%niu replay"),
        ("brand_new", "does not know the code", "%niu history"),
    ],
)
def test_an_error_ends_the_turn_at_once_and_says_what_to_do(
    server, connect, code, meaning, command
):
    error = sse("error", code=code, message="It broke", retryable=False, details=OUTAGE)
    server.streams(START, delta("Partial"), error, server.silence)
    turn = connect().ask("Hello", wait=False).wait(10)
    assert (turn.status, turn.text, turn.error.code) == ("failed", "Partial", code)
    for kind in ("text/plain", "text/html"):
        for part in (code, meaning, command, "Partial", "It broke", "req-2", "NC-SVC-01"):
            assert part in shown(turn, kind)
    assert [request.command for request in server.requests] == ["POST", "POST"]
    with pytest.raises(TurnError, match=code):
        turn.raise_for_status()


def test_an_error_with_no_details_has_the_request_id_of_the_start(server, connect):
    server.streams(START, sse("error", code="turn_timeout"))
    assert connect().ask("Hello").error.request_id == "req-1"


def test_retry_is_a_new_key_and_is_refused_unless_retryable(server, connect):
    server.streams(START, sse("error", code="busy", retryable=True))
    first = connect().ask("Hello")
    assert "%niu retry asks again" in shown(first)
    server.streams(START, sse("error", code="upstream_error", retryable=False))
    second = first.retry()
    with pytest.raises(UsageError, match="history"):
        second.retry()
    second.retry(force=True)
    keys = [post.headers["idempotency-key"] for post in server.posts("stream")]
    assert len(keys) == len(set(keys)) == 3


@pytest.mark.parametrize(
    "reply",
    [
        lambda request: request.reply(answer("Stored")),
        lambda request: request.reply({"data": answer("Stored"), "meta": {}}),
        lambda request: request.stream(START, completed("Stored")),
    ],
)
def test_replay_repeats_the_request_with_its_key(server, connect, reply):
    server.streams(START, sse("error", code="persistence_failed"))
    failed = connect().ask("Hello")
    server.on("POST .*/stream", reply)
    assert (failed.replay().text, failed.status) == ("Stored", "failed")
    first, second = server.posts("stream")
    assert (first.json, first.headers["idempotency-key"]) == (
        second.json,
        second.headers["idempotency-key"],
    )


def test_a_replay_may_give_the_same_error(chat):
    failed = chat.ask("Simulate turn_timeout: count to 9")
    assert (failed.replay().error.code, len(chat.history())) == ("turn_timeout", 2)


def test_a_replay_that_starts_a_new_turn_is_cancelled_and_approves_nothing(server, connect):
    server.streams(START, sse("error", code="persistence_failed"))
    failed = connect().ask("Hello", allow="gmail_send")
    ask = sse("action_required", kind="tool_approval", action_id="a", payload={"tools": [MAIL]})
    server.streams(sse("start", message_id=11), ask, server.awaits("cancel"), sse("cancelled"))
    assert failed.replay().error.code == "key_ignored"
    assert not server.posts("actions")


def test_without_streaming_the_output_says_that_nothing_could_be_asked(chat, sandbox):
    turn = chat.ask("Where is order 8842? Tell the customer.", stream=False, metadata={"a": "b"})
    assert (turn.status, turn.metadata, sandbox.outbox) == ("completed", {"a": "b"}, [])
    assert "no approval could be asked" in shown(turn)


def test_only_the_first_turn_says_that_a_server_is_unconfirmed(server, connect, chat):
    server.streams(START, completed("Hi"))
    unconfirmed = connect(confirmed="false")
    turns = [unconfirmed.ask("1"), unconfirmed.ask("2"), connect().ask("3"), chat.ask("4")]
    assert ["%niu doctor" in shown(turn) for turn in turns] == [True, False, False, False]


def test_history_follows_every_page(chat):
    for number in range(1, 24):
        chat.ask(f"Count to {number}")
    assert [row["id"] for row in chat.history()] == list(range(1, 47))
    assert [row["completion_tokens"] for row in chat.usage()] == list(range(1, 24))
