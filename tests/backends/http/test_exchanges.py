import logging

import pytest

from niu_jupyter import ServiceError
from niu_jupyter.backends import tapes
from tests.support.scripted import KEY, START, action, completed, delta, sse
from tests.support.waiting import finished, next_action, until


@pytest.fixture
def seen(caplog):
    """All that a turn's exchanges show, and all that was logged of them."""
    caplog.set_level(logging.DEBUG, "niu_jupyter.wire")

    def read(turn):
        until(lambda: len(caplog.records) >= len(turn.exchanges))
        return repr(turn.exchanges) + caplog.text

    return read


def ask(chat):
    return finished(chat.ask("Hello", wait=False))


def test_a_turn_that_failed_to_make_its_chat(server, connect, caplog, seen):
    server.on("POST /chats", lambda request: request.reply({"odd": 1}))
    seen(turn := ask(connect()))
    [made] = turn.exchanges
    assert (made.method, made.path, made.status) == ("POST", "/chats", 200)
    assert (made.request_body, made.response_body) == ("{}", '{"odd": 1}')
    host = f"host: {made.request_headers['host']}\n"  # another test's turn may still be polling
    assert [message for message in caplog.messages if host in message] == [str(made)]


def test_decisions_and_the_cancel_belong_to_their_turn(server, connect):
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    turn = connect().ask("Hello", wait=False)
    next_action(turn).reject()
    turn.cancel()
    calls = [each.path.rpartition("/")[2] for each in finished(turn).exchanges]
    assert calls[:4] == ["chats", "stream", "approve-tool", "cancel"]


@pytest.mark.parametrize(
    ("body", "secret"),
    [
        (KEY, KEY[:8]),
        (f"it starts with {KEY[:12]}", KEY[:8]),
        ("x" * 985 + KEY + "x" * 5000, KEY[:8]),
        ("".join(delta(KEY[at : at + 3]).decode() for at in range(0, len(KEY), 3)), KEY[3:6]),
        ('{"access_token": "made-by-the-server"}', "made-by"),
        ("no tenant has hush-hush", "hush-hush"),
    ],
    ids=["whole", "piece", "cut", "spelt", "field", "header"],
)
def test_a_secret_in_a_reply_is_masked(server, connect, seen, body, secret):
    server.on("POST /chats", lambda request: request.reply(body.encode()))
    shown = seen(ask(connect("extra_headers.X-Token = 'hush-hush'")))
    assert "← 200" in shown
    assert secret not in shown


def test_secret_headers_are_masked(server, connect):
    server.on("POST /chats", lambda request: request.reply({}, set_cookie="sid=1"))
    [made] = ask(connect("headers.auth = 'X-Who'", "extra_headers.X-Tenant = 'acme'")).exchanges
    assert made.request_headers["x-who"] == "Bearer [key hidden]"
    assert made.response_headers["set-cookie"] == "[key hidden]"
    assert made.request_headers["x-tenant"] == "acme"


def test_a_password_is_masked_even_if_the_server_quotes_it(server, connect, seen):
    schema = {"type": "object", "properties": {"pin": {"type": "string", "format": "password"}}}
    asked = action("elicitation", {"message": "PIN?", "requestedSchema": schema})
    server.streams(START, asked, server.awaits("elicitation", 2), completed("Hi"))
    server.on(
        "POST .*elicitation",
        lambda request: request.reply({"message": f"bad: {request.json}"}, 422),
        lambda request: request.reply({}),
    )
    turn = connect().ask("Hello", wait=False)
    with pytest.raises(ServiceError, match="422"):
        next_action(turn).submit({"pin": "opensesame"})
    next_action(turn).submit({"pin": "opensesame"})
    shown = seen(finished(turn))
    assert "← 422" in shown
    assert "opensesame" not in shown


def test_memory_is_bounded(server, connect):
    server.streams(START, *[delta("word " * 200)] * 300, completed("The end"))
    chat = connect()
    body = ask(chat).exchanges[-1].response_body
    assert len(body) < 2100
    assert body.startswith("event: message.start")
    assert "The end" in body
    assert len(tapes.recent[-1]._reply) <= 3 * tapes.END_BYTES
    for _ in range(tapes.KEPT):
        chat.history()
    assert len(tapes.recent) == tapes.KEPT
