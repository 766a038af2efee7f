"""Runs a compiled LangGraph graph, without changing the user's object."""

import logging
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from typing import Any

from ag_ui.core import RunAgentInput
from ag_ui_langgraph import LangGraphAgent
from langgraph.checkpoint.memory import MemorySaver
from pydantic import PydanticUserError

from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.turn.request import Request
from ..agui.frameworks import NODE_RAN
from ..base import Toolbox
from . import failures

_QUIET = ("RUN_STARTED", "STEP_STARTED", "STEP_FINISHED", "STATE_SNAPSHOT")
_raised: ContextVar[list[BaseException]] = ContextVar("raised")


def _take_exception(record: logging.LogRecord) -> bool:
    """The adapter logs an exception, unmasked, and passes on only its message."""
    raised = _raised.get(None)
    if raised is None or not (record.exc_info and record.exc_info[1]):
        return True
    raised.append(record.exc_info[1])
    return False


logging.getLogger(LangGraphAgent.__module__).addFilter(_take_exception)


class _Adapter(LangGraphAgent):  # type: ignore[misc]
    def get_schema_keys(self, config: Any) -> Any:
        try:
            return super().get_schema_keys(config)
        except PydanticUserError:  # as for a typing.TypedDict before Python 3.12
            keys = [*self.graph.stream_channels_list, *self.constant_schema_keys]
            return {"input": keys, "output": keys, "config": [], "context": []}


class GraphRunner:
    own_schema = None

    def __init__(self, graph: Any) -> None:
        # A pause needs a checkpointer.
        has_one = not isinstance(graph.checkpointer, bool | None)
        self._graph = graph if has_one else graph.copy({"checkpointer": MemorySaver()})
        # The libraries' own nodes have no effect but their tools', which show as calls.
        self._stock = {name for name, node in graph.nodes.items() if _is_stock(node.bound)}
        self._asking = {
            n for n in self._stock if not hasattr(graph.nodes[n].bound, "tools_by_name")
        }

    def takes_shape(self, shape: JsonObject) -> bool:
        return False

    async def events(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncGenerator[JsonObject]:
        if body.get("resume") and not (await self._state(body)).interrupts:
            said = "The graph's checkpointer no longer holds this question, so nothing was run."
            raise ServiceError("expired", said, may_have_landed=False)
        raised: list[BaseException] = []
        _raised.set(raised)
        adapter = _Adapter(name="graph", graph=self._graph, emit_raw_events=False)
        node = ""
        # While only the model is being asked, a refusal still lets the run be sent again.
        held: list[JsonObject] | None = None if body.get("resume") else []
        async for event in adapter.run(RunAgentInput.model_validate(body)):
            given = event.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=repr)
            if event.type == "STEP_STARTED":
                if node and node not in self._stock:
                    yield {"type": "CUSTOM", "name": NODE_RAN, "node": node}
                node = given["stepName"]
            if event.type == "RUN_ERROR" and raised:
                yield given | failures.event(raised[-1])
            elif event.type == "RUN_FINISHED" and (cut := await self._cut(body)):
                yield given | cut
            elif held is not None and event.type in _QUIET and (not node or node in self._asking):
                held.append(given)
            else:
                for each in (*(held or ()), given):
                    yield each
                held = None

    async def _state(self, body: JsonObject) -> Any:
        return await self._graph.aget_state({"configurable": {"thread_id": body["threadId"]}})

    async def _cut(self, body: JsonObject) -> JsonObject | None:
        """Return the failure of a run whose last answer is not whole."""
        state = await self._state(body)
        messages = None if state.next else state.values.get("messages")
        said = getattr(messages[-1], "response_metadata", {}) if messages else {}
        try:
            failures.refuse_if_cut(said.get("finish_reason") or said.get("stop_reason"))
        except ServiceError as error:
            return failures.event(error)
        return None


def _is_stock(code: Any) -> bool:
    module = getattr(getattr(code, "func", None), "__module__", None) or ""
    return module.startswith(("langchain.agents.", "langgraph.prebuilt."))
