"""Writes a Python value as text for a model, within a budget however large the value is."""

import inspect
import json
import math
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any

from ..core.errors import UsageError
from ..core.secrets import masked
from ..core.text import counted, fenced
from . import classes, frames
from .objects import fields_of, in_order, text_of

DEEPEST = 20
SHORTEST_CELL = 40  # characters that each value of a row keeps
LONGEST_BINARY = 256  # bytes; enough for a hash or a header

_COLLECTIONS = (Mapping, MappingView, list, tuple, set, frozenset, deque)
_ELLIPSIS = re.compile(r", \.\.\.,|\s\.\.\.\s")  # as arrays and frames shorten themselves


class ValueWriter:
    """Writes values as text of about `budget` characters each, and notes what it shortened."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self.shortened: dict[str, str] = {}  # for each shortened value, which part was sent

    def write(self, name: str, value: Any) -> str:
        """Return a value as text in the form that suits its type, such as CSV for a frame.

        `name` labels the value in the text and in `shortened`. Raises UsageError for a value that
        has no useful text.
        """
        value = _unwrapped(value)
        if frames.is_lazy(value):
            raise UsageError("It is a lazy frame. Assign its collect() to a variable first.")
        if frames.is_frame(value):
            return self._frame(name, value, self._budget)
        if frames.library_of(value) == "pandas" and type(value).__name__ == "Styler":
            return self._styled(name, value)
        if _is_array(value):
            return self._array(name, value, self._budget)
        if inspect.isroutine(value) or inspect.isclass(value) or hasattr(value, "__wrapped__"):
            return f"\n{fenced(self.clip(name, _source(value)), 'python')}\n"
        if fields_of(value) is not None:
            return f"{type(value).__name__} {self.as_json(name, value)}"
        if isinstance(value, _COLLECTIONS):
            return self.as_json(name, value)
        if isinstance(value, bytes | bytearray):
            return self._bytes(name, value)
        text = text_of(value)
        if not isinstance(value, str) and _ELLIPSIS.search(text) and text == repr(value):
            text += f" [{self._note(name, 'its own short form, with ... for the rest')}]"
        return self.clip(name, text)

    def clip(self, name: str, text: str) -> str:
        """Fit text to the budget by keeping its start, with a note if it was cut."""
        if len(text) <= self._budget:
            return text
        kept = f"the first {self._budget:,} of {len(text):,} characters"
        start = masked(text[: self._budget * 2])  # before the cut, which could split a key
        return f"{start[: self._budget]}… [{self._note(name, kept)}]"

    def clip_middle(self, name: str, text: str, dropped: int = 0) -> str:
        """Fit text to the budget by keeping both its ends, with a note if it was cut.

        `dropped` counts the characters that were taken out of its middle before.
        """
        if len(text) <= self._budget:
            return text
        half = self._budget // 2
        kept = f"the first and last {half:,} of {len(text) + dropped:,} characters"
        text = masked(text)
        return f"{text[:half]}… [{self._note(name, kept)}] …{text[-half:]}"

    def clip_start(self, name: str, text: str) -> str:
        """Fit text to the budget by keeping its end, with a note if it was cut."""
        if len(text) <= self._budget:
            return text
        kept = f"the last {self._budget:,} of {len(text):,} characters"
        return f"[{self._note(name, kept)}] …{masked(text)[-self._budget :]}"

    def _frame(self, name: str, frame: Any, room: int) -> str:
        """Write the whole frame if it fits the budget, or else as much as fits in `room`."""
        text, kept = frames.describe(frame, self._budget, _cell)
        if kept and room < self._budget:
            text, kept = frames.describe(frame, room, _cell)
        self._note(name, kept)
        return f"`{name}`, {text}\n"

    def _styled(self, name: str, styler: Any) -> str:
        if styler.data.size > self._budget:
            raise UsageError("This Styler is too big. Style fewer rows, or name its .data.")
        text = fenced(self.clip(name, styler.to_string(delimiter="\t")))
        return f"`{name}`, a styled table without its colours:\n{text}\n"

    def _bytes(self, name: str, data: bytes | bytearray) -> str:
        start = data[: self._budget]
        binary = re.search("[\0\ufffd]", start.decode(errors="replace")[:-1])
        if binary and len(data) > LONGEST_BINARY:
            raise UsageError("These bytes are not UTF-8 text. Decode them into a variable first.")
        if len(data) <= self._budget:
            return self.clip(name, repr(data))
        kept = f"the start of {counted(len(data), 'byte')}"
        return f"{repr(start)[: self._budget]}… [{self._note(name, kept)}]"

    def _array(self, name: str, array: Any, room: int) -> str:
        about = f"shape {array.shape}, {array.dtype}"
        # NumPy's own text drops a mask, a duration's unit, field names and the inside of objects.
        if hasattr(array, "mask") or array.dtype.kind in "mOV":
            text = self.as_json(name, array)
        else:
            text, kept = self._plain_array(array, room)
            about += f", {self._note(name, kept)}" if kept else ""
            text = self.clip(name, text)
        return f"`{name}`, a NumPy array ({about}):\n{fenced(text)}\n"

    def _plain_array(self, array: Any, room: int) -> tuple[str, str]:
        def written(**options: int) -> str:
            write = sys.modules["numpy"].array2string
            return str(write(array, separator=", ", floatmode="unique", **options))

        def ends(count: int) -> str:
            return written(threshold=0, edgeitems=count)

        def fits(count: int) -> bool:
            items = math.prod(min(length, 2 * count) for length in array.shape)
            return items <= room and len(ends(count)) <= room

        if array.size <= self._budget // 3:
            text = written(threshold=array.size)
            if len(text) <= self._budget:
                return text, ""
        return ends(frames.most(1, max(array.shape), fits)), "only the ends of each axis"

    def as_json(self, name: str, value: Any) -> str:
        """Return a collection or an object's fields as JSON, cut off at the budget."""
        parts = []
        length = 0
        for part in self._json(name, value, 0):
            parts.append(part)
            if (length := length + len(part)) > self._budget:
                items = counted(len(fields_of(value) or value), "item")
                kept = f"the start of a {type(value).__name__} of {items}"
                return f"{''.join(parts)[: self._budget]}… [{self._note(name, kept)}]"
        return "".join(parts)

    def record(self, name: str, cells: Mapping[str, Any]) -> str:
        """Write a row as JSON with all its columns. To fit, its longest values are shortened."""
        whole = ValueWriter(self._budget)
        text = whole.as_json(name, cells)
        if name not in whole.shortened:
            self.shortened |= whole.shortened
            return text

        def written(longest: int) -> tuple[str, list[str]]:
            pairs, cut = [], []
            for column, value in cells.items():
                writer = ValueWriter(longest)
                part = _literal(_unwrapped(value)) or _quoted(writer.write(column, value))
                pairs.append(f"{_quoted(column)}: {part}")
                if writer.shortened:
                    cut.append(column)
            return f"{{{', '.join(pairs)}}}", cut

        def fits(longest: int) -> bool:
            return len(written(longest)[0]) <= self._budget

        if not fits(SHORTEST_CELL):
            raise UsageError(
                f"Its columns do not fit in {self._budget:,} characters. Name those that you need."
            )
        text, cut = written(frames.most(SHORTEST_CELL, self._budget, fits))
        self._note(name, f"only the start of {', '.join(cut)}" if cut else "")
        return text

    def _json(self, name: str, value: Any, depth: int) -> Iterator[str]:
        """Yield the value's JSON in parts, so a long collection is read only up to the budget."""
        value = _unwrapped(value)
        if (record := fields_of(value)) is not None:
            value = record
        share = self._budget // 8  # so that one big item leaves room for the others
        if literal := _literal(value):
            yield literal
        elif frames.is_frame(value):
            yield _quoted(self._frame(name, value, share))
        elif depth and _is_array(value) and _is_big(value, self._budget):
            yield _quoted(self._array(name, value, share))
        elif not isinstance(value, _COLLECTIONS) and not _is_array(value):
            yield _quoted(self.write(name, value))
        elif depth == DEEPEST:
            yield _quoted(f"… [{self._note(name, f'only {DEEPEST} levels')}]")
        else:
            named = isinstance(value, Mapping)
            labels: set[str] = set()
            yield "{" if named else "["
            for position, (key, item) in enumerate(_pairs(value)):
                if position:
                    yield ", "
                if named:
                    yield f"{_quoted(_label(key, labels))}: "
                yield from self._json(f"{name}[{key!r}]", item, depth + 1)
            yield "}" if named else "]"

    def _note(self, name: str, kept: str) -> str:
        if kept:
            self.shortened[name] = kept
        return kept


