"""Makes a frame from columns of Python values, with no value changed on the way."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from importlib import import_module
from typing import Any

from ..core.errors import UsageError

TypedColumn = tuple[str, list[Any]]  # its JSON type, if it has one, and its values

_PYTHON = {"integer": int, "number": float, "boolean": bool, "string": str}
_PANDAS = {"integer": "Int64", "number": "Float64", "boolean": "boolean", "string": "string"}
_LARGEST = 2**63


def frame(columns: dict[str, TypedColumn], name: str, index: Any) -> Any:
    """Build a frame with the library called `name`. Only pandas uses `index`."""
    if name not in ("pandas", "polars"):
        raise UsageError('library must be "pandas" or "polars".')
    try:
        library = import_module(name)
    except ImportError:
        raise UsageError(f"This frame needs {name}. Run: %pip install {name}") from None
    if name == "polars":
        return library.DataFrame(
            [_polars(library, title, *each) for title, each in columns.items()]
        )
    # Not through narwhals: it gives pandas NumPy integers, which cannot hold missing values.
    made = library.DataFrame(
        {title: _pandas(library, kind, values) for title, (kind, values) in columns.items()}
    )
    return made if index is None else made.set_axis(index)


def _pandas(pandas: Any, kind: str, values: list[Any]) -> Any:
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    zones = {each.utcoffset() is None for each in present if isinstance(each, datetime)}
    dtype: Any = _PANDAS[kind] if _holds(kind, values) else object
    if types == {timedelta}:
        dtype = "timedelta64[us]"
    elif types == {date} or (types == {datetime} and len(zones) == 1):
        dtype = "datetime64[us, UTC]" if zones == {False} else "datetime64[us]"
    return pandas.Series(values, dtype=dtype)


def _polars(polars: Any, name: str, kind: str, values: list[Any]) -> Any:
    if _holds(kind, values):
        return polars.Series(name, values, dtype=_PYTHON[kind])
    with suppress(Exception):  # what Polars raises depends on the value
        # Polars infers the type from the first values and may drop data from later ones.
        if (inferred := polars.Series(name, values)).to_list() == values:
            return inferred
    return polars.Series(name, values, dtype=polars.Object)


def _holds(kind: str, values: list[Any]) -> bool:
    """Return whether a column of this JSON type can hold the values unchanged.

    It may not: a JSON string can be a date in Python, and an integer can exceed 64 bits.
    """
    present = [value for value in values if value is not None]
    if kind == "number":
        return all(
            type(each) is float or (type(each) is int and abs(each) < 2**53) for each in present
        )
    if kind not in _PYTHON or any(type(each) is not _PYTHON[kind] for each in present):
        return False
    return kind != "integer" or all(-_LARGEST <= each < _LARGEST for each in present)
