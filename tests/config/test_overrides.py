"""Each correction reaches the wire, and each mistake in one names its fix."""

import re
import ssl

import httpx
import pytest

from niu_jupyter import Chat, ConfigError
from niu_jupyter.backends.http.failures import from_transport
from tests.support.scripted import KEY, START, USAGE, action, completed, shown, sse
from tests.support.waiting import finished, next_action, until


def ask(chat):
    return finished(chat.ask("Hello", wait=False))


def test_bodies_go_to_their_own_call(server, connect):
    server.streams(START, completed("Hi"))
    chat = connect(
        "extra_body = { a = 1 }",
        "bodies.new_chat = { a = 2, workspace_id = 31 }",
        "bodies.stream = { content = 'no', b = 3 }",
        "bodies.history = { limit = 5 }",
        "values.manual = 'ask'",
    )
    ask(chat)
    chat.history()
    made, turn, history = server.requests
    assert made.json == {"a": 2, "workspace_id": 31}
    del turn.json["metadata"]
    assert turn.json == {"a": 1, "b": 3, "content": "Hello", "permission_mode": "ask"}
    assert history.path.endswith("?limit=5")


@pytest.mark.parametrize(
    ("kind", "move", "field", "word"),
    [
        ("tool_approval", lambda asked: asked.approve(), "approved", "go"),
        ("tool_approval", lambda asked: asked.reject(), "approved", 0),
        ("elicitation", lambda asked: asked.submit("Oslo"), "action", "ok"),
        ("elicitation", lambda asked: asked.reject(), "action", "skip"),
    ],
)
def test_words_and_ids_in_a_decision(server, connect, kind, move, field, word):
    payload = {"message": "Where?"} if kind == "elicitation" else None
    server.streams(START, action(kind, payload, "../a?b"), server.awaits("/v2"), completed("Hi"))
    server.on("POST /v2/.*", lambda request: request.reply({}))
    turn = connect(
        "values = { approved = 'go', rejected = 0, accept = 'ok', decline = 'skip' }",
        "paths.approve_tool = '/v2/{message_id}/{action_id}'",
        "paths.respond_elicitation = '/v2/{message_id}/{action_id}'",
        "bodies.approve_tool = { approved = 'go' }",
    ).ask("Hello", wait=False)
    move(next_action(turn))
    [post] = server.posts("/v2")
    assert (post.path, post.json[field]) == ("/v2/9/..%2Fa%3Fb", word)


def test_the_names_and_order_of_the_history(server, connect):
    server.streams(START)
    server.rows += [
        {
            "id": 9,
            "role": "ai",
            "content": "Hi",
            "cost": USAGE,
            "state": "completed",
            "x": {"a": 1},
        },
        {"id": 8, "role": "human", "content": "Hello"},
    ]
    chat = connect(
        "read = { usage = 'cost', status = 'state', metadata = 'x', error = 'fault' }",
        "values = { user = 'human', history_order = 'newest_first' }",
    )
    turn = ask(chat)
    assert (turn.text, turn.usage["total_tokens"], turn.metadata) == ("Hi", 12, {"a": 1})
    assert [row["role"] for row in chat.history()] == ["user", "ai"]
    server.rows[0] |= {"state": "cancelled"}
    assert ask(chat).status == "cancelled"
    server.rows[0] |= {"state": None, "fault": {"code": "upstream_error", "message": "Down"}}
    assert ask(chat).error.code == "upstream_error"


def test_durations_in_seconds(server, connect):
    server.streams(START, sse("step", steps=[{"key": "k", "duration": 1.5}]), completed("Hi"))
    assert ask(connect("values.duration_unit = 's'")).steps[0].duration == 1500