def _cell(value: Any, longest: int) -> tuple[str, str]:
    writer = ValueWriter(longest)
    try:
        if isinstance(value, str | int | float):
            text = str(value)
        elif _is_array(value):
            text = writer.as_json("cell", _unwrapped(value))
        else:
            text = writer.write("cell", value)
    except UsageError:
        return f"<{type(value).__name__}>", "only the type of cells that have no text"
    if len(text) > longest or writer.shortened:
        return f"{text[:longest]}…", "long cells cut at …"
    return text, ""


def _unwrapped(value: Any) -> Any:
    """Convert pandas and NumPy wrapper types to ones that the writer handles."""
    library = frames.library_of(value)
    if library == "pandas" and hasattr(value, "_from_sequence"):  # from unique()
        return sys.modules["pandas"].Series(value, name="value", copy=False)
    if _numpy_shape(value) == () and not isinstance(value, str | bytes):
        names = value.dtype.names
        return {name: value[name] for name in names} if names else value[()]
    if library == "numpy" and type(value).__name__ == "matrix":  # whose rows are matrices again
        return value.A
    return value


def _numpy_shape(value: Any) -> tuple[int, ...] | None:
    is_data = frames.library_of(value) == "numpy" and hasattr(value, "dtype")
    return getattr(value, "shape", None) if is_data else None


