"""Writes a Python value as text that a model can use, at a cost that its size does not raise."""

import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.errors import UsageError
from ..core.text import counted, fenced
from . import frames

DEEPEST = 20

_ONLY_AN_ADDRESS = re.compile(r"<[^\n]{1,200} at 0x[0-9a-fA-F]+>")
_COLLECTIONS = (Mapping, list, tuple, set, frozenset)


class Writer:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self.shortened: dict[str, str] = {}  # for each name, what of its value was sent

    def write(self, name: str, value: Any) -> str:
        if frames.is_lazy(value):
            raise UsageError("It is a lazy frame. Assign its collect() to a variable first.")
        if frames.library_of(value) == "pandas" and hasattr(value, "_from_sequence"):
            value = sys.modules["pandas"].Series(value, name="value", copy=False)  # from unique()
        if frames.is_frame(value):
            text, kept = frames.describe(value, self._budget)
            self._note(name, kept)
            return f"`{name}`, {text}\n"
        if frames.library_of(value) == "numpy" and getattr(value, "shape", None):
            return self._array(name, value)
        if inspect.isroutine(value) or inspect.isclass(value) or hasattr(value, "__wrapped__"):
            return f"\n{fenced(self.clip(name, _source(value)), 'python')}\n"
        if isinstance(value, _COLLECTIONS):
            return self._collection(name, value)
        text = str(value)
        if not isinstance(value, str) and _ONLY_AN_ADDRESS.fullmatch(text):
            raise UsageError(f"A {type(value).__name__} has no text. Name the data in it instead.")
        return self.clip(name, text)

    def clip(self, name: str, text: str) -> str:
        if len(text) <= self._budget:
            return text
        kept = f"the first {self._budget:,} of {len(text):,} characters"
        return f"{text[: self._budget]}… [{self._note(name, kept)}]"

    def _array(self, name: str, array: Any) -> str:
        def written(threshold: int) -> str:
            options = {"threshold": threshold, "separator": ", ", "floatmode": "unique"}
            return str(sys.modules["numpy"].array2string(array, **options))

        text, kept = written(array.size) if array.size <= self._budget // 3 else None, ""
        if text is None or len(text) > self._budget:
            text, kept = written(0), self._note(name, "only the ends of each axis")
        about = ", ".join(filter(None, [f"shape {array.shape}", str(array.dtype), kept]))
        return f"`{name}`, a NumPy array ({about}):\n{fenced(self.clip(name, text))}\n"

    def _collection(self, name: str, value: Any) -> str:
        parts, length = [], 0
        for part in self._json(name, value, 0):
            parts.append(part)
            if (length := length + len(part)) > self._budget:
                kept = f"the start of a {type(value).__name__} of {counted(len(value), 'item')}"
                return f"{''.join(parts)[: self._budget]}… [{self._note(name, kept)}]"
        return "".join(parts)

    def _json(self, name: str, value: Any, depth: int) -> Iterator[str]:
        """Lazily, so that a long collection is read only as far as the budget goes."""
        if frames.library_of(value) == "numpy" and getattr(value, "ndim", None) == 0:
            value = value.item()
        if value is None or isinstance(value, int | float):
            yield json.dumps(value)
        elif not isinstance(value, _COLLECTIONS):
            yield json.dumps(self.write(name, value), ensure_ascii=False)
        elif depth == DEEPEST:
            yield json.dumps(
                f"… [{self._note(name, f'only {DEEPEST} levels')}]", ensure_ascii=False
            )
        else:
            named = isinstance(value, Mapping)
            pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield "{" if named else "["
            for position, (key, item) in enumerate(pairs):
                yield ", " * bool(position)
                yield f"{json.dumps(str(key), ensure_ascii=False)}: " if named else ""
                yield from self._json(f"{name}[{key!r}]", item, depth + 1)
            yield "}" if named else "]"

    def _note(self, name: str, kept: str) -> str:
        if kept:
            self.shortened[name] = kept
        return kept


def _source(value: Any) -> str:
    if inspect.ismethod(value) and frames.is_frame(value.__self__):
        raise UsageError("It is a method. Call it, and assign the result to a variable first.")
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        raise UsageError("Python cannot find its source. Paste it, or use --cells.") from None
