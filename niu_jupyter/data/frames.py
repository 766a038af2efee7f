"""Writes a pandas or Polars frame as its shape, its types and CSV. Neither library is imported."""

import csv
import io
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..core.text import counted, fenced

FEWEST_ROWS = 5  # columns are dropped to make room for these
SHORTEST_CUT_CELL = 200  # rows are dropped before a cell is cut to less

# Takes a value and a maximum length. Returns its text, and a note on what was left out.
CellWriter = Callable[[Any, int], tuple[str, str]]


class _Table(NamedTuple):
    types: str
    csv: str
    notes: list[str]
    fits: bool


def library_of(value: object) -> str:
    """Return "pandas", "polars" or "numpy" if the value's class derives from one, or else ""."""
    roots = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((root for root in roots if root in ("pandas", "polars", "numpy")), "")


def is_frame(value: object) -> bool:
    """Return whether the value is a pandas or Polars DataFrame, Series or Index."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    return library_of(value) in ("pandas", "polars") and bool(
        kinds & {"DataFrame", "Series", "Index"}
    )


def is_lazy(value: object) -> bool:
    """Return whether the value is a Polars LazyFrame."""
    return library_of(value) == "polars" and type(value).__name__ == "LazyFrame"


def describe(frame: Any, budget: int, write_cell: CellWriter) -> tuple[str, str]:
    """Return the frame as text, and a note on which part is shown ("" if all of it is)."""
    height, width = (*frame.shape, 1)[:2]

    def table(rows: int, columns: int, longest: int) -> _Table:
        positions = [row * (height - 1) // max(1, rows - 1) for row in range(rows)]
        read = _from_pandas if library_of(frame) == "pandas" else _from_polars
        return _table(read(frame, positions, columns), budget, write_cell, longest)

    rows = height
    columns = width
    if (
        max(height, width, height * width) > budget
        or not (shown := table(rows, width, budget)).fits
    ):
        few = min(height, FEWEST_ROWS)
        short = min(SHORTEST_CUT_CELL, budget // 4)
        columns = most(1, width, lambda count: table(few, count, short).fits)
        rows = most(1, height, lambda count: table(count, columns, short).fits)
        shown = table(rows, columns, short)
        if shown.notes:
            longest = most(short, budget, lambda count: table(rows, columns, count).fits)
            shown = table(rows, columns, longest)
    kept = []
    if rows < height:
        kept.append(f"a sample of {counted(rows, 'row')}, evenly spaced")
    if columns < width:
        kept.append(f"the first {counted(columns, 'column')}")
    said = "; ".join(kept + shown.notes)
    about = f"a {library_of(frame)} {type(frame).__name__}"
    about += f" of {counted(height, 'row')} and {counted(width, 'column')}."
    if any(axis := getattr(getattr(frame, "columns", None), "names", ())):
        about += f" Its columns are the values of: {', '.join(map(str, filter(None, axis)))}."
    if said:
        about += f" Shown: {said}."
    return f"{about} Types: {shown.types}\n{fenced(shown.csv, 'csv')}", said


def most(low: int, high: int, fits: Callable[[int], bool]) -> int:
    """Return the largest count that fits, to within 1%, never trying more than twice that."""
    while low < high and fits(min(low * 2, high)):
        low *= 2
    if low >= high:
        return high
    high = min(low * 2, high)
    while high - low > max(1, low // 100):
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _table(part: "_Part", budget: int, write_cell: CellWriter, longest: int) -> _Table:
    """Write the rows as CSV, stopping after the first one that exceeds the budget."""
    columns, rows = part
    names = [write_cell(name, longest) for name, _ in columns]
    types = ", ".join(f"{name} {kind}" for (name, _), (_, kind) in zip(names, columns, strict=True))
    notes = {note for _, note in names}
    out = io.StringIO()
    room = budget - len(types)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(name for name, _ in names)
    for row in rows:
        cells = [write_cell("" if cell is None else cell, longest) for cell in row]
        notes.update(note for _, note in cells)
        writer.writerow(text for text, _ in cells)
        if out.tell() > room:
            break
    return _Table(types, out.getvalue(), sorted(notes - {""}), out.tell() <= room)


_Part = tuple[list[tuple[Any, Any]], list[Any]]  # the columns with their types, and the rows


def _from_pandas(frame: Any, positions: list[int], columns: int) -> _Part:
    if not hasattr(frame, "iloc"):
        part = frame[positions].to_frame(index=False)
    else:
        part = (
            frame.iloc[positions].to_frame()
            if frame.ndim == 1
            else frame.iloc[:, :columns].iloc[positions]
        )
        if frame.index.name or not _only_counts(frame.index):
            part = part.reset_index(allow_duplicates=True)
    cells = part.astype(object).to_numpy(copy=True)
    for column, kind in enumerate(part.dtypes):
        if str(kind).lower() in ("float16", "float32"):  # as a Python float, 0.1 gains digits
            cells[:, column] = list(map(str, part.iloc[:, column].array))
    cells[part.isna().to_numpy(dtype=bool)] = None
    names = (" ".join(map(str, n)).strip() if isinstance(n, tuple) else n for n in part.columns)
    return list(zip(names, part.dtypes, strict=True)), cells.tolist()


def _only_counts(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _from_polars(frame: Any, positions: list[int], columns: int) -> _Part:
    whole = frame if hasattr(frame, "columns") else frame.to_frame()
    part = whole[:, :columns]
    # One slice for each row, since gathering would first join all of a frame's chunks.
    rows = sys.modules["polars"].concat([part.clear(), *(part.slice(at, 1) for at in positions)])
    exact = (_exact(column).to_list() for column in rows)
    return list(part.schema.items()), list(zip(*exact, strict=True))


def _exact(column: Any) -> Any:
    """Cast the column to text if converting to Python would add digits or drop nanoseconds."""
    if str(column.dtype) == "Float32":
        return column.cast(str)
    if getattr(column.dtype, "time_unit", None) == "ns":
        return column.dt.to_string("iso")
    return column


def queried_in(text: str, names: Mapping[str, Any]) -> set[str]:
    """Return the variables that a query could read: the frames that it names, and any @name."""
    words = set(re.findall(r"\w+", text)) & names.keys()
    return {name for name in words if is_frame(names[name]) or f"@{name}" in text}
