"""A Pydantic AI run's output as a turn's answer, which is text so that a journal can keep it."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, reduce
from operator import or_
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic_ai import DeferredToolRequests, StructuredDict, UserError
from pydantic_core import to_json

from ...core.errors import ServiceError, UsageError
from ...core.jsons import JsonObject
from ...core.text import fenced
from ...data.schema import Schema

_WRAPPER = "response"  # a model's structured output has to be an object
_WRAPPED = re.compile(rf'\s*\{{\s*"{_WRAPPER}"\s*:(.*)\}}\s*', re.DOTALL)


class OwnOutput(Schema):
    """An agent's `output_type`. Where it has several types, an answer begins with its type."""

    def __init__(self, types: list[Any]) -> None:
        super().__init__(reduce(or_, types))
        self.may_be_text = str in types
        schemas = [Schema(each) for each in types if each is not str]
        self._by_heading = {f"{each.name}\n\n" if len(types) > 1 else "": each for each in schemas}

    def read(self, answer: str) -> Any:
        for heading, schema in self._by_heading.items():
            if answer.startswith(f"{heading}```"):
                return schema.read(answer.removeprefix(heading))
        return answer if self.may_be_text else super().read(answer)

    def answer_for(self, result: Any) -> str:
        """Return text that `read` turns into the very same output.

        A dump alone will not do: a validator may change a value each time that it is read.
        """
        output = result.output
        sources = list(_as_said(result))
        with suppress(ValueError):
            sources.insert(0, _dumped(output))
        for source in sources:
            for heading in self._by_heading:
                with suppress(Exception):
                    value = self.read(answer := heading + fenced(source, "json"))
                    if type(value) is type(output) and value == output:
                        return answer
        raise ServiceError(
            "schema_error",
            f"The agent's {type(output).__name__} is not the same once it is read back from JSON.",
            "Keep to fields that JSON holds, and validators that leave a valid value as it is.",
        )


def own_output(output_type: Any) -> OwnOutput | None:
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
    for source in _as_said(result) if shape else ():
        with suppress(ValueError):
            if json.loads(source) == output:
                return fenced(source, "json")
    try:
        return fenced(_dumped(output), "json")
    except ValueError:
        said = f"The agent's {type(output).__name__} cannot be written as JSON."
        raise ServiceError("schema_error", said, "Return a model, a list or a dict.") from None


@lru_cache(maxsize=16)
def structured(written: str) -> Any:
    """None for a schema that refers to itself, which then has to go in the prompt."""
    shape = json.loads(written)
    if not _is_object(shape):
        definitions = {"$defs": shape.pop("$defs")} if "$defs" in shape else {}
        properties = {_WRAPPER: deepcopy(shape)}
        shape = {"type": "object", "properties": properties, "required": [_WRAPPER], **definitions}
    try:
        return StructuredDict(shape)
    except UserError:
        return None


def _dumped(output: Any) -> str:
    return to_json(output, indent=2, round_trip=True).decode()


def _as_said(result: Any) -> Iterator[str]:
    calls = [call.args_as_json_str() for call in result.response.tool_calls]
    for source in calls or [result.response.text or ""]:
        yield source.strip()
        if wrapped := _WRAPPED.fullmatch(source):
            yield wrapped[1].strip()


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
