"""The doctor names what is wrong on the way to a server, and its advice works."""

import re

import httpx

from niu_jupyter import Chat
from niu_jupyter.config import choice
from niu_jupyter.core.secrets import Secret
from niu_jupyter.doctor import Doctor, examination
from niu_jupyter.engine import connection
from tests.support import agui
from tests.support.scripted import START, completed, delta, shown


def examined(**where):
    doctor = Doctor(connection.connect(choice.resolve(**where)), "")
    return " ".join(finding.detail for finding in doctor.examine()), doctor.lines


def test_the_doctor_finds_the_protocol(server, sandbox):
    server.on("POST /agent", lambda request: request.stream(agui.say("1"), agui.DONE))
    assert "%niu doctor finds" in shown(Chat(base_url=f"{server.url}/agent").ask("Go"))
    assert examined(base_url=f"{server.url}/agent")[1] == ['protocol = "ag-ui"']
    key = Secret(sandbox.token)
    assert examined(base_url=sandbox.url, api_key=key, protocol="ag-ui")[1] == ['protocol = "sse"']


def test_a_redirect_names_its_target(server):
    server.on("POST /agent", lambda r: r.reply({}, 307, location=f"{server.url}/agent/?token=t"))
    server.on("POST /agent/", lambda request: request.stream(agui.say("Hi"), agui.DONE))
    said = examined(base_url=f"{server.url}/agent", protocol="ag-ui")[0]
    assert Chat(base_url=re.search(r"to (\S+),", said)[1], protocol="ag-ui").ask("Go").text == "Hi"


def test_the_sandbox_asks_not_to_be_buffered_and_the_doctor_spots_it(sandbox, server, monkeypatch):
    assert httpx.get(sandbox.url).headers["x-accel-buffering"] == "no"
    monkeypatch.setattr(examination, "LONG_WAIT", 0)
    monkeypatch.setattr(examination, "AT_ONCE", 60)
    server.streams(START + delta("1") + completed("1"))
    assert "proxy_buffering off" in examined(base_url=server.url)[0]


def test_where_no_protocol_answers_the_doctor_names_the_other_ways_in(server):
    server.on("POST .*", lambda request: request.reply({}, 404))
    assert "--protocol ndjson --agent NAME" in examined(base_url=server.url)[0]
