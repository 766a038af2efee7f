"""Walks from an object to all that it refers to, without running any of their code."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, ModuleType
from typing import Any

DEEPEST = 14
MOST_OBJECTS = 20_000
LARGEST_CONTAINER = 300  # a larger one is data
# These hold no client, and some hold a great deal else.
_PASSED_OVER = (
    *("asyncio", "logging", "threading", "numpy", "pandas", "polars", "pydantic_core"),
    *("IPython", "ipykernel", "niu_jupyter", "opentelemetry"),
)


def reachable_from(
    *holders: Any, enters: Callable[[Any], bool] = lambda _: True
) -> Iterator[tuple[str, str, Any]]:
    """Yield what the objects refer to, nearest first, each after its holder's name and its own.

    It looks inside only those of which `enters` is true.
    """
    seen: set[int] = set()
    queue = deque(("", "", each, 0) for each in holders)
    while queue and len(seen) < MOST_OBJECTS:
        parent, name, value, depth = queue.popleft()
        yield parent, name, value
        if type(value) is not str and id(value) not in seen and depth < DEEPEST and enters(value):
            seen.add(id(value))
            queue.extend((name, *part, depth + 1) for part in _parts(value))


def _parts(value: Any) -> list[tuple[str, Any]]:
    """Return what the object refers to, each with its name if it has one."""
    kind = type(value)
    if issubclass(kind, type | ModuleType) or str(kind.__module__).startswith(_PASSED_OVER):
        return []
    if issubclass(kind, dict | list | tuple) and len(value) > LARGEST_CONTAINER:
        return []
    if issubclass(kind, dict):
        return [(name if type(name) is str else "", each) for name, each in list(value.items())]
    if issubclass(kind, list | tuple):
        return [("", each) for each in value]
    if inspect.isfunction(value):
        return list(_used_by(value))
    if inspect.ismethod(value):
        return [("", value.__self__)]
    if kind is partial:
        return [("", value.func), ("", value.args), ("", value.keywords)]
    return list(own_attributes(value).items())


def own_attributes(value: Any) -> dict[str, Any]:
    """Return an object's own attributes, without running any of its code."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def _used_by(function: Any) -> Iterator[tuple[str, Any]]:
    """Yield the outer variables of a function, as a graph's node names its model."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # it is not set yet
            continue
    if "site-packages" not in function.__code__.co_filename:
        known = function.__globals__
        yield from ((name, known[name]) for name in _names(function.__code__) if name in known)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