@pytest.mark.parametrize(("name", "code"), [("running", "conflict"), ("other_body", "rejected")])
def test_a_servers_own_statuses(server, connect, name, code):
    server.on("POST .*/stream", lambda request: request.reply({}, 404))
    assert ask(connect(f"values.status_{name} = 404")).error.code == code


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("values = { approved = 'Yes', rejected = 'yes' }", "yes from no"),
        ("values.rejected = 1", "yes from no"),
        ("values.accept = 'decline'", "yes from no"),
        ("values.history_order = 'up'", "newest_first"),
        ("bodies.new_chat = 3", "must be a table"),
        ("bodies.newchat = {}", "new_chat"),
        ("paths.new_chat = '/{action_id}'", "may use only"),
        ("allow_http = True", "true in lower case"),
        ("headers.X-Tenant = 'acme'", "extra_headers"),
        ("paths.turn = '/a'", 'protocol = "ndjson"'),
    ],
)
def test_a_mistake_names_its_fix(connect, line, fix):
    with pytest.raises(ConfigError, match=fix):
        connect(line)


@pytest.mark.parametrize("where", ["base_url", "profile"])
def test_an_address_with_no_scheme(where):
    with pytest.raises(ConfigError, match="https://"):
        Chat(**{where: "localhost:1/api"})


@pytest.mark.parametrize("key", ["sk-abc123def456", "AKIA1234567890ABCDEF", "NIU_9F8E7D6C5B4A"])
def test_a_key_in_key_env_is_not_printed(server, configure, key):
    configure(f"[profiles.a]\nbase_url = '{server.url}'\nkey_env = '{key}'")
    with pytest.raises(ConfigError, match="key_env") as raised:
        Chat(profile="a")
    assert key[-8:] not in str(raised.value)


@pytest.mark.parametrize(
    ("line", "status", "fix"), [("", 401, "Add key_env"), ("agent = 'a'", 404, '"ndjson"')]
)
def test_a_missing_setting_is_named(server, configure, line, status, fix):
    server.on("POST /chats", lambda request: request.reply({}, status))
    configure(f"[profiles.a]\nbase_url = '{server.url}'\n{line}")
    assert fix in str(ask(Chat(profile="a")).error)


def test_a_tls_error_with_no_reason(connect):
    error = httpx.ConnectError("")
    error.__cause__ = ssl.SSLEOFError()
    error.__cause__.reason = None
    said = from_transport(error, connect()._inner.connection.profile, proxied=False)
    assert "during the handshake" in said.message


def test_a_models_401_names_where_its_key_came_from(server, configure, monkeypatch):
    server.on("POST .*", lambda request: request.reply({}, 401))
    monkeypatch.setenv("MY_KEY", "a-model-key")
    model = f"sandbox_model_url = '{server.url}/v1'\nsandbox_model = 'm'"
    configure(f"[profiles.a]\n{model}\nsandbox_model_key_env = 'MY_KEY'")
    said = str(ask(Chat(profile="a")).error)
    assert "sandbox_model_key_env" in said
    assert "NIU_SANDBOX_MODEL_KEY" not in said


def test_a_message_id_in_the_cancels_path(server, connect):
    server.streams(START, server.awaits("/stop"), sse("cancelled"))
    server.on("POST /stop/9", lambda request: request.reply({}))
    turn = connect("paths.cancel = '/stop/{message_id}'").ask("Hello", wait=False)
    until(lambda: turn.message_id)
    turn.cancel()
    assert [post.path for post in server.posts("/stop")] == ["/stop/9"]


def test_retry_from_python_takes_up_a_corrected_key(server, connect, monkeypatch):
    server.streams(START, completed("Hi"))
    server.on("POST /chats", lambda r: r.reply({}, 401), lambda r: r.reply({"id": "c1"}))
    refused = ask(connect())
    monkeypatch.setenv("SCRIPTED_KEY", "the-corrected-key")
    assert finished(refused.retry(wait=False)).text == "Hi"
    assert server.requests[-1].headers["authorization"] == "Bearer the-corrected-key"


def test_a_key_in_a_header_of_its_own(server, connect):
    server.on(
        "POST /chats",
        lambda r: r.reply({"id": "c1"}, 200 if r.headers["x-api-key"] == KEY else 401),
    )
    server.streams(START, completed("Hi"))
    first = 'headers.auth = "X-Api-Key"'
    turn = connect(first).ask("Go")
    assert turn.exchanges[0].request_headers["x-api-key"] == "Bearer [key hidden]"
    assert (
        connect(first, re.search('headers.auth_scheme = ""', shown(turn))[0]).ask("Go").text == "Hi"
    )
