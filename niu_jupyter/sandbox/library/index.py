"""Full-text search over documents and orders, with SQLite's FTS5."""

import csv
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from itertools import count

from ..failure import SettingError
from . import words
from .folder import SUFFIXES, Folder
from .passages import Passage, passages

HITS = 3


@dataclass(frozen=True)
class Hit:
    """A passage that a search found, with its file and a score between 0 and 1."""

    file_id: int
    file: str
    under: str
    heading: str
    text: str
    score: float


class Library:
    """A searchable set of documents, with the shop's orders if it has any.

    The index is kept in memory, and several threads may search it.
    """

    def __init__(
        self, documents: Iterable[tuple[str, str]], orders: Iterable[dict[str, str]] = ()
    ) -> None:
        self.orders = list(orders)
        self._folder: Folder | None = None
        self._files: dict[str, tuple[int, list[int]]] = {}  # by name: its id and its rows
        self._rows: dict[int, tuple[str, Passage]] = {}
        self._row_ids = count(1)
        self._lock = threading.Lock()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING "
            "fts5(file, under, heading, text, content='', tokenize='porter ascii')"
        )
        self._update(documents)

    @classmethod
    def of(cls, folder: Folder) -> "Library":
        """Return a library of the folder's documents that reindexes changes before each search."""
        library = cls([])
        library._folder = folder
        library._update(folder.changes())
        if not library._files:
            kinds = ", ".join(SUFFIXES)
            raise SettingError(f"The library {folder.path} has no {kinds} file to read.")
        return library

    @classmethod
    def bundled(cls) -> "Library":
        """Return the made-up shop's library, which comes with the package."""
        folder = files(__package__) / "documents"
        texts = {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}
        orders = list(csv.DictReader(texts.pop("orders.csv").splitlines()))
        sheet = "\n".join(
            "# Order {id}\n\nOrder {id} for {customer}: {item}, {status}.\n".format(**order)
            for order in orders
        )
        return cls([*sorted(texts.items()), ("orders.csv", sheet)], orders)

    def search(self, query: str) -> list[Hit]:
        """Return the best passages. This may read files, so call it off the event loop."""
        with self._lock:
            if self._folder:
                self._update(self._folder.changes())
            return self._best([f'"{term}"' for term in words.terms(query[:2_000])])

    def _update(self, changes: Iterable[tuple[str, str | None]]) -> None:
        for name, text in changes:
            _, rows = self._files.setdefault(name, (len(self._files) + 1, []))
            while rows:
                self._write("delete", rows[-1])
                del self._rows[rows.pop()]
            for passage in passages(text or ""):
                rows.append(row := next(self._row_ids))
                self._rows[row] = name, passage
                self._write(None, row)
        self._index.commit()

    def _write(self, command: str | None, row: int) -> None:
        """Insert a row, or "delete" it. The index stores no text, so deleting needs the words."""
        name, passage = self._rows[row]
        columns = map(words.indexed, (name, passage.under, passage.heading, passage.text))
        self._index.execute(
            "INSERT INTO passages(passages, rowid, file, under, heading, text) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [command, row, *columns],
        )

    def _hit(self, row: int, score: float) -> Hit:
        name, passage = self._rows[row]
        return Hit(self._files[name][0], name, passage.under, passage.heading, passage.text, score)

    def _best(self, terms: list[str]) -> list[Hit]:
        if not terms:
            return []
        matching = "SELECT rowid FROM passages WHERE passages MATCH ?"
        occurring = Counter(row for t in terms for (row,) in self._index.execute(matching, [t]))
        best = self._index.execute(
            "SELECT rowid, -bm25(passages, 1, 1, 2, 1) AS weight "
            "FROM passages WHERE passages MATCH ? ORDER BY weight DESC, rowid LIMIT 50",
            [" OR ".join(terms)],
        )
        hits = [
            self._hit(row, _score(occurring[row] / len(terms), weight))
            for row, weight in best
            if occurring[row] >= min(2, len(terms) / 2)  # one match of many terms is noise
        ]
        hits.sort(key=lambda hit: -hit.score)
        return [hit for hit in hits[:HITS] if hit.score >= hits[0].score * 0.7]


def _score(share_of_words: float, bm25: float) -> float:
    # BM25 alone is near zero in a library of a few files.
    return round((share_of_words + bm25 / (bm25 + 5)) / 2, 2)
