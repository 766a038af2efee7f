"""Each framework's server: live, or played from what it really sent.

LangChain is always live. The others are live under `make test-frameworks`, which records them anew.
"""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

import httpx
import pytest

from niu_jupyter import Chat
from niu_jupyter.backends.agui import thread
from tests.support.model import Model
from tests.support.scripted import Scripted

HERE = Path(__file__).parent
ENVIRONMENTS = os.environ.get("NIU_TEST_FRAMEWORKS")  # has a virtual environment for each
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}
START_UP = 150


class Live:
    """Starts each framework's server when it is first needed."""

    def __init__(self, stack, folder):
        self.host = stack.enter_context(Scripted())
        self.host.on("POST /mails", lambda request: request.reply({}))
        self.model = Model(self.host)
        self._stack = stack
        self._folder = folder
        self._urls = {}

    def url(self, name):
        if name not in self._urls:
            self._urls[name] = self._stack.enter_context(self._serving(name))
        return self._urls[name]

    @contextmanager
    def _serving(self, name):
        python = sys.executable if name == "langchain" else Path(ENVIRONMENTS, name, "bin/python")
        model = dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], self.model.url)
        env = {**os.environ, **NO_TELEMETRY, **model, "OPENAI_API_KEY": "none"}
        env |= {"CREWAI_STORAGE_DIR": str(self._folder), "PYTHONPATH": str(HERE / "servers")}
        with socket.create_server(("127.0.0.1", 0)) as listening:
            command = [python, "-m", "uvicorn", f"on_{name}:app", "--fd", str(listening.fileno())]
            process = subprocess.Popen(
                command, env=env, cwd=self._folder, pass_fds=[listening.fileno()]
            )
            url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        try:
            yield url
        finally:
            process.kill()
            process.wait(START_UP)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with ExitStack() as stack:
        yield Live(stack, tmp_path_factory.mktemp("frameworks"))


def answers_in(body):
    """The part of a request that decides what its server does."""
    results = [[m["toolCallId"], m["content"]] for m in body["messages"] if m["role"] == "tool"]
    return {"thread": body["threadId"], "resume": body.get("resume"), "results": results}


def events_in(stream):
    """Without the paths in a traceback, and without a deadline that would pass."""
    stream = re.sub(r'File \\"[^"]*?([^/"]+)\\"', r'File \\"\1\\"', stream)
    stream = re.sub(r'"expiresAt": ?"\d{4}', '"expiresAt":"2999', stream)
    events = (json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:"))
    return [event for event in events if event["type"] != "RAW"]


class Agent:
    """Stands before a framework's server. `mails` are those that its tool has sent."""

    def __init__(self, endpoint, front, answer):
        self.endpoint = endpoint
        self.mails = []
        self.runs = []
        self._url = front.url
        self._answer = answer
        front.on("POST /", self._pass_on)

    def chat(self, **options):
        return Chat(base_url=self._url, protocol="ag-ui", **options)

    def _pass_on(self, request):
        self.runs.append(run := {"sent": answers_in(request.json), **self._answer(request.json)})
        self.mails += run["mails"]
        request.stream(*(f"data: {json.dumps(each)}\n\n".encode() for each in run["events"]))


@pytest.fixture
def agent(request, endpoint, server, live, monkeypatch):
    name, path = endpoint.split("/")
    case = re.sub(r"\W+", "-", request.node.name.removeprefix("test_"))
    file = HERE / "recorded" / f"{name}.json"
    numbers = count()
    monkeypatch.setattr(thread, "uuid4", lambda: uuid5(NAMESPACE_URL, f"{case}{next(numbers)}"))
    if name != "langchain" and not ENVIRONMENTS:
        runs = json.loads(file.read_text())[case]
        played = iter(runs)
        yield (
            agent := Agent(
                endpoint, server, lambda _: {n: v for n, v in next(played).items() if n != "sent"}
            )
        )
        assert agent.runs == runs, "The server never saw these requests. Run make test-frameworks."
        return

    def ask_the_server(body):
        stream = httpx.post(f"{live.url(name)}/{path}", json=body, timeout=START_UP).text
        mails = [each.json for each in live.host.posts("/mails")][len(agent.mails) :]
        return {"mails": mails, "events": events_in(stream)}

    live.model.refused.clear()
    live.host.requests.clear()
    yield (agent := Agent(endpoint, server, ask_the_server))
    assert not live.model.refused
    if name != "langchain":
        cases = (json.loads(file.read_text()) if file.exists() else {}) | {case: agent.runs}
        lines = (f"{json.dumps(each)}: {json.dumps(cases[each])}" for each in sorted(cases))
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")
