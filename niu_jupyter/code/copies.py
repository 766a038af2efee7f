"""Copies and compares data: frames, arrays, records and plain values. Other objects are shared."""

import copy
import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from ..data import frames
from ..data.digests import digest, fields_of, is_a_record_type
from ..data.functions import is_the_users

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
    is_a_container = type(value) in (*_MAPPINGS, list, deque, tuple, set, bytearray)
    return is_a_container or is_table(value) or _is_a_record(value)


def _is_a_record(value: Any) -> bool:
    """Say whether it is a namespace, or of the user's own dataclass, model or named tuple."""
    kind = type(value)
    has_fields = is_a_record_type(kind) or hasattr(kind, "_asdict")
    return kind is SimpleNamespace or (has_fields and is_the_users(kind))


def _fields_of(record: Any) -> dict[str, Any]:
    return record._asdict() if hasattr(type(record), "_asdict") else fields_of(record) or {}


def is_opaque(value: Any) -> bool:
    """Say whether it may change in a way that cannot be seen, as a model does when it is fitted."""
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return not (is_code or is_data(value) or isinstance(value, _UNCHANGING))


def libraries_of_opaque(value: Any, seen: set[int]) -> set[str]:
    """Return the library of each opaque object that the value is or holds, outside a frame."""
    if is_opaque(value):
        return {type(value).__module__.partition(".")[0]}
    if id(value) in seen or not is_data(value) or frames.is_frame(value):
        return set()
    seen.add(id(value))
    if is_table(value):
        value = value.flat if value.dtype == object else ()
    elif _is_a_record(value):
        value = _fields_of(value)
    held = value.values() if type(value) in _MAPPINGS else value
    return set().union(*(libraries_of_opaque(e, seen) for e in held if type(e) not in _SIMPLEST))


def copied(value: Any, made: dict[int, Any]) -> Any:
    """Return a copy. `made` has the copies so far by id, so what was one object stays one."""
    kind = type(value)
    if kind in _SIMPLEST or not is_data(value):
        return value
    if id(value) in made:
        return made[id(value)]
    if isinstance(value, tuple):
        items = [copied(each, made) for each in value]
        return made.setdefault(id(value), tuple.__new__(kind, items))
    own = made[id(value)] = _table_copy(value, made) if is_table(value) else copy.copy(value)
    if kind in _MAPPINGS:
        for key, each in value.items():
            own[key] = copied(each, made)
    elif kind in (list, deque):
        own.clear()
        own.extend(copied(each, made) for each in value)
    elif _is_a_record(value):
        # Its `__dict__` also has what a cached property holds.
        for name, each in (getattr(value, "__dict__", {}) | _fields_of(value)).items():
            if is_data(each):
                object.__setattr__(own, name, copied(each, made))  # it may be frozen
    return own


def _table_copy(table: Any, made: dict[int, Any]) -> Any:
    library = frames.library_of(table)
    if library == "polars":
        return table.clone()
    if library == "numpy":
        return _with_copied_cells(table, made) if _holds_data(table) else copy.copy(table)
    pandas = sys.modules["pandas"]
    # Not a shallow copy: pandas' copy-on-write does not see a write to a column's `array`.
    own = table.copy()
    if isinstance(own, pandas.DataFrame):
        for at, kind in enumerate(own.dtypes):
            if kind == "object" and _holds_data(cells := own.iloc[:, at].to_numpy()):
                own.isetitem(at, pandas.Series(_with_copied_cells(cells, made), own.index, object))
    elif isinstance(own, pandas.Series) and own.dtype == object and _holds_data(own.to_numpy()):
        own = pandas.Series(_with_copied_cells(own.to_numpy(), made), own.index, object, own.name)
    return own


def _holds_data(cells: Any) -> bool:
    """Say whether an array has a cell that can be changed in place, such as a list."""
    if cells.dtype != object:
        return False
    return any(map(is_data, {type(each): each for each in cells.flat}.values()))


def _with_copied_cells(cells: Any, made: dict[int, Any]) -> Any:
    own = cells.copy()
    for at in sys.modules["numpy"].ndindex(own.shape):
        own[at] = copied(own[at], made)
    return own


def is_same(value: Any, its_copy: Any) -> bool:
    """Say whether a value still equals its copy."""
    try:
        return _is_same(value, its_copy, set())
    except Exception:  # such as a cell whose own comparison fails
        return digest(value) == digest(its_copy)


def _is_same(first: Any, second: Any, seen: set[int]) -> bool:
    if first is second or id(first) in seen:
        return True
    if type(first) is not type(second):
        return False
    if is_table(first):
        return _is_same_table(first, second)
    is_a_record = _is_a_record(first)
    if not is_a_record and type(first) not in (*_MAPPINGS, list, deque, tuple):
        return not is_opaque(first) and bool(first == second)
    seen.add(id(first))
    if is_a_record:
        first, second = _fields_of(first), _fields_of(second)
    if type(first) in _MAPPINGS:
        if list(first) != list(second):
            return False
        first, second = first.values(), second.values()
    pairs = zip(first, second, strict=True)
    return len(first) == len(second) and all(_is_same(*pair, seen) for pair in pairs)


def _is_same_table(first: Any, second: Any) -> bool:
    if _is_nested(first):  # the libraries' own comparisons fail on it, or go wrong
        return digest(first) == digest(second)
    if frames.library_of(first) != "numpy":
        return bool(first.equals(second)) and digest(_no_rows(first)) == digest(_no_rows(second))
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    if is_alike and first.dtype == object:
        return is_same(first.tolist(), second.tolist())
    equal = sys.modules["numpy"].array_equal
    return is_alike and bool(equal(first, second, equal_nan=first.dtype.kind in "fcmM"))


def _is_nested(table: Any) -> bool:
    """Say whether its cells are records, or may hold lists, dicts or arrays."""
    library = frames.library_of(table)
    if library == "numpy":
        return bool(table.dtype.names)
    is_a_frame = hasattr(table, "columns")
    if library == "polars":
        return "Object" in map(str, table.dtypes if is_a_frame else [table.dtype])
    columns = (each for _, each in table.items()) if is_a_frame else [table]
    return any(each.dtype == object and _holds_data(each.to_numpy()) for each in columns)


def _no_rows(frame: Any) -> Any:
    """Return its names, time zones and categories alone, which `equals` passes over."""
    return getattr(frame, "iloc", frame)[:0]
