import pytest

from niu_jupyter import Chat, ConfigError
from niu_jupyter.config import choice
from niu_jupyter.config.choice import resolve
from niu_jupyter.core.secrets import Secret
from tests.support.scripted import (
    KEY,
    START,
    action,
    completed,
    line,
    sse,
)
from tests.support.waiting import finished, next_action

FILE = """\
default = "work"

[profiles.work]
base_url = "https://work.example.com/api/"
key_env = "WORK_KEY"  # café

[profiles.open]
base_url = "https://open.example.com"
"""


@pytest.fixture(autouse=True)
def work_key(monkeypatch):
    monkeypatch.setenv("WORK_KEY", "work-secret\n")


def where(profile):
    return profile.base_url, profile.key and profile.key.value


def test_flag_over_environment_over_file_and_each_keeps_its_own_key(configure, monkeypatch):
    configure(FILE)
    assert where(resolve()) == ("https://work.example.com/api", "work-secret")
    monkeypatch.setenv("NIU_BASE_URL", "https://env.example.com")
    assert where(resolve()) == ("https://env.example.com", None)
    monkeypatch.setenv("NIU_API_KEY", "env-secret")
    assert where(resolve()) == ("https://env.example.com", "env-secret")
    assert where(resolve("open")) == ("https://open.example.com", None)
    assert where(resolve("WORK")) == ("https://work.example.com/api", "work-secret")
    assert where(resolve(base_url="https://given.example.com")) == (
        "https://given.example.com",
        None,
    )
    assert resolve("sandbox").sandbox


def test_the_environments_key_does_not_go_to_the_files_server(configure, monkeypatch):
    configure(FILE)
    monkeypatch.setenv("NIU_API_KEY", "env-secret")
    with pytest.raises(ConfigError, match="NIU_BASE_URL is not"):
        resolve()


