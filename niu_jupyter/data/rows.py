"""Fills one template from each row of a frame, or of a list of dicts."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals as nw

from ..core.digests import digest_of, digest_of_meaning
from ..core.errors import UsageError
from ..core.text import counted, one_line
from . import frames
from .expressions import PLACEHOLDER, expand
from .values import ValueWriter

WHOLE_ROW = "row"
_DRAWS_ITSELF = ("_repr_png_", "_repr_jpeg_", "savefig")
_NO_COLUMN = (
    "The prompt names no column, so every row would ask the same. "
    "Name one in double braces, such as {{ text }}. An f-string halves them."
)


class Source(NamedTuple):
    """What a prompt was made from. A journal knows its row again by digests of it."""

    cells: Mapping[str, Any]  # the whole row
    used: dict[str, Any]  # each value in the prompt, and each file, by its name in the template

    def digests(self) -> tuple[tuple[str, ...], dict[str, str]]:
        """Return a digest of the row and one of its used values, and then one for each of those.

        An unused cell gets none of its own, since its value could be guessed from it.
        """
        values = {digest_of(name): _meaning(each) for name, each in self.used.items()}
        whole = digest_of(repr(sorted((name, _meaning(each)) for name, each in self.cells.items())))
        return (whole, digest_of("".join(values.values()))), values


def _meaning(value: Any) -> str:
    return digest_of_meaning("" if _is_missing(value) else str(value))


class Filled(NamedTuple):
    """The prompt made from one row, with the row's name and which values were shortened."""

    name: str
    prompt: str
    source: Source
    shortened: dict[str, str]
    files: list[tuple[str, Any]]  # each a name, and a path or a picture


class Template:
    """A prompt, and the names of files, whose {{ }} are filled in from a row.

    A name that is no column is one of `variables`.
    """

    def __init__(
        self, prompt: str, files: list[str], budget: int, variables: Mapping[str, Any]
    ) -> None:
        if not (files or PLACEHOLDER.search(prompt)):
            raise UsageError(_NO_COLUMN)
        self._prompt = prompt
        self._files = files
        self._budget = budget
        self._variables = variables

    def filled_from(self, rows: object) -> Iterator[Filled]:
        """Yield one prompt for each row. Raise UsageError if a row cannot give one."""
        index = getattr(rows, "index", None) if frames.is_frame(rows) else None
        records = list(_records(rows))
        # A column that one row lacks, or that is typed in another case, is never a variable.
        columns = {_as_it_reads(str(name)).lower() for name in set().union(*records)}
        shared = {n: v for n, v in self._variables.items() if n.lower() not in columns}
        for name, record in zip(
            range(len(records)) if index is None else index, records, strict=True
        ):
            yield self._filled(_Row(record, shared), f"row {one_line(str(name), 40)}")

    def _filled(self, row: "_Row", label: str) -> Filled:
        writer = ValueWriter(self._budget)
        used: dict[str, Any] = {}
        files: list[tuple[str, Any]] = []

        def write(name: str, value: Any) -> str:
            if _is_a_picture(value):
                files.append((name, value))
                return f"`{name}` (attached picture)"
            if isinstance(value, _Cells):
                used.update(value)
                return writer.record(name, value)
            used[name] = written = writer.write(name, _present(value))
            return written

        try:
            prompt = expand(self._prompt, row, write, advice="")
            files += [_file_of(each, row) for each in self._files]
        except UsageError as error:
            names = one_line(", ".join(map(_as_it_reads, row)), 200)
            raise UsageError(
                f"{error}This is {label}, with {counted(len(row), 'column')}: {names}."
            ) from None
        if not row.is_used and row.has_used_a_variable:
            raise UsageError(_NO_COLUMN)
        if not prompt.strip():
            raise UsageError(f"Nothing was sent, because {label} gives an empty prompt. Drop it.")
        used |= {f"file {at}": value for at, (_, value) in enumerate(files)}
        source = Source(row.cells, used)
        return Filled(label, prompt, source, writer.shortened, files)


def _file_of(template: str, row: "_Row") -> tuple[str, Any]:
    """Return the path that the template gives for this row, or the picture that it names."""
    pictures = []

    def write(name: str, value: Any) -> str:
        if _is_a_picture(value):
            pictures.append((name, value))
        return str(_present(value))

    path = expand(template, row, write, advice="")
    return pictures[0] if pictures else (path, path)


def _is_a_picture(value: Any) -> bool:
    """Say whether it is a picture, without drawing it."""
    if isinstance(value, bytes):
        import filetype

        return bool(value and filetype.image_match(value))
    return not isinstance(value, str) and any(hasattr(type(value), each) for each in _DRAWS_ITSELF)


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
    """A template's names: each column, `row`, and shared variables. A missing value is refused."""

    def __init__(self, record: Mapping[Any, Any], shared: Mapping[str, Any]) -> None:
        self.is_used = False
        self.has_used_a_variable = False
        self._shared = shared
        self.cells = _Cells({str(name).strip(): value for name, value in record.items()})
        if len(self.cells) < len(record):
            raise UsageError("Two columns have the same name as text. Rename one.")

    def __getitem__(self, name: str) -> Any:
        if name in self._shared and name != WHOLE_ROW:
            self.has_used_a_variable = True
            return self._shared[name]
        self.is_used = True
        if name == WHOLE_ROW and name not in self.cells:
            return _Cells({n: None if _is_missing(v) else v for n, v in self.cells.items()})
        return _present(self.cells[name])

    def __contains__(self, name: object) -> bool:
        if name in self.cells or name == WHOLE_ROW or name in self._shared:
            return True
        return _as_it_reads(str(name)) in map(_as_it_reads, self.cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)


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
        record = dict(zip(frame.columns, map(_with_python_int, cells), strict=True))
        for name, texts in exact.items():
            record[name] = None if _is_missing(record[name]) else float(texts[position])
        yield record


def _with_python_int(cell: Any) -> Any:
    """Return a NumPy integer as Python's, since arithmetic in a template would overflow it."""
    is_numpys = type(cell).__module__ == "numpy" and type(cell).__name__.startswith(("int", "uint"))
    return int(cell) if is_numpys else cell
