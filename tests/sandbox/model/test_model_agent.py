"""The sandbox on a model, with scripted streams in the shapes that providers send."""

import json
import os
import select
import subprocess
import sys

import httpx2
import pytest
from opentelemetry.trace import NoOpTracer, NoOpTracerProvider
from pydantic_ai import Agent, InstrumentationSettings

from niu_jupyter import Chat, ConfigError
from niu_jupyter.sandbox import Sandbox
from niu_jupyter.sandbox.server import service_of
from tests.support.scripted import CUT, KEY, shown
from tests.support.waiting import TIMEOUT, finished, until

MAIL = json.dumps({"to": "a@example.com", "subject": "Hi", "body": "Text"})
DONE = b"data: [DONE]\n\n"


def data(**chunk):
    return f"data: {json.dumps(chunk)}\n\n".encode()


def delta(finish=None, **fields):
    return data(choices=[{"index": 0, "delta": fields, "finish_reason": finish}], usage=None)


def fragment(arguments, name=None, **more):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


def ending(reason="stop"):
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    return delta(reason) + data(choices=[], usage=usage) + DONE


def says(text):
    return delta(role="assistant", content=""), delta(content=text), ending()


def calls(name, arguments):
    return fragment(arguments, name, index=0, id="c1"), ending("tool_calls")


@pytest.fixture
def model(server, monkeypatch):
    """Sets what the model streams in each round. Gives a chat with the sandbox on that model."""
    monkeypatch.setenv("NIU_SANDBOX_MODEL_URL", f"{server.url}/v1/")
    monkeypatch.setenv("NIU_SANDBOX_MODEL", "tiny")
    monkeypatch.setenv("NIU_SANDBOX_MODEL_KEY", KEY)

    def script(*rounds, **options):
        handlers = (r if callable(r) else lambda request, r=r: request.stream(*r) for r in rounds)
        server.on("POST /v1/chat/completions", *handlers)
        return Chat(**options)

    return script


def offered(request):
    return [tool["function"]["name"] for tool in request.json.get("tools", [])]


def results(request):
    return [json.loads(m["content"]) for m in request.json["messages"] if m["role"] == "tool"]


