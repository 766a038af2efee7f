"""Writes a pandas or Polars frame as its shape, its types and CSV. Neither library is imported."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ..core.text import counted, fenced

SAMPLE_ROWS = 40
CHARACTERS_A_COLUMN = 100  # of the budget, which sets how many columns can be shown
LONGEST_SAMPLED_CELL = 200


def library_of(value: object) -> str:
    roots = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((root for root in roots if root in ("pandas", "polars", "numpy")), "")


def is_frame(value: object) -> bool:
    kinds = {kind.__name__ for kind in type(value).__mro__}
    return library_of(value) in ("pandas", "polars") and bool(
        kinds & {"DataFrame", "Series", "Index"}
    )


def is_lazy(value: object) -> bool:
    return library_of(value) == "polars" and type(value).__name__ == "LazyFrame"


def describe(frame: Any, budget: int) -> tuple[str, str]:
    """The text, and what of the frame it holds if that is not all."""
    height, width = (*frame.shape, 1)[:2]
    about = f"a {library_of(frame)} {type(frame).__name__}"
    about += f" of {counted(height, 'row')} and {counted(width, 'column')}."
    if height * width <= budget // 2:
        types, table, clipped = _table(frame, range(height), width, budget)
        if not clipped and len(types) + len(table) <= budget:
            return f"{about} Types: {types}\n{fenced(table, 'csv')}", ""
    rows, columns = min(height, SAMPLE_ROWS), min(width, max(1, budget // CHARACTERS_A_COLUMN))
    while True:
        positions = [row * (height - 1) // max(1, rows - 1) for row in range(rows)]
        types, table, clipped = _table(frame, positions, columns, min(budget, LONGEST_SAMPLED_CELL))
        if len(types) + len(table) <= budget or max(rows, columns) <= 1:
            break
        rows, columns = (rows // 2, columns) if rows > 3 or columns == 1 else (rows, columns // 2)
    kept = [f"a sample of {counted(rows, 'row')}, evenly spaced"] * (rows < height)
    kept += [f"the first {counted(columns, 'column')}"] * (columns < width)
    kept += ["long cells cut at …"] * clipped
    said = "; ".join(kept)
    return f"{about} Shown: {said or 'all'}. Types: {types}\n{fenced(table, 'csv')}", said


def _table(
    frame: Any, positions: Sequence[int], columns: int, longest: int
) -> tuple[str, str, bool]:
    """The types and the CSV of some rows, and whether a cell was cut."""
    read = _from_pandas if library_of(frame) == "pandas" else _from_polars
    types, rows = read(frame, list(positions), columns)
    out, clipped = io.StringIO(), False
    writer = csv.writer(out, lineterminator="\n")
    for row in [[name for name, _ in types], *rows]:
        cells = ["" if cell is None else str(cell) for cell in row]
        clipped |= any(len(cell) > longest for cell in cells)
        writer.writerow(cell[:longest] + "…" * (len(cell) > longest) for cell in cells)
    return ", ".join(f"{name} {kind}" for name, kind in types), out.getvalue(), clipped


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
    cells = part.astype(object).where(part.notna(), None)
    names = (" ".join(map(str, n)).strip() if isinstance(n, tuple) else n for n in part.columns)
    return list(zip(names, part.dtypes, strict=True)), cells.to_numpy().tolist()


def _only_counts(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _from_polars(frame: Any, positions: list[int], columns: int) -> _Part:
    whole = frame if hasattr(frame, "columns") else frame.to_frame()
    part = whole[:, :columns]
    # One slice for each row, since gathering would first join all of a frame's chunks.
    return list(part.schema.items()), [part.row(position) for position in positions]
