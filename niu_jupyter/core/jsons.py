"""Helpers for JSON values of any shape."""

from collections.abc import Callable
from typing import Any

JsonObject = dict[str, Any]


def mapped(value: Any, change: Callable[[Any], Any], deepest: float = float("inf")) -> Any:
    """Return a copy in which `change` has been applied to each object key and each scalar.

    Raises RecursionError if lists and objects are nested deeper than `deepest`.
    """
    if not isinstance(value, dict | list | tuple):
        return change(value)
    if deepest < 1:
        raise RecursionError
    if isinstance(value, dict):
        return {change(name): mapped(each, change, deepest - 1) for name, each in value.items()}
    return [mapped(each, change, deepest - 1) for each in value]