@pytest.mark.parametrize("protocol", ["sse", "ndjson"])
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_a_search_and_an_answer_then_a_follow_up(server, model, protocol, field):
    first = (
        b": keep-alive\n\n"
        + data(choices=[])
        + delta(**{field: "Let me "})
        + delta(**{field: "look."}),
        delta(content="Looking."),
        fragment("", "search_documents", index=0, id="c1", extra_content={"signed": 1}),
        fragment('{"query": "ret', index=0) + fragment('urn policy"}', index=0),
        ending("tool_calls"),
    )
    chat = model(first, says("30 days."), protocol=protocol)
    turn = chat.ask("Can I return it?")
    assert (turn.text, turn.sources[0]["title"]) == ("Looking.\n\n30 days.", "returns.md")
    assert [step.status for step in turn.steps] == ["completed"] * 2
    assert (turn.steps[0].text, turn.steps[1].tool_calls[0].input) == (
        "Let me look.",
        {"query": "return policy"},
    )
    assert (turn.usage["total_tokens"], turn.usage["reasoning_tokens"]) == (30, 4)
    assert "sandbox · tiny · 30 tokens" in shown(turn)
    chat.ask("Thanks")
    request = server.requests[-1]
    messages = request.json["messages"]
    assert [m["role"] for m in messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert messages[2]["tool_calls"][0]["extra_content"] == {"signed": 1}
    assert (messages[3]["tool_call_id"], messages[4]["content"]) == ("c1", "30 days.")
    assert (request.headers["authorization"], request.json["model"]) == (f"Bearer {KEY}", "tiny")
    assert request.json["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    "both",
    [
        fragment(MAIL[:9], "gmail_send", index=0, id="a")
        + fragment(MAIL[:9], "gmail_send", index=1, id="b")
        + fragment(MAIL[9:], index=0)
        + fragment(MAIL[9:], index=1),
        fragment(MAIL, "gmail_send", index=0, id="a")
        + fragment(MAIL, "gmail_send", index=0, id="b"),
        fragment(MAIL, "gmail_send") + fragment(json.loads(MAIL), "gmail_send"),
    ],
    ids=["interleaved", "one index", "no index"],
)
@pytest.mark.parametrize("approve", [True, False])
def test_parallel_calls_wait_for_one_approval_and_the_model_hears_it(server, model, both, approve):
    turn = model((both, ending()), says("Done")).ask("Mail", on_action=lambda _: approve)
    assert [len(action.tools) for action in turn.actions] == [2]
    told = (
        {"sent_to": "a@example.com"}
        if approve
        else {"error": "The user rejected this call, so it did not run."}
    )
    assert results(server.requests[-1]) == [told, told]


def test_asking_and_planning_are_actions(server, model):
    def decide(action):
        action.submit("Blue") if action.kind == "elicitation" else action.reject("Shorter")

    plan_and_mail = (
        fragment(MAIL, "gmail_send", index=1, id="c2"),
        *calls("propose_plan", '{"plan": "1. Go"}'),
    )
    chat = model(calls("ask_user", '{"question": "Colour?"}'), plan_and_mail, says("OK"))
    turn = chat.ask("Paint", on_action=decide, allow="gmail_send")
    assert [action.payload for action in turn.actions] == [
        {"message": "Colour?"},
        {"plan": "1. Go"},
    ]
    answer, mail, plan = results(server.requests[-1])
    assert (answer, plan) == ({"answer": "Blue"}, {"approved": False, "feedback": "Shorter"})
    assert "plan was rejected" in mail["error"]


def test_ndjson_offers_no_effect_and_runs_none_if_called_anyway(server, model):
    model(calls("gmail_send", MAIL), says("Sorry"))
    with Sandbox(model_url=f"{server.url}/v1", model="tiny") as sandbox:
        Chat(base_url=sandbox.url, api_key=sandbox.token, protocol="ndjson", agent="a").ask("Mail")
        assert not sandbox.outbox
    assert offered(server.requests[0]) == ["search_documents", "lookup_order"]
    assert "Unknown tool" in results(server.requests[1])[0]["error"]


@pytest.mark.parametrize("arguments", ['{"to": "a@', "[]", '{"to": "a@example.com"}', ""])
def test_malformed_arguments_go_back_to_the_model(server, model, arguments):
    turn = model(calls("gmail_send", arguments), says("Sorry")).ask("Mail")
    assert (turn.status, turn.actions, turn.steps[0].status) == ("completed", [], "failed")
    assert "JSON" in results(server.requests[1])[0]["error"]
    assert server.requests[1].json["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_rounds_are_bounded(server, model):
    turn = model(calls("lookup_order", '{"order": 8842}')).ask("Loop")
    assert "still calling tools" in turn.error.message
    assert len(server.requests) == 10
    assert results(server.requests[-1])[0][0]["item"] == "Standing desk"


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (data(error={"message": f"Overloaded, {KEY}"}), "Overloaded, [key hidden]"),
        (data(error="Out of memory"), "Out of memory"),
        (b'event: error\ndata: {"message": "Too long"}\n\n', "Too long"),
        (b'error: {"message": "dropped"}\n\n' + DONE, "ended before the answer did"),
        (b"data: {broken\n\n", "not JSON"),
        (fragment(MAIL, "gmail_send") + ending("length"), "length limit"),
        (CUT, "connection was cut"),
    ],
)
def test_a_failure_inside_a_200_names_its_cause_and_keeps_the_text(model, rest, cause):
    turn = model((delta(content="Part"), rest)).ask("Go")
    assert (turn.error.code, turn.text, turn.actions) == ("upstream_error", "Part", [])
    assert cause in turn.error.message


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, {"error": {"message": "Bad key"}}, "Bad key. Check NIU_SANDBOX_MODEL_KEY"),
        (404, {"detail": "Not Found"}, "ends in /v1"),
        (429, [{"error": {"message": "Quota"}}], "HTTP 429: Quota"),
        (200, b"<html>", "an HTML page"),
    ],
)
def test_a_refusal_names_its_cause_and_does_not_spoil_the_chat(server, model, status, body, cause):
    chat = model(lambda request: request.reply(body, status), says("Hi"))
    assert cause in chat.ask("Refused").error.message
    assert chat.ask("Again").text == "Hi"
    assert len(server.requests[-1].json["messages"]) == 2


def test_a_server_that_is_not_running(server, model):
    chat = model(says("Hi"))
    server.__exit__()
    assert "Check that its server runs" in chat.ask("Go").error.message


def test_a_model_that_takes_no_tools_still_answers(server, model):
    refusal = {"error": {"message": "tiny does not support tools"}}
    turn = model(lambda request: request.reply(refusal, 400), says("Hi")).ask("Go")
    assert (turn.text, offered(server.requests[1])) == ("Hi", [])
    assert "takes no tools" in shown(turn)


@pytest.mark.parametrize("protocol", ["sse", "ndjson"])
def test_cancel_closes_the_models_stream(model, protocol):
    closed = []

    def endless(request):
        def wait_for_close():
            closed.extend(select.select([request.connection], [], [], TIMEOUT)[0])

        request.stream(delta(content="Part"), wait_for_close)

    turn = model(endless, protocol=protocol).ask("Go", wait=False)
    until(lambda: turn.text)
    turn.cancel()
    assert (finished(turn).status, turn.text) == ("cancelled", "Part")
    until(lambda: closed)


