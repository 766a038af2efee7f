"""Runs a compiled LangGraph graph, without changing the user's object."""

import logging
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from typing import Any

from ag_ui.core import RunAgentInput
from ag_ui_langgraph import LangGraphAgent
from langgraph.checkpoint.memory import MemorySaver

from ...core.jsons import JsonObject
from ...core.turn.request import Request
from ..base import Toolbox

_raised: ContextVar[list[BaseException]] = ContextVar("raised")


def _take_exception(record: logging.LogRecord) -> bool:
    """The adapter logs an exception, unmasked, and passes on only its message."""
    raised = _raised.get(None)
    if raised is None or not (record.exc_info and record.exc_info[1]):
        return True
    raised.append(record.exc_info[1])
    return False


logging.getLogger(LangGraphAgent.__module__).addFilter(_take_exception)


class GraphRunner:
    def __init__(self, graph: Any) -> None:
        # A pause needs a checkpointer.
        has_one = not isinstance(graph.checkpointer, bool | None)
        self._graph = graph if has_one else graph.copy({"checkpointer": MemorySaver()})

    def takes_shape(self, shape: JsonObject) -> bool:
        return False

    def own_schema(self) -> None:
        return None

    async def events(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncGenerator[JsonObject]:
        raised: list[BaseException] = []
        _raised.set(raised)
        adapter = LangGraphAgent(name="graph", graph=self._graph, emit_raw_events=False)
        async for event in adapter.run(RunAgentInput.model_validate(body)):
            if event.type == "RUN_ERROR" and raised:
                raise raised[-1]
            yield event.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=repr)
