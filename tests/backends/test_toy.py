"""A whole new protocol is one class. This one sends its reply in a second request."""

import inspect

import pytest

from niu_jupyter.backends.base import Backend
from niu_jupyter.core.turn.actions import TOOL, Ask
from niu_jupyter.core.turn.events import Delta, Ended
from niu_jupyter.core.turn.steps import ToolCall

IMPORTS = """
from niu_jupyter.config.wire import DEFAULTS
from niu_jupyter.backends.dialect import Backend
from niu_jupyter.backends.registry import BACKENDS
from niu_jupyter.core.turn.actions import TOOL, Ask
from niu_jupyter.core.turn.events import Delta, Ended
from niu_jupyter.core.turn.steps import ToolCall
"""
REGISTER = """
BACKENDS["toy"], DEFAULTS["toy"] = Toy, {**DEFAULTS["sse"], "paths": {"say": "/say"}}
"""


class Toy(Backend):
    title = "Toy"
    features = ("approvals",)

    def body(self, chat_id, request):
        return {"say": request.prompt}

    async def send(self, chat_id, request, sink):
        wish = await self.http.fetch("say", body=self.body(chat_id, request))
        sink.emit(Delta("May I? "))
        reply = await sink.ask(Ask(1, TOOL, tools=(ToolCall("1", "light", input=wish),)))
        sink.emit(Delta(await self.http.fetch("say", body={"allowed": reply.yes})))
        return Ended("completed")


@pytest.fixture
def toy(kernel, server):
    server.on("POST /say", lambda r: r.reply({"room": "hall"}), lambda r: r.reply("As you wish."))
    kernel.use(server.url)
    assert kernel.run(IMPORTS + inspect.getsource(Toy) + REGISTER).status == "ok"
    yield kernel
    kernel.run('del BACKENDS["toy"], DEFAULTS["toy"]')


@pytest.mark.parametrize(("word", "done"), [("Approve", "approved"), ("Reject", "rejected")])
def test_a_turn_with_an_approval_goes_through_the_real_view(toy, server, word, done):
    cell = toy.start("%%niuchat --protocol toy\nLights on")
    toy.shows("May I?")
    toy.shows("hall")
    toy.click(word)
    assert "May I? As you wish." in toy.finish(cell).text
    assert f"{done} light" in cell.text
    assert [r.json for r in server.requests] == [
        {"say": "Lights on"},
        {"allowed": word == "Approve"},
    ]


def test_what_it_does_not_declare_is_neither_offered_nor_tried(toy, server):
    assert "Toy has no idempotency key" in toy.run("%niuchat --protocol toy --key k Hi").error
    cell = toy.start("%%niuchat --protocol toy\nLights on", stop_on_error=False)
    toy.find("Approve")
    toy.click("Stop")
    assert "stopped" in toy.finish(cell).error
    assert len(server.requests) == 1