def test_a_profiles_model_never_gets_the_environments_key(server, model, configure):
    model(says("Hi"))
    configure(f"[profiles.own]\nsandbox_model_url = '{server.url}/v1'\nsandbox_model = 'mine'")
    assert Chat(profile="own").ask("Go").usage["model"] == "mine"
    assert server.requests[0].headers["authorization"] is None


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("MODEL", "", "needs its address and its name"),
        ("MODEL_URL", "", "needs its address and its name"),
        ("MODEL_URL", "localhost:11434", "must look like"),
        ("MODEL_URL", "http://models.example.com/v1", "unencrypted"),
    ],
)
def test_half_a_setup_is_an_error(model, monkeypatch, name, value, complaint):
    monkeypatch.setenv(f"NIU_SANDBOX_{name}", value)
    with pytest.raises(ConfigError, match=complaint):
        Chat()


def test_content_in_parts_is_text_and_thinking(model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thinking, {"type": "text", "text": "One, "}, "two"]
    turn = model((delta(content=parts), *says("."))).ask("Go")
    assert (turn.status, turn.text, turn.steps[0].text) == ("completed", "One, two.", "Hm.")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (delta(content=[{"type": "image_url", "image_url": {}}]) + ending(), "'image_url'"),
        (ending("insufficient_system_resource"), "'insufficient_system_resource'"),
        (delta("abort") + ending(), "'abort'"),
        (DONE, "ended before"),
        (data(usage={"prompt_tokens": 1}), "ended before"),
        (data(usage={"prompt_tokens": 1}) + delta(content="s") + DONE, "ended before"),
        (data(usage={"prompt_tokens": 1}) + b"error: full\n\n" + DONE, "full"),
    ],
)
def test_only_a_known_good_finish_is_a_success(model, rest, cause):
    turn = model((delta(content="Part"), rest)).ask("Go")
    assert cause in turn.error.message
    assert turn.text.startswith("Part")


@pytest.mark.parametrize("reason", [None, "STOP", "eos"])
def test_a_stream_that_ends_with_usage_and_done_is_complete(model, reason):
    assert model((delta(content="Hi"), ending(reason))).ask("Go").status == "completed"


