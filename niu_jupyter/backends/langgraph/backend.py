"""The backend for a compiled LangGraph graph."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...config.profile import Profile
from ...core.errors import UsageError
from ...core.turn.request import Request
from ..base import Sink, Toolbox
from ..in_kernel.backend import InKernel
from ..in_kernel.chats import KernelChat
from ..in_kernel.turn import KernelTurn

if TYPE_CHECKING:
    from ...data.reading import Readable
    from ...data.schema import Schema
    from .graph import Graph


class LangGraph(InKernel):
    """Runs the user's graph as its own `astream` would, from its own checkpoints."""

    title = "This graph"
    extra = "langgraph"
    module = "langgraph"

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        graph = self.local.agent
        has = {
            "tools": "tools" in graph.channels,
            "deferral": not isinstance(graph.checkpointer, bool | None),
        }
        self.features = tuple(each for each in self.features if has.get(each, True))

    @cached_property
    def _graph(self) -> "Graph":
        from .graph import Graph

        return Graph(self.local.agent)

    @cached_property
    def own_schema(self) -> "Schema | None":
        return self._graph.own_schema

    @property
    def can_repair(self) -> bool:
        return self._graph.only_asks_a_model

    def readable(self) -> "Readable":
        return replace(self._graph.readable(), deps=self.local.deps)

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        super().check(request, toolbox)
        if toolbox and toolbox.toolsets:
            raise UsageError("A graph takes no Pydantic AI toolset. Give it tools of its own.")

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        """Return the graph's input. What its nodes send to a model is up to them."""
        return {"messages": [{"role": "user", "content": request.prompt}]}

    async def begin(
        self, chat_id: str, chat: KernelChat, request: Request, sink: Sink
    ) -> KernelTurn:
        from .run import GraphTurn

        return GraphTurn(self._graph, self.local.deps, chat_id, chat, request, sink)
