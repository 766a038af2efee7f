import pytest

from niu_jupyter import Chat
from niu_jupyter.doctor import Doctor
from niu_jupyter.sandbox import Sandbox
from tests.support import differing
from tests.support.scripted import MAIL, action, answer, delta, sse

TOOL_PROMPT = "Where is order 8842? Tell the customer."


def examine(chat, prompt=""):
    doctor = Doctor(chat._inner.connection, prompt)
    findings = {
        finding.check: f"{finding.outcome} {finding.detail}" for finding in doctor.examine()
    }
    return findings, doctor.verdict()


def failures(findings):
    return {check: said for check, said in findings.items() if said.startswith("FAILED")}


def serve_careless(server, asks, step_status):
    """A server that ignores the idempotency key, and perhaps more."""

    def stream(request):
        prompt, number = request.json["content"], len(server.rows)
        row = answer("Done", id=number + 1, metadata=request.json["metadata"])
        server.rows += [{"id": number, "role": "user", "content": prompt}, row]
        script = [sse("start", message_id=row["id"]), delta("Done")]
        if prompt == TOOL_PROMPT:
            script += [action(), server.awaits("approve-tool")] * asks
            step = {"key": "k", "status": step_status, "tool_calls": [MAIL]}
            script += [sse("step", steps=[step])] * bool(step_status)
        request.stream(*script, sse("completed", **row))

    server.on("POST .*/stream", stream)


def test_the_sandbox_passes_and_nothing_is_sent(chat, sandbox):
    findings, verdict = examine(chat, TOOL_PROMPT)
    assert [said.split()[0] for said in findings.values()] == ["ok"] * 8 + ["unchecked"]
    assert verdict.startswith("confirmed = true is safe")
    assert (sandbox.outbox, chat.id) == ([], None)


def test_with_no_tool_prompt_the_approvals_are_unchecked(chat):
    findings, verdict = examine(chat)
    assert findings["manual mode asks"].startswith("unchecked Give a prompt")
    assert findings["Reject rejects"].startswith("unchecked")
    assert verdict.startswith("Do not set")


def test_ndjson():
    findings, verdict = examine(Chat(protocol="ndjson"))
    assert [said.split()[0] for said in findings.values()] == ["ok"] * 5 + ["unchecked"]
    assert "never asks" in verdict


def test_a_wrong_key_leaves_the_rest_unchecked(sandbox):
    findings, _ = examine(Chat(base_url=sandbox.url, api_key="wrong-key"))
    assert "headers.auth" in findings.pop("auth")
    assert all(said.startswith("unchecked") for said in findings.values())


@pytest.mark.parametrize(
    ("asks", "step_status", "check", "said"),
    [
        (False, "completed", "manual mode asks", "send.permission_mode"),
        (True, "completed", "Reject rejects", "send.approved"),
        (True, "", "Reject rejects", "unchecked No step says"),
    ],
)
def test_a_careless_server_is_found_out(server, connect, asks, step_status, check, said):
    serve_careless(server, asks, step_status)
    findings, verdict = examine(connect(recovery_timeout=20), TOOL_PROMPT)
    assert "headers.idempotency" in failures(findings)["idempotency key"]
    assert said in findings[check]
    assert verdict.startswith("Do not set")
    assert not any(post.json["approved"] for post in server.posts("approve-tool"))


@pytest.mark.parametrize(
    ("known", "check", "setting"),
    [
        (0, "chat creation", "paths.new_chat"),
        (1, "chat creation", "extra_headers"),
        (2, "streaming", "send table"),
    ],
)
def test_the_documented_example_step_by_step(server, connect, known, check, setting):
    differing.Documented(server)
    path, content, header = differing.Tenanted.by_hand
    findings, _ = examine(connect(*[path, header][:known], recovery_timeout=20))
    assert list(failures(findings)) == [check]
    assert setting in findings[check]
    chat = connect(path, content, header, recovery_timeout=20)
    findings, verdict = examine(chat, differing.TOOL_PROMPT)
    assert not failures(findings)
    assert verdict.startswith("confirmed = true is safe")


@pytest.mark.parametrize("protocol", [{}, {"protocol": "ndjson", "agent": "support"}])
def test_a_model_that_is_down_is_the_servers_failure(server, protocol):
    server.on("POST .*", lambda request: request.reply({}, 503))
    with Sandbox(pace=0, model_url=f"{server.url}/v1", model="m") as box:
        findings, verdict = examine(Chat(base_url=box.url, api_key=box.token, **protocol))
    assert findings["streaming"].startswith("SERVER")
    assert not failures(findings)
    assert "once the server works" in verdict


def test_a_refused_decision_is_quoted_and_gets_no_line(server, connect):
    differing.Wordy(server)
    reading = "read = { new_chat_id = 'threadId', id = 'uuid', metadata = 'extra' }"
    chat = connect(*differing.Wordy.by_hand[:2], reading, recovery_timeout=5)
    doctor = Doctor(chat._inner.connection, differing.TOOL_PROMPT)
    [failed] = [finding for finding in doctor.examine() if finding.outcome == "FAILED"]
    assert (failed.check, doctor.lines) == ("Reject rejects", [])
    assert "approve or deny" in failed.reply


@pytest.mark.parametrize("reply", [{"chat_id": 1, "thread_id": 2}, {'a"\nb = "': {"chat_id": 1}}])
def test_a_doubtful_or_hostile_place_gets_no_line(server, connect, reply):
    server.on("POST /chats", lambda request: request.reply(reply))
    doctor = Doctor(connect()._inner.connection, "")
    assert next(doctor.examine()).outcome == "FAILED"
    assert doctor.lines == []
