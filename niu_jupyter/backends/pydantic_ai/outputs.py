"""A Pydantic AI run's output as a turn's answer, which is text so that a journal can keep it."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic_ai import DeferredToolRequests, StructuredDict, UserError

from ...core.errors import ServiceError, UsageError
from ...core.jsons import JsonObject
from ...core.text import fenced
from ..in_kernel.own_output import OwnOutput, dumped

_WRAPPER = "response"  # a model's structured output has to be an object
_WRAPPED = re.compile(rf'\s*\{{\s*"{_WRAPPER}"\s*:(.*)\}}\s*', re.DOTALL)
_FENCED = re.compile(r"```(?:json)?\n([^`]*)```")


def own_output(output_type: Any) -> OwnOutput | None:
    """Return how to read an agent's `output_type`, or None if it is text or cannot be known."""
    try:
        types = list(dict.fromkeys(_types_in(output_type)))
        return None if types == [str] else OwnOutput(types)
    except (UsageError, TypeError, NameError):  # such as a function with no return type
        return None


def as_json(result: Any, shape: JsonObject | None) -> str:
    """Return the output in a fence, as the model wrote it if possible: that keeps all digits."""
    output = result.output
    if shape and not _is_object(shape):
        output = output.get(_WRAPPER, output)
    for source in as_said(result) if shape else ():
        with suppress(ValueError):
            if json.loads(source) == output:
                return fenced(source, "json")
    try:
        return fenced(dumped(output), "json")
    except ValueError:
        said = f"The agent's {type(output).__name__} cannot be written as JSON."
        raise ServiceError("schema_error", said, "Return a model, a list or a dict.") from None


@lru_cache(maxsize=16)
def structured(written: str) -> Any:
    """Return an output type for this JSON Schema, or None if the schema refers to itself."""
    shape = json.loads(written)
    if not _is_object(shape):
        definitions = {"$defs": shape.pop("$defs")} if "$defs" in shape else {}
        properties = {_WRAPPER: deepcopy(shape)}
        shape = {"type": "object", "properties": properties, "required": [_WRAPPER], **definitions}
    try:
        return StructuredDict(shape)
    except UserError:
        return None


def as_said(result: Any) -> Iterator[str]:
    """Yield the JSON in a run's last response, as the model wrote it."""
    calls = [call.args_as_json_str() for call in result.response.tool_calls]
    for source in calls or [result.response.text or ""]:
        yield source.strip()
        if wrapped := _WRAPPED.fullmatch(source):
            yield wrapped[1].strip()


def written_in(response: Any, shape: JsonObject) -> str:
    """Return the answer in a model's response to a request for this shape. It may not fit."""
    calls = response.tool_calls
    source = (calls[0].args_as_json_str() if calls else response.text or "").strip()
    if bare := _FENCED.fullmatch(source):
        source = bare[1].strip()
    if not _is_object(shape) and (wrapped := _WRAPPED.fullmatch(source)):
        return fenced(wrapped[1].strip(), "json")
    return fenced(source, "json") if source.startswith(("{", "[")) else source


def has_functions(spec: Any) -> bool:
    """Say whether an output type calls a function of the user's."""
    if isinstance(spec, list | tuple):
        return any(map(has_functions, spec))
    inner = (getattr(spec, name, None) for name in ("output", "outputs", "output_function"))
    is_a_marker = type(spec).__module__.startswith("pydantic_ai")
    is_a_function = inspect.isroutine(spec) or isinstance(spec, partial)
    return is_a_function or (is_a_marker and any(map(has_functions, inner)))


def _is_object(shape: JsonObject) -> bool:
    return "properties" in shape


def _types_in(spec: Any) -> list[Any]:
    if isinstance(spec, list | tuple):
        return [each for part in spec for each in _types_in(part)]
    if type(spec).__name__ in ("ToolOutput", "NativeOutput", "PromptedOutput"):
        return _types_in(spec.output if hasattr(spec, "output") else spec.outputs)
    if inspect.isfunction(spec) and "return" in (hints := get_type_hints(spec)):
        return _types_in(hints["return"])
    if get_origin(spec) in (Union, UnionType):
        return _types_in(get_args(spec))
    return [] if spec is DeferredToolRequests else [spec]


def has_free_names(part: Any) -> bool:
    """Say whether a schema has a mapping, which a provider's strict mode would leave empty."""
    if isinstance(part, dict):
        is_open = part.get("additionalProperties") or "properties" not in part
        return bool(part.get("type") == "object" and is_open) or has_free_names(list(part.values()))
    return isinstance(part, list) and any(map(has_free_names, part))
