"""Copies and compares data: frames, arrays and plain values. Any other object is left shared."""

import copy
import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

from ..data import frames

_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)
_UNCHANGING = (
    *(str, bytes, Number, Decimal, type(None), date, time, timedelta),
    *(Enum, PurePath, range, frozenset),
)
_SIMPLEST = {str, int, float, bool, type(None)}


def is_table(value: Any) -> bool:
    """Say whether it is a frame or an array."""
    is_array = frames.library_of(value) == "numpy" and hasattr(value, "__setitem__")
    return is_array or frames.is_frame(value)


def is_data(value: Any) -> bool:
    """Say whether it can be changed in place, and is of a kind that is copied."""
    return type(value) in (*_MAPPINGS, list, deque, tuple, set, bytearray) or is_table(value)


def is_opaque(value: Any) -> bool:
    """Say whether it may change in a way that cannot be seen, as a model does when it is fitted."""
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return not (is_code or is_data(value) or isinstance(value, _UNCHANGING))


def copied(value: Any, made: dict[int, Any]) -> Any:
    """Return a copy. `made` has the copies so far by id, so what was one object stays one."""
    kind = type(value)
    if kind in _SIMPLEST or not is_data(value):
        return value
    if id(value) in made:
        return made[id(value)]
    if kind is tuple:
        return made.setdefault(id(value), tuple(copied(each, made) for each in value))
    own = made[id(value)] = _table_copy(value) if is_table(value) else copy.copy(value)
    if kind in _MAPPINGS:
        for key, each in value.items():
            own[key] = copied(each, made)
    elif kind in (list, deque):
        own.clear()
        own.extend(copied(each, made) for each in value)
    return own


def _table_copy(table: Any) -> Any:
    library = frames.library_of(table)
    if library == "pandas":
        # From version 3 on, pandas itself copies a column before it is written to.
        return table.copy(deep=int(sys.modules["pandas"].__version__.partition(".")[0]) < 3)
    return table.clone() if library == "polars" else copy.copy(table)


def is_same(value: Any, its_copy: Any) -> bool:
    """Say whether a value still equals its copy. In doubt, it does not."""
    try:
        return _is_same(value, its_copy, set())
    except Exception:  # such as a cell whose own comparison fails
        return False


def _is_same(first: Any, second: Any, seen: set[int]) -> bool:
    if first is second or id(first) in seen:
        return True
    if type(first) is not type(second):
        return False
    if is_table(first):
        return _is_same_table(first, second)
    if type(first) not in (*_MAPPINGS, list, deque, tuple):
        return not is_opaque(first) and bool(first == second)
    seen.add(id(first))
    if type(first) in _MAPPINGS:
        if list(first) != list(second):
            return False
        first, second = first.values(), second.values()
    pairs = zip(first, second, strict=True)
    return len(first) == len(second) and all(_is_same(*pair, seen) for pair in pairs)


def _is_same_table(first: Any, second: Any) -> bool:
    if frames.library_of(first) != "numpy":
        return bool(first.equals(second)) and _labels(first) == _labels(second)
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    equal = sys.modules["numpy"].array_equal
    return is_alike and bool(equal(first, second, equal_nan=first.dtype.kind in "fcmM"))


def _labels(frame: Any) -> list[Any]:
    """Return the names that `equals` passes over."""
    axes = getattr(frame, "axes", ())
    return [frame.name if len(frame.shape) == 1 else None, *(list(axis.names) for axis in axes)]
