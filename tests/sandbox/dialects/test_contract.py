"""The sandbox over plain HTTP, with none of the client in between."""

import json
import re
import signal
import subprocess
import sys

import httpx
import pytest
from httpx_sse import connect_sse

from niu_jupyter.sandbox.dialects import sse as sse_routes
from tests.support.waiting import TIMEOUT

ORDER = {"content": "Where is order 8842? Tell the customer."}


@pytest.fixture
def http(sandbox):
    headers = {"Authorization": f"Bearer {sandbox.token}"}
    with httpx.Client(base_url=sandbox.url, headers=headers, trust_env=False) as client:
        yield client


@pytest.fixture
def path(http):
    return f"/chats/{http.post('/chats', json={}).json()['id']}"


def events(http, path, body, **headers):
    with connect_sse(http, "POST", f"{path}/messages/stream", json=body, headers=headers) as source:
        yield from ((event.event, event.json()) for event in source.iter_sse())


def first(stream, wanted):
    return next(data for name, data in stream if name == wanted)


@pytest.mark.parametrize("token", ["", "Bearer wrong", "Bearer é".encode()])
def test_every_route_needs_the_token(http, token):
    for path in ("/chats", "/outbox", "/agents/a/messages", "/nowhere"):
        assert http.post(path, headers={"Authorization": token}).status_code == 401


def test_a_turn_starts_first_ends_once_and_is_stored(http, path):
    stream = list(events(http, path, {"content": "Return policy?", "metadata": {"a": [1]}}))
    names, final = [name for name, _ in stream], stream[-1][1]
    assert (names[0], names.index("message.completed")) == ("message.start", len(names) - 1)
    assert final["content"] == "".join(data.get("text", "") for _, data in stream)
    assert (final["id"], final["metadata"]) == (stream[0][1]["message_id"], {"a": [1]})
    assert http.get(f"{path}/messages").json()["data"][1] == final


def test_a_turn_really_waits_and_pings_meanwhile(http, path, monkeypatch):
    monkeypatch.setattr(sse_routes, "PING_AFTER", 0.01)
    stream = events(http, path, ORDER, **{"Idempotency-Key": "k"})
    decision = {
        "action_id": first(stream, "message.action_required")["action_id"],
        "approved": True,
    }
    assert [next(stream)[0] for _ in range(3)] == ["ping"] * 3
    assert "usage" not in http.get(f"{path}/messages").json()["data"][1]
    assert not http.get("/outbox").json()["data"]

    def again(body):
        return http.post(f"{path}/messages/stream", json=body, headers={"Idempotency-Key": "k"})

    assert again(ORDER).status_code == 409
    assert http.post(f"{path}/actions/respond-plan", json=decision).status_code == 422
    statuses = [http.post(f"{path}/actions/approve-tool", json=decision) for _ in range(2)]
    assert [response.status_code for response in statuses] == [200, 409]
    assert first(stream, "message.completed") == again(ORDER).json()
    assert again({"content": "Other"}).status_code == 422
    assert len(http.get("/outbox").json()["data"]) == 1


@pytest.mark.parametrize(("mode", "mails"), [("manual", 0), ("auto", 1)])
def test_the_synchronous_call_has_effects_only_in_auto_mode(http, path, sandbox, mode, mails):
    assert http.post(f"{path}/messages", json={**ORDER, "permission_mode": mode}).json()["usage"]
    assert len(sandbox.outbox) == mails


def test_a_connector_is_asked_for_in_any_mode(http, path):
    stream = events(http, path, {"content": "Open my calendar", "permission_mode": "auto"})
    asked = first(stream, "message.action_required")
    assert (asked["kind"], asked["resolution"]) == ("auth_required", "connect_in_ui_or_cancel")
    http.post(f"{path}/cancel", json={})
    assert [name for name, _ in stream] == ["message.cancelled"]


@pytest.mark.parametrize("body", [b"", b"[]", b'{"content": 1}', b'{"content": " "}', b"[" * 9999])
def test_a_bad_body_is_refused(http, path, body):
    assert http.post(f"{path}/messages/stream", content=body).status_code in (400, 422)


def test_ndjson_lines_come_in_the_documented_order_and_have_no_effect(http, sandbox):
    lines = [json.loads(x) for x in http.post("/agents/a/messages", json=ORDER).text.splitlines()]
    assert re.fullmatch(
        "chat message (tool_call tool )+message_start (delta )+message_end done",
        " ".join(line["type"] for line in lines),
    )
    assert all(line["result"] == {} for line in lines if line["type"] == "tool")
    assert not sandbox.outbox


def test_it_runs_alone_until_interrupted():
    command = [sys.executable, "-m", "niu_jupyter.sandbox"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            _, url, token = (process.stdout.readline().split("=")[-1].strip() for _ in range(3))
            headers = {"Authorization": f"Bearer {token}"}
            assert httpx.post(f"{url}/chats", headers=headers, trust_env=False).json()["id"]
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