def _is_array(value: Any) -> bool:
    return bool(_numpy_shape(value))


def _is_big(array: Any, budget: int) -> bool:
    return bool(array.size > budget // 3 and array.dtype.kind != "O")


def _literal(value: Any) -> str:
    """Return the JSON of a number, boolean or null, or else "". NaN and infinity are quoted."""
    if _numpy_shape(value) == ():
        if type(value).__name__ == "MaskedConstant":
            return "null"
        if value.dtype.kind == "f" and math.isfinite(value):
            return str(value)  # as a Python float, a float32 gains digits
        if value.dtype.kind in "biuf":
            value = float(value) if value.dtype.kind == "f" else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return _quoted(json.dumps(value))
    return json.dumps(value) if value is None or isinstance(value, int | float) else ""


def _pairs(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, set | frozenset):
        value = in_order(value)
    return value.items() if isinstance(value, Mapping) else enumerate(value)


def _label(key: Any, taken: set[str]) -> str:
    """Return the key as unique text, adding its type on a clash such as 1 and "1"."""
    label = str(in_order(key) if isinstance(key, frozenset) else key)
    while label in taken:
        label += f" ({type(key).__name__})"
    taken.add(label)
    return label


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _source(value: Any) -> str:
    if inspect.ismethod(value) and frames.is_frame(value.__self__):
        raise UsageError("It is a method. Call it, and assign the result to a variable first.")
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        if inspect.isclass(value) and value.__module__ == "__main__":
            return classes.as_code(value)
        raise UsageError("Python cannot find its source. Paste it, or use --cells.") from None
