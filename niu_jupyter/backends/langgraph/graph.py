"""The user's graph, made ready to run without changing it."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from inspect import getattr_static, isfunction
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import MemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ...core.errors import UsageError
from ...data.functions import is_the_users
from ...data.reading import Readable
from ...data.references import own_attributes, reachable_from
from ..in_kernel.own_output import OwnOutput

_STRATEGIES = ("AutoStrategy", "ProviderStrategy", "ToolStrategy")


@dataclass(frozen=True)
class Unfinished:
    """A turn that failed or was stopped, whose checkpoint another try can go on from."""

    prompt: str
    thread: str


class Graph:
    """A compiled graph with a checkpointer, and what is known of its nodes."""

    def __init__(self, graph: Any) -> None:
        saver = graph.checkpointer
        if isinstance(saver, bool | None):  # a pause and a chat both need one
            # Pickle stores what msgpack cannot, such as a frame. Only this process writes here.
            serde = JsonPlusSerializer(pickle_fallback=True)
            graph = graph.copy({"checkpointer": MemorySaver(serde=serde)})
        elif type(saver).__name__ in ("SqliteSaver", "PostgresSaver"):
            graph = graph.copy({"checkpointer": _InThreads(saver)})
        self.compiled = graph
        self.unfinished: dict[str, Unfinished] = {}  # by chat
        # The libraries' own nodes have no effect but their tools', which show as calls.
        self.stock = {name for name, node in graph.nodes.items() if _is_stock(node.bound)}
        self.stock.add("__start__")
        self.asking = {n for n in self.stock if not hasattr(graph.nodes[n].bound, "tools_by_name")}
        self.only_asks_a_model: bool = self.asking >= graph.nodes.keys()
        wanted = self._response_format()
        self.answer_tools = {getattr(wanted, "__name__", None)}  # which only hand the answer over
        self.own_schema: OwnOutput | None = None
        with suppress(UsageError):
            self.own_schema = wanted and OwnOutput([dict if type(wanted) is dict else wanted])

    def readable(self) -> Readable:
        """Return the graph's own nodes, middleware and tools, and its system prompt."""
        functions: dict[str, Any] = dict(self._middleware)
        for name, node in self.compiled.nodes.items():
            tools = getattr(node.bound, "tools_by_name", {})
            functions |= {tool: _function_of(each) for tool, each in tools.items()}
            functions |= {} if name in self.stock else {name: _function_of(node.bound)}

        def instructions() -> str:
            parts = list(self._inside_asking_nodes())
            models = {_settings_of(each) for each in parts if isinstance(each, BaseChatModel)}
            prompts = (each.text for each in parts if type(each) is SystemMessage)
            return "\n".join([*prompts, *sorted(models)])

        return Readable(
            functions,
            is_in_the_kernel=True,
            instructions=instructions,
            run_by_any_turn=self._run_by_any_turn,
        )

    @cached_property
    def _run_by_any_turn(self) -> tuple[Any, ...]:
        """The routers and a stock agent's prompt function, which run as no node of their own."""
        branches = getattr(getattr(self.compiled, "builder", None), "branches", {})
        routers = [
            _function_of(each.path) for named in branches.values() for each in named.values()
        ]
        parts = self._inside_asking_nodes()
        prompts = [_function_of(e) for e in parts if own_attributes(e).get("name") == "Prompt"]
        return tuple(filter(is_the_users, [*routers, *prompts]))

    @cached_property
    def _middleware(self) -> dict[str, tuple[Any, ...]]:
        """The user's middleware in each stock node."""
        return {name: _middleware_in(self.compiled.nodes[name].bound) for name in self.stock}

    def _inside_asking_nodes(self) -> Iterator[Any]:
        """Yield the objects that the stock nodes which ask a model refer to."""
        nodes = [self.compiled.nodes[name].bound for name in sorted(self.asking)]
        return (each for _, _, each in reachable_from(*nodes))

    def _response_format(self) -> Any:
        """Return the type in `create_agent`'s `response_format`, which only its nodes know."""
        if "structured_response" not in self.compiled.channels:
            return None
        parts = self._inside_asking_nodes()
        return next((each.schema for each in parts if type(each).__name__ in _STRATEGIES), None)


def _function_of(runnable: Any) -> Any:
    """Return the user's function inside a tool or a node."""
    found = (getattr_static(runnable, name, None) for name in ("func", "afunc", "coroutine"))
    return next(filter(None, found), runnable)


def _settings_of(model: BaseChatModel) -> str:
    return repr([own_attributes(model).get(n) for n in ("model", "model_name", "temperature")])


def _middleware_in(node: Any) -> tuple[Any, ...]:
    """Return the user's middleware inside a stock node: objects, and decorated functions."""
    found: list[Any] = []
    for _, _, each in reachable_from(node):
        if any(base.__name__ == "AgentMiddleware" for base in type(each).__mro__):
            inner = (part for _, _, part in reachable_from(*vars(type(each)).values()))
            found += [each, *(part for part in inner if isfunction(part) and is_the_users(part))]
    return tuple(found)


def _is_stock(code: Any) -> bool:
    # A wrapper such as `with_fallbacks` raises NameError when it is asked for this as usual.
    module = getattr(getattr_static(code, "func", None), "__module__", None) or ""
    return module.startswith(("langchain.agents.", "langgraph.prebuilt."))


class _InThreads(BaseCheckpointSaver[Any]):
    """Lets an async run use a checkpointer that only has blocking methods."""

    def __init__(self, saver: Any) -> None:
        super().__init__(serde=saver.serde)
        self._saver = saver

    def get_next_version(self, current: Any, channel: Any) -> Any:
        return self._saver.get_next_version(current, channel)

    async def aget_tuple(self, config: Any) -> Any:
        return await asyncio.to_thread(self._saver.get_tuple, config)

    async def aput(self, *arguments: Any, **keywords: Any) -> Any:
        return await asyncio.to_thread(self._saver.put, *arguments, **keywords)

    async def aput_writes(self, *arguments: Any, **keywords: Any) -> None:
        await asyncio.to_thread(self._saver.put_writes, *arguments, **keywords)

    async def alist(self, *arguments: Any, **keywords: Any) -> Any:
        for each in await asyncio.to_thread(lambda: list(self._saver.list(*arguments, **keywords))):
            yield each
