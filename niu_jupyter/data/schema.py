"""The shape that an answer must have: how it is asked for, checked, and laid out in columns."""

import json
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from ..core.answers.code import json_in
from ..core.errors import Misfit, TurnError, UsageError, described
from ..core.text import fenced, one_line
from .checking import parts, validated
from .objects import in_order

ONLY_COLUMN = "value"  # for a schema that has no fields
OUR_COLUMNS = ("niu_status", "niu_error", "niu_tokens")


@dataclass(frozen=True)
class Layout:
    """The columns of a schema, each with its JSON type, or "" where it has no one simple type."""

    kinds: dict[str, str]
    has_fields: bool


class Schema:
    """The type that an answer must have, given as anything that pydantic can validate.

    It words the request for JSON, validates the answer, and turns the value into a row of a frame.
    """

    def __init__(self, wanted: Any) -> None:
        if isinstance(wanted, dict | list | str):
            raise UsageError("schema must be a type, such as a pydantic model or list[str].")
        written = wanted.__name__ if isinstance(wanted, type) else repr(wanted)
        self.name = re.sub(r"(?:[\w<>]+\.)+(?=[A-Za-z_])", "", written)
        if get_origin(wanted) in (Iterable, Iterator, Generator):
            wanted = list[(*get_args(wanted), Any)[0]]  # type: ignore[misc]
        try:
            self._adapter: TypeAdapter[Any] = (
                wanted if isinstance(wanted, TypeAdapter) else TypeAdapter(wanted)
            )
            _refuse_functions(self._adapter.core_schema)
            self.has_users_code = _has_code(self._adapter.core_schema)
            self.json_schema = self._adapter.json_schema()
            self.layout = _layout(self._adapter.json_schema(mode="serialization", by_alias=False))
        except (PydanticUserError, TypeError, AttributeError, NameError) as error:
            why = one_line(str(error).partition("\n")[0], 160)
            raise UsageError(f"schema must be a type that pydantic can describe. {why}") from None
        if taken := [name for name in OUR_COLUMNS if name in self.layout.kinds]:
            raise UsageError(f"The results have a column {taken[0]} of their own. Rename yours.")
        self._instruction = (
            "Answer with one JSON value and nothing else. It must fit this JSON Schema:\n"
            + fenced(json.dumps(self.json_schema, ensure_ascii=False), "json")
        )
        self._fields = set(_resolved(self.json_schema, self.json_schema).get("properties", ()))

    def asking(self, prompt: str) -> str:
        """Return the prompt, followed by the instruction to answer with JSON that fits."""
        return f"{prompt}\n\n{self._instruction}"

    def repairing(self, problems: str) -> str:
        """Return the prompt that asks the agent to correct an answer with these problems."""
        return (
            f"That answer does not fit the schema:\n{problems}\n\n"
            f"Correct it. Call no tool, and repeat nothing that is done.\n\n{self._instruction}"
        )

    def read(self, answer: str) -> Any:
        """Parse and validate an answer, or raise Misfit saying what is wrong.

        Any other exception comes from the user's own validator.
        """
        try:
            found = json_in(answer)
        except TurnError as error:
            raise Misfit(error.problem or str(error)) from None
        if self._is_echoed_in(found):
            raise Misfit("It repeats the schema. Give a value that fits the schema instead.")
        value = validated(self._adapter, found)
        # Where every field has a default, any object at all would pass.
        if found and isinstance(found, dict) and self._fields and not self._names_a_field(found):
            raise Misfit(f"It has none of the fields {', '.join(sorted(self._fields))}.")
        return value

    def cells(self, value: Any) -> dict[str, Any]:
        """Return a validated value as a row: one cell for each of the layout's columns."""
        try:
            plain = _as_cell(self._adapter.dump_python(value, by_alias=False, warnings=False))
        except Exception as error:
            raise TurnError(f"The schema cannot write its value. {described(error)}") from None
        return (plain or {}) if self.layout.has_fields else {ONLY_COLUMN: plain}

    def _is_echoed_in(self, found: Any) -> bool:
        """Return whether the answer repeats the schema itself, or a model within it."""
        shapes = [self.json_schema, *self.json_schema.get("$defs", {}).values()]
        titles = [
            each.get("title")
            for each in shapes
            if "properties" not in each.get("properties", ["properties"])
        ]
        objects = (each for each in parts(found) if isinstance(each, dict) and "properties" in each)
        is_whole = bool(found) and found == self.json_schema
        return is_whole or any(each.get("title", "") in titles for each in objects)

    def _names_a_field(self, found: dict[str, Any]) -> bool:
        return not found.keys().isdisjoint(self._fields | self.layout.kinds.keys())


def _refuse_functions(part: Any) -> None:
    """Reject a schema containing a function, which pydantic would call without approval."""
    if isinstance(part, dict):
        if part.get("type") == "generator":
            raise UsageError(
                "schema holds an Iterable, whose items nothing checks. Make it a list."
            )
        called = part.get("function") if part.get("type") == "call" else None
        # A named tuple is made by calling its class, which has no effect.
        if callable(called) and not (isinstance(called, type) and issubclass(called, tuple)):
            raise UsageError(
                "schema must be a type, and this is or holds a function, which the answer "
                "would call unasked. To let the agent call it, pass it in tools."
            )
        part = list(part.values())
    for each in part if isinstance(part, list | tuple) else ():
        _refuse_functions(each)


def _has_code(part: Any) -> bool:
    """Say whether validating calls anything but pydantic itself."""
    if isinstance(part, dict):
        hooks = ("function", "default_factory", "post_init", "custom_init", "missing")
        own = (each for name, each in part.items() if name != "metadata")
        return any(map(part.get, hooks)) or any(map(_has_code, own))
    return isinstance(part, list | tuple) and any(map(_has_code, part))


def _layout(shape: dict[str, Any]) -> Layout:
    if fields := _resolved(shape, shape).get("properties"):
        return Layout({name: _kind(each, shape) for name, each in fields.items()}, True)
    return Layout({ONLY_COLUMN: _kind(shape, shape)}, False)


def _kind(part: Any, whole: dict[str, Any]) -> str:
    part = _resolved(part, whole)
    kind = part.get("type")
    return kind if kind in ("integer", "number", "boolean", "string") else ""


def _resolved(part: Any, whole: dict[str, Any]) -> dict[str, Any]:
    """Return the schema behind a `$ref` or an optional type."""
    if not isinstance(part, dict):
        return {}
    options = [each for each in part.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1:
        return _resolved(options[0], whole)
    if "$ref" in part:
        return dict(whole.get("$defs", {}).get(part["$ref"].rpartition("/")[2], {}))
    return part


def _as_cell(value: Any) -> Any:
    """Convert values that neither pandas nor Polars has a column type for to their JSON form."""
    if isinstance(value, dict):
        return {_as_cell(name): _as_cell(each) for name, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(map(_as_cell, in_order(value) if isinstance(value, set | frozenset) else value))
    if isinstance(value, Enum):
        return _as_cell(value.value)
    is_native = isinstance(
        value, str | bytes | int | float | Decimal | date | time | timedelta | None
    )
    return value if is_native else to_jsonable_python(value, fallback=str)
