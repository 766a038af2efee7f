"""Makes a digest of a value's whole content, which is the same in any process.

An object of a library that is not in `_DATA_LIBRARIES`, such as a connection or a client, counts
only by its type. The world behind it is not the notebook's.
"""

import hashlib
import inspect
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from importlib.util import find_spec
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID

from . import frames
from .functions import Reach, is_a_cached_property, is_the_users

_WHOLE_IN_ITS_REPR = (
    *(str, bytes, bytearray, int, float, complex, type(None), range, slice),
    *(Decimal, Fraction, date, time, timedelta, Enum, PurePath, UUID),
)
_PLAIN = {str, int, float, bool, type(None)}
_DATA_LIBRARIES = {
    *("pandas", "polars", "numpy", "pyarrow", "scipy", "sklearn", "xarray", "PIL"),
    *("argparse", "array", "collections", "configparser", "datetime", "ipaddress", "string"),
    "zoneinfo",
}
# Attributes that change as an object is used, or from one process to the next.
_NOT_CONTENT = {
    *("_cache", "_has_canonical_format", "_has_sorted_indices"),
    *("_random_state", "_stop_words_id", "uuid"),
}
DEEPEST = 100
ROWS_AT_ONCE = 500_000  # of a frame, so that its hashes take little memory


def digest(value: Any) -> str:
    """Return the value's digest."""
    found = hashlib.sha256()
    for part in _parts(value, ()):
        found.update(part.encode(errors="replace") if isinstance(part, str) else part)
        found.update(b"\0")
    return found.hexdigest()[:16]


def is_a_record_type(kind: type) -> bool:
    """Say whether it is a dataclass, a pydantic model or `SimpleNamespace`."""
    has_fields = hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__pydantic_fields__")
    return has_fields or kind is SimpleNamespace


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the attributes of a record, or of an object of the user's own class."""
    kind = type(value)
    if inspect.isclass(value) or not (is_a_record_type(kind) or is_the_users(kind)):
        return None
    slots = (name for each in kind.__mro__ for name in vars(each).get("__slots__", ()))
    own = {n: getattr(value, n) for n in slots if n[:2] != "__" and hasattr(value, n)}
    found = {**getattr(value, "__dict__", {}), **own, **(getattr(value, "model_extra", None) or {})}
    return {name: each for name, each in found.items() if not _is_set_by_first_use(kind, name)}


def _is_set_by_first_use(kind: type, name: str) -> bool:
    """Say whether it is a cached property, or the name that an agent takes from its variable."""
    is_an_agents_name = name == "_name" and kind.__module__.startswith("pydantic_ai")
    return is_an_agents_name or is_a_cached_property(kind, name)


def _parts(value: Any, holders: tuple[int, ...]) -> Iterator[Any]:
    yield type(value).__name__
    library = frames.library_of(value)
    if id(value) in holders or len(holders) > DEEPEST:
        return
    inner = (*holders, id(value))
    if isinstance(value, _WHOLE_IN_ITS_REPR):
        yield hex(value) if type(value) is int else repr(value)
    elif isinstance(value, re.Pattern):
        yield repr([value.pattern, value.flags])
    elif inspect.isroutine(value) or inspect.isclass(value):
        yield repr([getattr(value, "__qualname__", ""), *Reach().add(value).sources])
    elif frames.is_frame(value) and not frames.is_lazy(value):
        yield from (_of_pandas if library == "pandas" else _of_polars)(value, inner)
    elif library == "numpy" and hasattr(value, "dtype") and hasattr(value, "shape"):
        yield f"{value.dtype} {value.shape}"
        is_plain = not (value.dtype.hasobject or hasattr(value, "mask"))
        flat = sys.modules["numpy"].ascontiguousarray(value).reshape(-1) if is_plain else None
        yield from [flat.view("uint8").data] if flat is not None else _parts(value.tolist(), inner)
    elif isinstance(value, dict | MappingProxyType) or (
        isinstance(value, Mapping) and is_the_users(type(value))
    ):
        yield from _parts([list(value), list(value.values())], inner)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(digest, value))
    elif isinstance(value, list | tuple | deque):
        yield str(len(value))
        if set(map(type, value)) <= _PLAIN:
            yield repr(list(value))
        else:
            yield from (part for each in value for part in _parts(each, inner))
    elif type(value).__name__ == "InMemoryVectorStore":  # LangChain's, whose ids are random
        yield from _parts([[e["text"], e["metadata"]] for e in value.store.values()], inner)
    elif _is_a_turn(value):
        yield repr([value.prompt, value.status, value.text])
    elif (fields := fields_of(value)) is not None:
        yield from _parts(fields, inner)
    elif library == "pandas" and hasattr(value, "tolist"):  # a column's array
        yield from _parts([value.dtype, value.tolist()], inner)
    elif type(value).__module__.partition(".")[0] in _DATA_LIBRARIES:
        yield from _parts(_as_pickled(value), inner)


def _is_a_turn(value: Any) -> bool:
    return type(value).__module__.startswith("niu_jupyter.api") and hasattr(type(value), "text")


def _as_pickled(value: Any) -> Any:
    """Return the parts that pickle would store. Its bytes differ between equal objects."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # it is a handle, such as a reader on an open file
        return None
    if isinstance(reduced, str):
        return reduced
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        state = {name: each for name, each in state.items() if name not in _NOT_CONTENT}
    return [arguments, state, list(items or ()), list(pairs or ())]


def _of_pandas(value: Any, holders: tuple[int, ...]) -> Iterator[Any]:
    pandas = sys.modules["pandas"]
    frame = value if hasattr(value, "columns") else value.to_frame()
    yield repr([list(frame.columns), list(frame.columns.names), list(frame.index.names)])
    yield getattr(frame.index, "freqstr", None) or ""
    levels = (frame.index.get_level_values(at).to_series() for at in range(frame.index.nlevels))
    for column in (*levels, *(each for _, each in frame.items())):
        yield str(column.dtype)
        if column.dtype.name == "category":
            yield from _parts([column.dtype.ordered, column.dtype.categories], holders)
        for start in range(0, len(column), ROWS_AT_ONCE):
            rows = column.iloc[start : start + ROWS_AT_ONCE]
            if rows.dtype.kind == "O":  # pandas would hash 1 and "1" alike, and fail on a list
                yield from _parts(rows.tolist(), holders)
            else:
                yield pandas.util.hash_pandas_object(rows, index=False).to_numpy().data


def _of_polars(value: Any, holders: tuple[int, ...]) -> Iterator[Any]:
    frame = value if hasattr(value, "columns") else value.to_frame()
    yield repr(frame.schema)
    for column in frame.iter_columns():
        for start in range(0, len(column), ROWS_AT_ONCE):
            rows = column.slice(start, ROWS_AT_ONCE)
            if rows.dtype.is_numeric() and not rows.dtype.is_decimal() and find_spec("numpy"):
                yield from _parts(
                    [rows.fill_null(0).to_numpy(), rows.is_null().to_numpy()], holders
                )
            else:
                yield from _parts(rows.to_list(), holders)
