"""Makes toolsets, and above all MCP servers, fit for a model and for a notebook."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from pydantic_ai.toolsets import ExternalToolset, WrapperToolset

START_UP_SECONDS = 120  # a server that installs itself first needs more than the library's 5
_LIBRARYS_START_UP = 5
MALFORMED_CALLS = 3  # in a row, after which the turn fails


@dataclass
class WithPlainNames(WrapperToolset[Any]):
    """Renames a tool such as `files.read`, since no provider takes a dot in a name."""

    originals: dict[str, str] = field(default_factory=dict)  # by the name that the model sees

    async def get_tools(self, ctx: Any) -> dict[str, Any]:
        tools = await super().get_tools(ctx)
        renamed = {}
        for name, tool in tools.items():
            plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
            while plain != name and (plain in tools or plain in renamed):
                plain += "_"
            if plain != name:
                self.originals[plain] = name
                tool = replace(tool, tool_def=replace(tool.tool_def, name=plain))
            renamed[plain] = tool
        return renamed

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        if original := self.originals.get(name):
            ctx = replace(ctx, tool_name=original)
            tool = replace(tool, tool_def=replace(tool.tool_def, name=original))
        return await super().call_tool(original or name, tool_args, ctx, tool)


class UsersFunctions(ExternalToolset[Any]):
    """The functions of `tools=`. Arguments that are no JSON go back to the model."""

    async def get_tools(self, ctx: Any) -> dict[str, Any]:
        tools = await super().get_tools(ctx)
        return {name: replace(tool, max_retries=MALFORMED_CALLS) for name, tool in tools.items()}


class Answerer(Protocol):
    """A turn that can put an MCP server's question to its user."""

    @property
    def calls_under_way(self) -> int: ...

    async def answer(self, message: str, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        """Return the filled form, or None if the question was declined."""


_turns_by_client: WeakKeyDictionary[Any, list[Answerer]] = WeakKeyDictionary()


@contextmanager
def answering(toolsets: Iterable[Any], turn: Answerer) -> Iterator[None]:
    """Let the MCP servers among these toolsets start slowly, and ask this turn their questions."""
    servers: list[Any] = []
    for toolset in toolsets:
        toolset.apply(lambda each: servers.append(each))
    clients = [each.client for each in servers if type(each).__name__ == "MCPToolset"]
    listening = [_turns_of(client) for client in clients]
    for turns in listening:
        turns.append(turn)
    try:
        yield
    finally:
        for turns in listening:
            turns.remove(turn)


def _turns_of(client: Any) -> list[Answerer]:
    if client in _turns_by_client:
        return _turns_by_client[client]
    from fastmcp.client.elicitation import ElicitResult

    turns: list[Answerer] = []

    async def ask(message: str, _kind: Any, parameters: Any, _context: Any) -> Any:
        calling = [turn for turn in turns if turn.calls_under_way]
        # A question does not say which call it belongs to. In doubt, nobody's answer is given.
        if len(calling) != 1 or getattr(parameters, "url", None):
            return ElicitResult(action="cancel")
        content = await calling[0].answer(message, getattr(parameters, "requested_schema", None))
        return ElicitResult(action="decline" if content is None else "accept", content=content)

    if client._init_timeout == _LIBRARYS_START_UP:
        client._init_timeout = START_UP_SECONDS
    if client._elicitation_callback is None:
        client.set_elicitation_callback(ask)
    _turns_by_client[client] = turns
    return turns
