"""A journal's file together with what it holds, kept up to date with whoever else writes it."""

import threading
from pathlib import Path

from .entries import Entries
from .file import JournalFile


class Store:
    """A journal's file and its entries. Any thread that reads or changes them holds `lock`."""

    def __init__(self, path: Path) -> None:
        self.file = JournalFile(path)
        self.lock = threading.RLock()
        self.entries = Entries(self.file)  # as last read

    def read(self) -> Entries:
        """Return what the file holds now. Raise ConfigError if it is damaged."""
        with self.lock:
            changed, replaced = self.file.look()
            if replaced:
                self.entries = Entries(self.file)
            try:
                for line in self.file.new_lines() if changed else ():
                    self.entries.add(*line)
            except BaseException as error:
                self.file.rewind()  # so that the damage is met again, until it is mended
                self.entries = Entries(self.file)
                if isinstance(error, OSError):
                    raise self.file.unreadable(error) from None
                raise
            return self.entries