def test_reasoning_details_go_back_whole_with_the_tool_results(server, model):
    text = {"type": "reasoning.text", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": each} for each in "ab"]
    first = (
        delta(reasoning="Let me ", reasoning_details=[text | {"text": "Let me ", "signature": ""}]),
        delta(reasoning_details=[text | {"text": "look."}]),
        delta(reasoning_details=[text | {"signature": "s"}, *sealed]),
        *calls("lookup_order", '{"order": "8842"}'),
    )
    assert model(first, says("Hi")).ask("Go").steps[0].text == "Let me look."
    returned = server.requests[1].json["messages"][2]["reasoning_details"]
    assert returned == [text | {"text": "Let me look.", "signature": "s"}, *sealed]


def test_a_404_for_tools_is_a_model_that_takes_none(server, model):
    refusal = {"error": {"message": "No endpoints found that support tool use.", "code": 404}}
    turn = model(lambda request: request.reply(refusal, 404), says("Hi")).ask("Go")
    assert (turn.text, offered(server.requests[1])) == ("Hi", [])


def test_an_event_that_ends_in_cr_is_not_held_back(server, model):
    turn = model((delta(content="Hi").replace(b"\n", b"\r"), server.silence)).ask("Go", wait=False)
    until(lambda: turn.text == "Hi")
    turn.cancel()


def test_a_stream_may_be_cut_at_any_byte(model):
    stream = '\ufeffdata: {"choices":\ndata: [{"delta": {"content": "é\u2028"}}]}\n\n'.encode()
    stream = (stream + ending()).replace(b"\n", b"\r\n")
    assert model([bytes([byte]) for byte in stream]).ask("Go").text == "é\u2028"


@pytest.mark.parametrize("noise", [b"event: ping\ndata: alive\n\n", b"data:\n\n", b"id: 1\n\n"])
def test_keep_alive_events_are_passed_over(model, noise):
    turn = model((noise, delta(content="Hi"), noise, ending())).ask("Go")
    assert (turn.status, turn.text) == ("completed", "Hi")


@pytest.mark.parametrize("fields", [{}, {"reasoning": "Hm."}])
def test_an_empty_answer_is_not_asked_for_again(server, model, fields):
    turn = model((delta(**fields), ending())).ask("Go")
    assert (turn.text, len(server.requests)) == ("", 1)
    assert turn.error is None or turn.error.code != "upstream_error"


def test_an_answer_may_mention_think_tags(model):
    assert model(says("Remove <think> first.")).ask("Go").text == "Remove <think> first."


def test_a_failed_request_is_not_repeated(server, model):
    error = model(lambda request: request.reply({}, 503)).ask("Go").error
    assert (error.retryable, len(server.requests)) == (True, 1)


def test_a_failure_after_a_tool_is_not_retryable(model):
    chat = model(calls("lookup_order", '{"order": "8842"}'), lambda request: request.reply({}, 503))
    assert not chat.ask("Go").error.retryable


def test_a_model_that_keeps_calling_an_unknown_tool_runs_out_of_rounds(server, model):
    turn = model(calls("nothing", "{}")).ask("Go")
    assert "still calling tools" in turn.error.message
    assert len(server.requests) == 10


def test_a_good_call_runs_beside_an_unknown_one_with_the_same_id(server, model):
    both = (fragment("{}", "nothing", index=1, id="c1"), *calls("gmail_send", MAIL))
    turn = model(both, says("Done")).ask("Go", on_action=lambda _: True)
    assert [step.status for step in turn.steps] == ["failed", "completed"]
    assert {"sent_to": "a@example.com"} in results(server.requests[1])


def test_the_model_hears_of_a_call_that_was_stopped(server, model):
    chat = model(calls("gmail_send", MAIL), says("Hi"))
    turn = chat.ask("Mail", wait=False)
    until(lambda: turn.actions)
    turn.cancel()
    assert finished(turn).status == "cancelled"
    assert chat.ask("And now?").text == "Hi"
    roles = [message["role"] for message in server.requests[1].json["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert "was stopped" in results(server.requests[1])[0]["error"]


def test_a_library_that_has_gone_is_named(server, model, tmp_path):
    model(calls("search_documents", '{"query": "a"}'))
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.md").write_text("A")
    with Sandbox(model_url=f"{server.url}/v1", model="tiny", library=folder) as sandbox:
        folder.rename(tmp_path / "moved")
        turn = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Go")
    assert "is not a folder" in turn.error.message


def test_a_restored_chat_is_the_models_history(server, model):
    model(says("Hi"))
    row = {"prompt": "One", "content": "Two", "status": "completed", "steps": []}
    with Sandbox(model_url=f"{server.url}/v1", model="tiny") as sandbox:
        service_of(sandbox).restore("old", [row], 0)
        Chat("old", base_url=sandbox.url, api_key=sandbox.token).ask("Three")
    sent = [message["content"] for message in server.requests[0].json["messages"][1:]]
    assert sent == ["One", "Two", "Three"]


def test_nothing_meant_for_openai_reaches_the_model(server, model, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-openai-only")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: for-openai-only")
    monkeypatch.delenv("NIU_SANDBOX_MODEL_KEY")
    assert model(says("Hi")).ask("Go").text == "Hi"
    assert "for-openai-only" not in str(server.requests[0].headers)
    assert server.requests[0].headers["authorization"] is None


def test_without_the_extra_the_error_names_the_install_command(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(ConfigError, match=r'pip install "niu-jupyter\[models\]"'):
        Chat()


def test_a_silent_model_times_out(server, model, monkeypatch):
    monkeypatch.setattr("niu_jupyter.sandbox.model.endpoint.TIMEOUT", httpx2.Timeout(10, read=0.2))
    assert (
        "silent for 0.2 s" in model((delta(content="Hi"), server.silence)).ask("Go").error.message
    )


def test_the_users_tracing_does_not_record_the_sandbox(model):
    spans = []

    class Tracer(NoOpTracer):
        def start_span(self, name, *args, **options):
            spans.append(name)
            return super().start_span(name, *args, **options)

    class Provider(NoOpTracerProvider):
        def get_tracer(self, *args, **options):
            return Tracer()

    Agent.instrument_all(InstrumentationSettings(tracer_provider=Provider()))
    try:
        assert model(says("Hi")).ask("Go").text == "Hi"
        assert spans == []
        Agent("test").run_sync("Go")
        assert spans
    finally:
        Agent.instrument_all(False)


def run_python(code):
    """Return all that a new process prints. It is not told that it runs in a test."""
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "PYTEST_VERSION")}
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; from niu_jupyter import Chat; {code}"],
        env=environment | {"DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    return done.stdout + done.stderr


def test_the_rule_based_sandbox_imports_no_model_library():
    code = "Chat().ask('Count to 1'); print({'pydantic_ai', 'openai'} & set(sys.modules))"
    assert run_python(code).endswith("set()\n")


def test_the_model_libraries_print_nothing(model):
    model(says("Hi"))
    assert run_python("print(Chat().ask('Go').text)") == "Hi\n"
