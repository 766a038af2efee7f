"""A whole backend is one class. This one makes no request."""

import inspect
from contextlib import asynccontextmanager

import pytest

from niu_jupyter import Chat
from niu_jupyter.backends.agui.backend import AgUi
from niu_jupyter.backends.base import Backend
from niu_jupyter.backends.registry import BACKENDS
from niu_jupyter.core.calls.actions import TOOL, Ask
from niu_jupyter.core.calls.steps import ToolCall
from niu_jupyter.core.turn.events import Delta, Ended
from tests.support.agui import APPROVAL

IMPORTS = """
from niu_jupyter.config.wire import DEFAULTS
from niu_jupyter.backends.base import Backend
from niu_jupyter.backends.registry import BACKENDS
from niu_jupyter.core.calls.actions import TOOL, Ask
from niu_jupyter.core.turn.events import Delta, Ended
from niu_jupyter.core.calls.steps import ToolCall
"""
REGISTER = """
BACKENDS["toy"], DEFAULTS["toy"] = Toy, DEFAULTS["sse"]
"""


class Toy(Backend):
    title = "Toy"
    features = ("approvals",)
    lit = 0

    async def new_chat(self):
        return "house"

    async def send(self, chat_id, request, sink):
        sink.emit(Delta("May I? "))
        call = ToolCall("1", "light", input={"room": "hall"})
        reply = await sink.ask(Ask(1, TOOL, tools=(call,)))
        Toy.lit += reply.yes
        sink.emit(Delta("As you wish."))
        return Ended("completed")


@pytest.fixture
def toy(kernel, server):
    kernel.use(server.url)
    assert kernel.run(IMPORTS + inspect.getsource(Toy) + REGISTER).status == "ok"
    yield kernel
    kernel.run('del BACKENDS["toy"], DEFAULTS["toy"]')
    assert not server.requests


@pytest.mark.parametrize(("word", "done"), [("Approve", "approved"), ("Reject", "rejected")])
def test_a_turn_with_an_approval_goes_through_the_real_view_and_a_journal(
    toy, tmp_path, word, done
):
    source = "%%niuchat --protocol toy -o turn\nLights on"
    toy.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    cell = toy.start_from_page(source, "a")
    toy.shows("May I?")
    toy.shows("hall")
    toy.click(word)
    assert "May I? As you wish." in toy.finish(cell).text
    assert f"{done} light" in cell.text
    assert toy.finish(toy.start_from_page(source, "a")).text.startswith(cell.text)
    assert toy.value("turn.recorded, Toy.lit") == (True, int(word == "Approve"))


def test_what_it_does_not_declare_is_neither_offered_nor_tried(toy):
    assert "Toy has no idempotency key" in toy.run("%niuchat --protocol toy --key k Hi").error
    cell = toy.start("%%niuchat --protocol toy\nLights on")
    toy.find("Approve")
    toy.click("Stop")
    assert (toy.finish(cell).was_stopped, toy.value("Toy.lit")) == (True, 0)


def test_ag_ui_reads_events_from_any_source(monkeypatch, tmp_path):
    class InProcess(AgUi):
        @asynccontextmanager
        async def run(self, body, request, toolbox):
            yield events(body)

    async def events(body):
        if "resume" in body:
            yield {"type": "TEXT_MESSAGE_CHUNK", "delta": str(body["resume"][0]["payload"])}
            yield {"type": "RUN_FINISHED"}
        yield {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "mail", "delta": "{}"}
        yield {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": [APPROVAL]}}

    monkeypatch.setitem(BACKENDS, "ag-ui", InProcess)
    turn = Chat(base_url="http://127.0.0.1:1", protocol="ag-ui").ask("Go", allow="mail")
    assert (turn.text, turn.exchanges) == ("{'approved': True}", [])
