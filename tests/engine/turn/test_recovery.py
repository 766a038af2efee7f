import pytest

from niu_jupyter import Chat, UsageError
from niu_jupyter.engine import connection
from niu_jupyter.engine.turn import resending
from tests.support.scripted import CUT, START, action, answer, completed, delta, shown, sse
from tests.support.waiting import finished, next_action, until


def reads(server):
    return [request for request in server.requests if request.command == "GET"]


@pytest.mark.parametrize("how", ["cut", "end", "silence"])
def test_a_broken_stream_is_finished_from_the_history(server, connect, how):
    server.streams(START, delta("Par"), {"cut": CUT, "end": b"", "silence": server.silence}[how])
    running, other = answer("Partial", usage=None), answer("Another turn", id=7)
    pages = ([other, running], [other, answer("Partial, then whole")])
    server.on("GET .*", *(lambda request, page=page: request.reply(page) for page in pages))
    turn = connect(idle_timeout=0.5, recovery_timeout=20).ask("Hello")
    assert (turn.status, turn.text) == ("completed", "Partial, then whole")
    assert any("Looking for the answer" in e.text for e in turn if e.type == "notice")
    assert "read from the history" in shown(turn)
    assert len(server.posts("stream")) == 1


def test_pings_reset_the_watchdog(server, connect):
    def pinging(request):
        def pause():
            server.awaits("never", timeout=0.05)()

        request.stream(START, *[pause, sse("ping", ts=0)] * 30, completed("Late"))

    server.on("POST .*/stream", pinging)
    assert (connect(idle_timeout=1).ask("Hello").text, reads(server)) == ("Late", [])


def test_a_turn_that_never_turns_up_fails_by_name_and_can_be_cancelled(server, connect):
    server.streams(START, delta("Partial"), CUT)
    turn = connect().ask("Hello")
    assert (turn.error.code, turn.text) == ("turn_lost", "Partial")
    assert "%niu cancel" in shown(turn)
    assert len(reads(server)) <= 4
    turn.cancel()
    assert server.posts("cancel")[0].json == {"message_id": 9}


def test_a_card_stays_live_across_a_cut_and_the_backoff_waits_for_it(server, connect):
    server.streams(START, action(), CUT)
    turn = connect(recovery_timeout=0.1).ask("Hello", wait=False)
    until(lambda: len(reads(server)) >= 3)
    assert turn.status == "waiting"
    server.on("POST .*/approve-tool", lambda r: (server.rows.append(answer("Sent")), r.reply({})))
    next_action(turn).approve()
    assert finished(turn).text == "Sent"


def test_a_cut_before_the_start_is_found_by_its_key(server, connect):
    def store_and_cut(request):
        server.rows.append(answer("Whole", metadata=request.json["metadata"]))
        request.cut()

    server.on("POST .*/stream", store_and_cut)
    assert connect().ask("Hello").text == "Whole"


def test_429_is_sent_again_only_with_retry_after(server, connect):
    def busy(**headers):
        return lambda request: request.reply({}, 429, **headers)

    server.on("POST .*/stream", busy(retry_after=0), lambda r: r.stream(START, completed("Hi")))
    assert connect().ask("Hello").text == "Hi"
    server.on("POST .*/stream", busy())
    assert connect().ask("Hello").error.code == "rate_limited"
    assert len(server.posts("stream")) == 3


@pytest.mark.parametrize("status", [500, 502, 503, 504, 303])
def test_a_request_that_may_have_started_a_turn_is_never_sent_again(server, connect, status):
    server.on("POST .*/stream", lambda request: request.reply({}, status, retry_after=0))
    turn = connect().ask("Hello")
    with pytest.raises(UsageError):
        turn.retry()
    assert len(server.posts("stream")) == 1


def test_a_refused_connection_is_tried_again(server, connect, monkeypatch):
    monkeypatch.setattr(resending, "REFUSED_DELAYS", (0, 0))
    chat = connect()
    server.__exit__()
    turn = chat.ask("Hello")
    assert (turn.error.code, turn.error.retryable) == ("connection_refused", True)
    assert sum("Trying again" in event.text for event in turn if event.type == "notice") == 2


def test_a_key_shows_the_stored_answer_after_a_restart(chat, sandbox):
    prompt = "Where is order 8842? Tell the customer."
    first = chat.ask(prompt, key="mail 8842 ü", allow="gmail_send")
    connection.close_all()
    later = Chat(chat.id, base_url=sandbox.url, api_key=sandbox.token)
    again = later.ask(prompt, key="mail 8842 ü", allow="gmail_send")
    assert (again.text, again.message_id, len(sandbox.outbox)) == (first.text, first.message_id, 1)
    assert later.ask("Something else", key="mail 8842 ü").error.code == "key_reused"


def test_a_key_is_looked_up_on_every_page_without_trusting_the_header(server, connect):
    row = answer("Stored", metadata={"idempotency_key": "k"})
    pages = ({"data": [], "meta": {"next_cursor": "p 2"}}, {"data": [row]})
    server.on("GET .*", *(lambda request, page=page: request.reply(page) for page in pages))
    assert connect(id="c1").ask("Hello", key="k").text == "Stored"
    assert [request.path.partition("?")[2] for request in server.requests] == ["", "cursor=p+2"]


def test_with_a_key_nothing_is_sent_if_the_history_cannot_be_read(server, connect):
    server.on("GET .*", lambda request: request.reply({}, 500))
    assert connect(id="c1").ask("Hello", key="k").error.code == "server_error"
    assert not server.posts("")


def test_a_key_whose_running_turn_has_another_prompt_is_refused(server, connect):
    prompt = {"role": "user", "content": "Mail Alice", "metadata": {"idempotency_key": "k"}}
    pages = ([prompt, answer("", usage=None)], [prompt, answer("Mailed Alice")])
    server.on("GET .*", *(lambda request, page=page: request.reply(page) for page in pages))
    turn = connect(id="c1").ask("Mail Bob", key="k")
    assert (turn.error.code, turn.text, server.posts("")) == ("key_reused", "", [])


def test_a_replay_of_a_turn_with_no_id_reads_the_history_first(server, connect):
    def time_out(request):
        server.rows.append(answer("Stored", metadata=request.json["metadata"]))
        request.reply({}, 504)

    server.on("POST .*/stream", time_out)
    assert (connect().ask("Hello").replay().text, len(server.posts("stream"))) == ("Stored", 1)


def test_a_replay_that_brings_nothing_keeps_the_text_and_the_need_for_force(server, connect):
    server.streams(START, delta("Whole"), sse("error", code="outcome_unknown"))
    failed = connect().ask("Hello")
    server.on("POST .*/stream", lambda request: request.reply({}, 429, retry_after=50))
    replay = failed.replay(wait=False)
    until(lambda: "Trying again" in shown(replay))
    replay.cancel()
    assert replay.text == "Whole"
    with pytest.raises(UsageError, match=r"a retry (would|could) repeat"):
        replay.retry()
