"""What a journal knows an agent by: all of it that can be seen to change its answers."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ...config.local import Local
from ...core.secrets import masked
from ...data import functions

_OF_AN_AGENT = (
    "model_settings",
    "output_type",
    "end_strategy",
    "_max_output_retries",
    "_max_tool_retries",
    "_system_prompts",
    "_system_prompt_functions",
    "_output_validators",
)
_OF_A_TOOL = ("name", "description", "function", "prepare", "args_validator", "requires_approval")
_OF_A_MODEL = (
    "system",
    "model_name",
    "settings",
    "function",
    "stream_function",
    "models",
    "wrapped",
    "custom_output_text",
    "custom_output_args",
)
DEEPEST = 12


def fingerprint(local: Local) -> tuple[str, bool]:
    """Return a digest, and whether it covers the agent."""
    parts: list[Any] = [local.instructions, local.settings]
    is_whole = not local.is_graph
    if local.is_graph:
        parts.append(sorted(local.agent.nodes))
    elif local.agent is not None:
        try:
            parts += _parts_of(local.agent)
            is_whole = all(hasattr(each, "add_function") for each in local.agent.toolsets)
        except AttributeError:  # a wrapper, or a release of Pydantic AI that keeps them elsewhere
            is_whole = False
    written = masked(json.dumps(_plain(parts, DEEPEST), sort_keys=True))
    return hashlib.sha256(written.encode()).hexdigest()[:16], is_whole


def instruction_functions(agent: Any) -> list[Any]:
    """Return the functions that write a Pydantic AI agent's instructions or system prompt."""
    owners = (agent, *agent.toolsets)
    parts = [each for owner in owners for each in getattr(owner, "_instructions", ())]
    parts += getattr(agent, "_system_prompt_functions", ())
    inner = (getattr(each, "instruction", each) for each in parts)
    return list(filter(callable, (getattr(each, "function", each) for each in inner)))


def _parts_of(agent: Any) -> list[Any]:
    tools = [tool for each in agent.toolsets for tool in getattr(each, "tools", {}).values()]
    # The library adds capabilities of its own, whose fields change from release to release.
    built_in = ("ToolSearch", "PendingMessageDrainCapability")
    capabilities = agent._root_capability.capabilities
    owners = (agent, *agent.toolsets)
    instructions = [each for owner in owners for each in getattr(owner, "_instructions", ())]
    return [
        agent.model,
        [getattr(agent, name) for name in _OF_AN_AGENT],
        [getattr(each, "instruction", each) for each in instructions],
        {
            t.name: [t.function_schema.json_schema, *(getattr(t, n) for n in _OF_A_TOOL)]
            for t in tools
        },
        [each for each in capabilities if type(each).__name__ not in built_in],
    ]


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if not depth:
        return type(value).__name__
    if isinstance(value, Mapping):
        return {str(name): _plain(each, depth - 1) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, depth - 1) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, type) or hasattr(value, "__args__"):
        return _of_type(value)
    if hasattr(value, "model_name"):
        return [_plain(getattr(value, name, None), depth - 1) for name in _OF_A_MODEL]
    if dataclasses.is_dataclass(value):
        names = (each.name for each in dataclasses.fields(value) if each.name[0] != "_")
        own = {name: getattr(value, name, None) for name in names}
        return [type(value).__name__, _plain(own, depth - 1)]
    return functions.as_written(value) if callable(value) else type(value).__name__


def _of_type(kind: Any) -> Any:
    from pydantic import PydanticUserError, TypeAdapter

    with suppress(PydanticUserError):
        adapter = TypeAdapter(kind)
        return [adapter.json_schema(), list(_validators_in(adapter.core_schema))]
    return str(kind)


def _validators_in(part: Any) -> Iterator[list[Any]]:
    if isinstance(part, dict):
        function = part.get("function")
        # pydantic's own validators are left out, since they change with its releases.
        if inspect.isroutine(function) and not (function.__module__ or "").startswith("pydantic"):
            yield functions.as_written(function)
        part = list(part.values())
    for each in part if isinstance(part, list | tuple) else ():
        yield from _validators_in(each)


def has_own_capabilities(agent: Any) -> bool:
    """Say whether the agent has a capability that a plain one lacks, such as a provider's tool."""
    from pydantic_ai import Agent

    def kinds(of: Any) -> set[type]:
        found: list[Any] = []
        of.root_capability.apply(found.append)
        return set(map(type, found))

    return not kinds(agent) <= kinds(Agent())