def test_a_key_crosses_plain_http_only_when_allowed(configure):
    insecure = FILE.replace("https://work", "http://work")
    configure(insecure)
    with pytest.raises(ConfigError, match="allow_http = true"):
        resolve()
    configure(insecure.replace("key_env", "allow_http = true\nkey_env"))
    assert resolve().key


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode(),
        FILE.encode("utf-8-sig"),
        FILE.replace("base_url", "Base-URL")
        .replace("profiles.work", "Profiles.Work")
        .replace("profiles.", "Profiles.")
        .encode(),
        FILE.replace("profiles.work", "Profiles.work").encode(),
        FILE.rstrip().replace(" = ", "\t=\t").encode(),
    ],
)
def test_the_forms_that_people_save(configure, saved):
    configure(saved)
    assert where(resolve()) == ("https://work.example.com/api", "work-secret")


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (FILE.encode("utf-16"), "Save it again with the encoding UTF-8"),
        (FILE.replace('"work"', "“work”"), "straight quotes"),
        (FILE.replace("base_url", "base_ulr"), "Did you mean base_url?"),
        (FILE.replace('"work"', '"wrok"'), "Did you mean work?"),
        (FILE.replace("key_env", "api_key"), "does not belong in the file"),
        (FILE.replace("WORK_KEY", "sk-pasted-key"), "not the key itself"),
        (FILE.replace("WORK_KEY", "UNSET_KEY"), "UNSET_KEY is not set"),
        (FILE.replace("https://work", "work"), "must look like https://"),
        (FILE + "idle_timeout = '5'", "number of seconds"),
        (FILE + "[profiles.work.paths]\nstraem = '/x'", "Did you mean stream?"),
        (FILE + "[profiles.work.paths]\nstream = '/{chat}'", "may use only"),
        (FILE + '[profiles.work.extra_headers]\nX = "a\\nb"', "plain ASCII"),
        ("base_url = 'https://a.example.com'", "belongs under a heading"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(configure, saved, complaint):
    path = configure(saved)
    with pytest.raises(ConfigError) as caught:
        resolve()
    assert complaint in str(caught.value)
    assert str(path) in str(caught.value)
    assert "sk-pasted" not in str(caught.value)


def test_an_agent_is_needed_for_ndjson_and_refused_for_sse():
    with pytest.raises(ConfigError, match="needs an agent"):
        Chat(base_url="https://a.example.com", protocol="ndjson")
    with pytest.raises(ConfigError, match="SSE names no agent"):
        Chat(base_url="https://a.example.com", agent="a")


def test_sse_against_a_server_where_everything_differs(server, connect):
    chat = connect(
        "paths = {new_chat = '/v2/new', stream = '/v2/{chat_id}/talk', history = '/v2/{chat_id}',"
        " approve_tool = '/v2/{chat_id}/verdict', cancel = '/v2/{chat_id}/halt'}",
        "headers = {auth = 'X-Token', auth_scheme = '', idempotency = 'X-Once'}",
        "send = {content = 'input.text', permission_mode = 'options.mode', metadata = 'tags',"
        " metadata_key = 'once', action_id = 'ref', approved = 'ok', message_id = 'turn'}",
        "read = {new_chat_id = 'thread.uid', messages = 'items', content = 'body', role = 'by'}",
        "extra_headers = {X-Tenant = 'acme'}",
        "extra_body = {options = {locale = 'es'}}",
    )
    server.routes.clear()
    script = (START, action(), server.awaits("halt"), sse("cancelled", content="Hi"))
    server.on("POST /v2/new", lambda request: request.reply({"thread": {"uid": 5}}))
    server.on("POST /v2/5/talk", lambda request: request.stream(*script))
    server.on("POST /v2/5/(verdict|halt)", lambda request: request.reply({}))
    server.on("GET /v2/5", lambda request: request.reply({"items": [{"by": "user", "body": "Go"}]}))
    turn = chat.ask("Go", wait=False)
    next_action(turn).reject()
    turn.cancel()
    assert (finished(turn).text, chat.history()[0]["content"]) == ("Hi", "Go")
    _, talk, verdict, halt, _ = server.requests
    options = {"locale": "es", "mode": "manual"}
    assert talk.json == {"input": {"text": "Go"}, "options": options, "tags": {"once": turn.key}}
    assert (verdict.json["ref"], verdict.json["ok"], halt.json["turn"]) == ("act_1", False, 9)
    assert talk.headers["x-once"] == turn.key
    for headers in (request.headers for request in server.requests):
        assert (headers["x-token"], headers["x-tenant"], headers["authorization"]) == (
            KEY,
            "acme",
            None,
        )


def test_ndjson_against_a_server_where_everything_differs(server, connect):
    chat = connect(
        "paths = {turn = '/bots/{agent}/run'}",
        "headers = {auth = 'Api-Key', auth_scheme = 'Token'}",
        "send = {content = 'q', chat_id = 'thread', stream = 'live'}",
        "read = {type = 'event', chat_id = 'data.uid', delta = 'data.chunk', call_id = 'ref',"
        " call_name = 'fn', call_input = 'args', result_id = 'ref', result = 'out',"
        " messages = 'final', content = 'body'}",
        protocol="'ndjson'",
        agent="'b'",
    )
    script = (
        line("x", event="chat", data={"uid": "t1"}),
        line("x", event="tool_call", ref=1, fn="find", args={"a": 1}),
        line("x", event="tool", ref=1, out=[2]),
        line("x", event="delta", data={"chunk": "H"}),
        line("x", event="done", final=[{"role": "assistant", "body": "Hi"}]),
    )
    server.on("POST /bots/b/run", lambda request: request.stream(*script))
    turn, _ = chat.ask("Go"), chat.ask("On")
    (call,) = turn.steps[0].tool_calls
    assert (turn.text, call.name, call.input, call.result) == ("Hi", "find", {"a": 1}, [2])
    assert [event.text for event in turn if event.type == "delta"] == ["H"]
    assert server.requests[1].json == {"q": "On", "thread": "t1", "live": True}
    assert server.requests[1].headers["api-key"] == f"Token {KEY}"


def test_a_chat_id_stays_one_segment_of_the_path(server, connect):
    server.streams(START, completed("Hi"))
    connect(id="../admin?x=#").ask("Go")
    assert server.requests[0].path == "/chats/..%2Fadmin%3Fx%3D%23/messages/stream"


@pytest.mark.parametrize("order", [1, -1])
def test_enter_keeps_the_key_that_was_typed_for_that_address(server, configure, order):
    configure(f"[profiles.mine]\nbase_url = '{server.url}/'")
    first, second = [server.url, "mine"][::order]
    choice.connect_to(first, Secret(KEY), None, None)
    assert choice.connect_to(second, None, None, None).key.value == KEY


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[work]\nbase_url = 'https://a.example'", r"Write \[profiles.work\]"),
        ("[profile.work]\nbase_url = 'https://a.example'", r"Write \[profiles.work\]"),
        ("default = 'zzz'\n[profiles.work]", "'zzz' names no profile. Choose from: work, sandbox"),
    ],
)
def test_a_config_file_gets_an_example_or_the_choices(configure, text, says):
    configure(text)
    with pytest.raises(ConfigError, match=says):
        Chat()


@pytest.mark.parametrize("address", ["http://me:hunter2@127.0.0.1", "http://127.0.0.1/?k=hunter2"])
def test_an_address_with_a_secret_is_refused_and_not_quoted(address):
    with pytest.raises(ConfigError) as refusal:
        Chat(base_url=address)
    assert "hunter2" not in str(refusal.value)


def test_a_profile_cannot_borrow_the_key_of_another_address(
    configure, monkeypatch, server, sandbox
):
    monkeypatch.setenv("NIU_BASE_URL", sandbox.url)
    monkeypatch.setenv("NIU_API_KEY", sandbox.token)
    configure(f"[profiles.other]\nbase_url = '{server.url}'\nkey_env = 'NIU_API_KEY'")
    with pytest.raises(ConfigError, match="belongs to the server in NIU_BASE_URL"):
        Chat(profile="other")
