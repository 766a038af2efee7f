"""Full-text search over documents and orders, with SQLite's FTS5."""

import csv
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from textwrap import wrap

HITS = 3
PASSAGE = 1_200
MOST_TERMS = 24

_FILLER = re.compile(
    "a|about|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in|is"
    "|it|its|me|my|of|on|or|our|please|s|should|t|tell|that|the|their|there|they|this|to|us|was|we"
    "|what|when|where|which|who|why|will|with|would|you|your"
)


@dataclass(frozen=True)
class Hit:
    file_id: int
    file: str
    heading: str
    text: str
    score: float


class Library:
    def __init__(
        self, documents: Iterable[tuple[str, str]], orders: Iterable[dict[str, str]] = ()
    ) -> None:
        self.orders = list(orders)
        # Built on the caller's thread, then used on the server's alone.
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING "
            "fts5(file_id UNINDEXED, file, heading, text, tokenize='porter unicode61')"
        )
        self._index.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?)",
            (
                (file_id, name, *passage)
                for file_id, (name, text) in enumerate(documents, 1)
                for passage in _passages(text)
            ),
        )

    @classmethod
    def bundled(cls) -> "Library":
        folder = files(__package__) / "documents"
        texts = {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}
        orders = list(csv.DictReader(texts.pop("orders.csv").splitlines()))
        sheet = "\n".join(
            "# Order {id}\n\nOrder {id} for {customer}: {item}, {status}.\n".format(**order)
            for order in orders
        )
        return cls([*sorted(texts.items()), ("orders.csv", sheet)], orders)

    def search(self, query: str) -> list[Hit]:
        words = dict.fromkeys(re.findall(r"[^\W_]+", query[:2_000].lower()))
        terms = [f'"{word}"' for word in words if not _FILLER.fullmatch(word)][:MOST_TERMS]
        if not terms:
            return []
        matching = "SELECT rowid FROM passages WHERE passages MATCH ?"
        occurring = Counter(row for t in terms for (row,) in self._index.execute(matching, [t]))
        best = self._index.execute(
            "SELECT rowid, -bm25(passages, 0, 1, 2, 1) AS weight, file_id, file, heading, text "
            "FROM passages WHERE passages MATCH ? ORDER BY weight DESC, rowid LIMIT 50",
            [" OR ".join(terms)],
        )
        hits = [
            Hit(file_id, file, heading, text, _score(occurring[row] / len(terms), weight))
            for row, weight, file_id, file, heading, text in best
            if occurring[row] >= min(2, len(terms) / 2)  # one word among many is chance
        ]
        hits.sort(key=lambda hit: -hit.score)
        return [hit for hit in hits[:HITS] if hit.score >= hits[0].score * 0.7]


def _score(share_of_words: float, bm25: float) -> float:
    # BM25 alone is near zero in a library of a few files.
    return round((share_of_words + bm25 / (bm25 + 5)) / 2, 2)


def _passages(text: str) -> Iterator[tuple[str, str]]:
    heading, passage = "", ""
    for block in re.split(r"\n\s*\n|\n(?=#{1,6} )", text):
        title = re.match(r"#{1,6} +(.*)\n?", block)
        block = block[title.end() :] if title else block
        if title and passage:
            yield heading, passage
            passage = ""
        heading = title[1] if title else heading
        for part in (
            wrap(block, PASSAGE, replace_whitespace=False) if len(block) > PASSAGE else [block]
        ):
            if passage and len(passage) + len(part) > PASSAGE:
                yield heading, passage
                passage = ""
            passage = f"{passage}\n\n{part}".strip()
    if passage or heading:
        yield heading, passage
