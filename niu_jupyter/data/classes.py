"""Writes out a class that a cell defines, for which Python keeps no source.

It is read from the class itself, since a cell's text may be that of another definition.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from textwrap import dedent, indent
from typing import Any


def as_code(kind: type) -> str:
    """Return the class's bases, docstring, fields, values and methods, laid out as Python."""
    bases = ", ".join(base.__name__ for base in kind.__bases__ if base is not object)
    header = f"class {kind.__name__}({bases}):" if bases else f"class {kind.__name__}:"
    docstring = [f'"""{kind.__doc__}"""'] if vars(kind).get("__doc__") else []
    body = "\n".join([*docstring, *_fields(kind), *_methods(kind)]) or "pass"
    return f"{header}\n{indent(body, '    ')}"


def _fields(kind: type) -> Iterator[str]:
    if issubclass(kind, Enum):
        yield from (f"{name} = {each.value!r}" for name, each in kind.__members__.items())
        return
    annotations = inspect.get_annotations(kind)
    values = {name: value for name, value in vars(kind).items() if _is_a_value(name, value)}
    values |= getattr(kind, "_field_defaults", {})  # a named tuple's
    values |= getattr(kind, "__pydantic_fields__", {})
    for name in {**annotations, **values}:
        typed = f": {inspect.formatannotation(annotations[name])}" if name in annotations else ""
        yield name + typed + (f" = {values[name]!r}" if name in values else "")


def _is_a_value(name: str, value: Any) -> bool:
    return not (name.startswith("_") or hasattr(type(value), "__get__") or name == "model_config")


def _methods(kind: type) -> Iterator[str]:
    for member in vars(kind).values():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        function = getattr(function, "__func__", function)
        if inspect.isfunction(function) and function.__module__ == kind.__module__:
            with suppress(OSError):  # a dataclass makes methods that have no source
                yield f"\n{dedent(inspect.getsource(function)).rstrip()}"
