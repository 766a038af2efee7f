"""The journals that this process has open, one for each file."""

import atexit
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..core.chat.identity import SANDBOX
from ..core.errors import ConfigError, NiuError
from ..runtime.paths import typed_path
from .store.entries import Entry
from .store.store import Store


class OpenJournal(Store):
    """A journal that turns are asked under."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Functions that try again to write lines after a lock or a full disk. An ordered set.
        self.pending_writes: dict[Callable[[], None], None] = {}

    @property
    def has_real_server(self) -> bool:
        """Whether any of its turns came from somewhere other than the sandbox."""
        with self.lock:
            return any(server.address != SANDBOX for server in self.read().servers)

    def chats(self) -> list[list[Entry]]:
        """Return the turns of each chat that count, oldest first."""
        with self.lock:
            entries = self.read()
            chats = (list(filter(entries.counts, chat)) for chat in entries.chats.values())
            return [chat for chat in chats if chat]

    def write_pending(self) -> None:
        """Try again to write the lines that a full disk or a lock held up."""
        for write in list(self.pending_writes):
            with suppress(NiuError):
                write()


_open: dict[Path, OpenJournal] = {}
_as_given: dict[tuple[str, str], OpenJournal] = {}  # resolving a path costs as much as a turn


def open_journal(path: Path) -> OpenJournal:
    """Return this process's one `OpenJournal` for a file, or raise ConfigError.

    All who name the same file share it. The file is made when the first turn is sent.
    """
    as_given = os.getcwd(), str(path)  # noqa: PTH109
    if not (journal := _as_given.get(as_given)):
        try:
            path = typed_path(path).resolve()
            if not path.parent.is_dir():
                raise ConfigError(
                    f"The journal's folder {path.parent} does not exist. Make it first."
                )
            if path.exists() and not path.is_file():
                raise ConfigError(f"{path} is not a file. Name one, such as report.niu.jsonl.")
        except (OSError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "its links go in a circle"
            raise ConfigError(
                f"The journal cannot have that name: {why}. Choose another."
            ) from None
        journal = _open.get(path) or _open.setdefault(path, OpenJournal(path))
    journal.read()
    _as_given[as_given] = journal
    return journal


@atexit.register
def forget_journals() -> None:
    """Write what is pending and drop all journals, so that each starts anew as after a restart."""
    for journal in _open.values():
        journal.write_pending()
        journal.pending_writes.clear()
    _open.clear()
    _as_given.clear()


def _forget_the_parents_turns() -> None:
    for journal in _open.values():
        journal.pending_writes.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_turns)
