"""The events of one turn, in order."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from .events import Delta

# A server may send its whole text again with each word. Past this many characters in such
# rewrites, each one takes the place of the one before it.
REWRITES_KEPT = 1_000_000

Entry = TypeVar("Entry")


class Log(Generic[Entry]):
    """One thread appends, and any may read. A position, once given, keeps its meaning."""

    def __init__(self) -> None:
        self._entries: list[Entry | None] = []
        self._rewritten = 0
        self._last_rewrite: int | None = None

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)
        if isinstance(entry, Delta) and entry.replace:
            self._rewritten += len(entry.text)
            position = len(self._entries) - 1
            if self._rewritten > REWRITES_KEPT and self._last_rewrite is not None:
                for earlier in range(self._last_rewrite, position):
                    if isinstance(self._entries[earlier], Delta):
                        self._entries[earlier] = None
            self._last_rewrite = position

    def read_from(self, position: int) -> Iterator[tuple[int, Entry]]:
        """Each entry from there on, with the position that follows it."""
        while position < len(self._entries):
            entry, position = self._entries[position], position + 1
            if entry is not None:
                yield position, entry

    def __iter__(self) -> Iterator[Entry]:
        return (entry for _, entry in self.read_from(0))
