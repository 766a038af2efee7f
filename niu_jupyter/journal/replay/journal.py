"""One open journal: its file, what that holds, and what this process has used of it."""

import os
import threading
from pathlib import Path

from ...core.errors import ConfigError
from ...core.turn.events import Event
from ...core.turn.identity import SANDBOX
from ...engine.source import TurnIO
from ..store.entries import Entries, Entry
from ..store.file import JournalFile
from .matching import Pass


class Journal:
    """Whoever reads or changes the entries or the pass holds the lock."""

    def __init__(self, path: Path) -> None:
        self.file = JournalFile(path)
        self.lock = threading.RLock()
        self.this_pass = Pass()
        self.running: dict[str, TurnIO] = {}  # by entry, in this process
        self.asked_fresh: set[str] = set()
        self.read_back: set[str] = set()  # the entries that have answered a call
        self.asked = 0
        self._entries = Entries(self.file)

    def read(self) -> Entries:
        """What the file holds now, whoever wrote it."""
        with self.lock:
            changed, replaced = self.file.look()
            if replaced:
                self._entries = Entries(self.file)
            try:
                for line in self.file.new_lines() if changed else ():
                    self._entries.add(*line)
            except BaseException as error:
                self.file.rewind()  # so that the damage is met again, until it is mended
                self._entries = Entries(self.file)
                if isinstance(error, OSError):
                    raise self.file.unreadable(error) from None
                raise
            return self._entries

    def events_of(self, entry: Entry) -> list[Event]:
        return self._entries.events(entry)

    @property
    def has_real_server(self) -> bool:
        with self.lock:
            return any(server.address != SANDBOX for server in self.read().servers)

    def chats(self) -> list[list[Entry]]:
        """The turns of each chat that count, oldest first."""
        with self.lock:
            entries = self.read()
            chats = (list(filter(entries.counts, chat)) for chat in entries.chats.values())
            return [chat for chat in chats if chat]


_open: dict[Path, Journal] = {}
_as_given: dict[tuple[str, str], Journal] = {}  # resolving a path costs as much as playing a turn


def open_journal(path: Path) -> Journal:
    """All who name one file share its pass. The file is made when the first turn is sent."""
    as_given = os.getcwd(), str(path)  # noqa: PTH109
    if journal := _as_given.get(as_given):
        journal.read()
        return journal
    path = path.expanduser().resolve()
    if not path.parent.is_dir():
        raise ConfigError(f"The journal's folder {path.parent} does not exist. Make it first.")
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} is not a file. Name one, such as report.niu.jsonl.")
    journal = _open.get(path) or _open.setdefault(path, Journal(path))
    journal.read()
    _as_given[as_given] = journal
    return journal


def forget_journals() -> None:
    """The next use of each starts a new pass, as after a restart."""
    _open.clear()
    _as_given.clear()
