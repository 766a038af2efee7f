"""Fills one template from each row of a frame, or of a list of dicts."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals as nw

from ..core.digests import digest_of
from ..core.errors import UsageError
from ..core.text import counted, one_line
from . import frames
from .expressions import PLACEHOLDER, expand
from .values import ValueWriter

WHOLE_ROW = "row"


class Filled(NamedTuple):
    """The prompt made from one row, with the row's label and which values were shortened."""

    label: str
    prompt: str
    row: tuple[str, ...]  # digests of the whole row and of the values used, each enough to know it
    shortened: dict[str, str]


def fill(template: str, rows: object, budget: int) -> list[Filled]:
    """Return one prompt for each row. Raise UsageError if any row cannot give one."""
    if not PLACEHOLDER.search(template):
        raise UsageError(
            "The prompt names no column, so every row would ask the same. "
            "Name one in double braces, such as {{ text }}. An f-string halves them."
        )
    index = getattr(rows, "index", None) if frames.is_frame(rows) else None
    records = [_Row(record) for record in _records(rows)]
    names = range(len(records)) if index is None else index
    return [
        _filled(template, row, f"row {one_line(str(name), 40)}", budget)
        for name, row in zip(names, records, strict=True)
    ]


class _Cells(dict[str, Any]):
    """A row's values by column. A lookup ignores odd spaces and invisible characters in names."""

    def __missing__(self, name: str) -> Any:
        same = [column for column in self if _as_it_reads(column) == _as_it_reads(str(name))]
        if len(same) > 1:
            raise UsageError("Two columns' names differ only in their spaces. Rename one.")
        if not same:
            raise KeyError(name)
        return self[same[0]]


class _Row(Mapping[str, Any]):
    """A template's variables: each column, plus `row`. A missing value raises UsageError."""

    def __init__(self, record: Mapping[Any, Any]) -> None:
        self.cells = _Cells({str(name).strip(): value for name, value in record.items()})
        if len(self.cells) < len(record):
            raise UsageError("Two columns have the same name as text. Rename one.")

    def __getitem__(self, name: str) -> Any:
        if name == WHOLE_ROW and name not in self.cells:
            return _Cells({n: None if _is_missing(v) else v for n, v in self.cells.items()})
        return _present(self.cells[name])

    def __contains__(self, name: object) -> bool:
        if name in self.cells or name == WHOLE_ROW:
            return True
        return _as_it_reads(str(name)) in map(_as_it_reads, self.cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)


def _filled(template: str, row: _Row, label: str, budget: int) -> Filled:
    writer = ValueWriter(budget)

    used = []

    def write(name: str, value: Any) -> str:
        is_whole = isinstance(value, _Cells)
        used.append(writer.record(name, value) if is_whole else writer.write(name, _present(value)))
        return used[-1]

    try:
        prompt = expand(template, row, write, advice="")
    except UsageError as error:
        columns = (
            f"{counted(len(row), 'column')}: {one_line(', '.join(map(_as_it_reads, row)), 200)}"
        )
        raise UsageError(f"{error}This is {label}, with {columns}.") from None
    if not prompt.strip():
        raise UsageError(f"Nothing was sent, because {label} gives an empty prompt. Drop it.")
    known_by = digest_of(repr(row.cells)), digest_of(repr(sorted(set(used))))
    return Filled(label, prompt, known_by, writer.shortened)


@lru_cache(maxsize=4096)
def _as_it_reads(header: str) -> str:
    """Return a header without invisible characters, and with whitespace as single spaces."""
    shown = "".join(each for each in header if unicodedata.category(each) != "Cf")
    return " ".join(unicodedata.normalize("NFC", shown).split())


def _present(value: Any) -> Any:
    if _is_missing(value):
        raise UsageError("Its value is missing. Fill in such values, or drop their rows.")
    return value


def _is_missing(value: Any) -> bool:
    if type(value).__name__ in ("NoneType", "NAType", "NaTType"):
        return True
    return type(value).__name__.startswith("float") and math.isnan(value)


def _records(rows: Any) -> Iterable[Mapping[Any, Any]]:
    if frames.is_lazy(rows):
        raise UsageError("rows is a lazy frame. Pass its collect().")
    if frames.is_frame(rows):
        return _of_frame(rows if hasattr(rows, "columns") else rows.to_frame())
    is_listed = isinstance(rows, Iterable) and not hasattr(rows, "columns")
    records: list[Any] = list(rows) if is_listed and not isinstance(rows, str | Mapping) else [None]
    if not all(isinstance(record, Mapping) for record in records):
        raise UsageError("rows must be a pandas or Polars frame, or a list with a dict for each.")
    return records


def _of_frame(native: Any) -> Iterator[Mapping[Any, Any]]:
    try:
        frame = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError:
        raise UsageError("Two columns have the same name. Rename one.") from None
    # As a Python float, a float32 of 0.1 gains digits.
    short = [frame.get_column(name) for name, kind in frame.schema.items() if kind == nw.Float32]
    exact = {column.name: column.cast(nw.String).to_list() for column in short}
    for position, cells in enumerate(frame.iter_rows()):
        record = dict(zip(frame.columns, cells, strict=True))
        for name, texts in exact.items():
            record[name] = None if _is_missing(record[name]) else float(texts[position])
        yield record
