"""Keeps API keys out of reprs, and masks them in text.

A key must be found even if Markdown, HTML or a URL escapes it. So text and keys are also compared
in "bare" form: entities and percent escapes decoded, Markdown and zero-width marks removed.
"""

import re
import threading
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from html import unescape
from itertools import groupby
from typing import Any

from .jsons import mapped
from .text import join_surrogates

MASK = "[key hidden]"
# A shorter key is a placeholder such as "test", and masking it would garble ordinary words.
SHORTEST_MASKED = 8
SHORTEST_FOUND = 16  # for a key that we know only by the name of its variable
LONGEST_NAME = 18  # a longer word is more like a key than like a name
# The most characters that one escaped character may take, such as &#x0002d; inside Markdown marks.
WIDEST_CHARACTER = 14

_KEY_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET)$")
_MARKS = re.compile(r"[\\*_`~\u00ad\u200b-\u200f\u2060\ufeff]+")
_ENCODED = re.compile(r"&#?\w{1,24};|%[0-7][0-9A-Fa-f]")
_MARKS_OR_ENCODED = re.compile(f"{_MARKS.pattern}|{_ENCODED.pattern}")
_HALF_ENCODED = re.compile(r"(&#?\w{0,24}|%[0-7]?)\Z")

# Words or a number, as in "not-needed". Masking such a key would garble what people write.
_ORDINARY = re.compile(r"[A-Za-z][a-z]*([-_ ][a-z]+)*|[A-Z_-]+|\d+")


class Redactor:
    """Masks the API keys of one connection. It learns them before any turn is planned.

    A distinctive key, one that cannot be mistaken for ordinary text, is also masked on every other
    connection, so that one server never gets another's key. A key that looks like ordinary text is
    masked only in its own connection's errors.
    """

    def __init__(self) -> None:
        self.keys: list[str] = []

    def learn(self, keys: Iterable[str]) -> None:
        """Add keys to this connection, and mask the distinctive ones everywhere from now on."""
        for key in set(keys).difference(self.keys):
            self.keys = sorted([*self.keys, key], key=len, reverse=True)
            _mask_everywhere(key)

    def masked(self, text: str) -> str:
        """Mask this connection's keys alone, which gives the same text in any process."""
        return masked_of(text, list(filter(_is_distinctive, self.keys)))


current_redactor: ContextVar[Redactor] = ContextVar("redactor")  # the running turn's redactor

# The distinctive keys. They are longest first, since one key may hold another.
_known: tuple[str, ...] = ()
_known_bare: tuple[str, ...] = ()
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Secret:
    """An API key that no repr shows. It is masked from creation, even if it is never used."""

    value: str = field(repr=False)

    def __post_init__(self) -> None:
        _mask_everywhere(self.value)


def _is_distinctive(key: str) -> bool:
    is_ordinary = len(key) < SHORTEST_FOUND and _ORDINARY.fullmatch(key)
    return len(key) >= SHORTEST_MASKED and not is_ordinary


def _mask_everywhere(key: str) -> None:
    global _known, _known_bare
    if key not in _known and _is_distinctive(key):
        with _lock:
            _known = tuple(sorted({*_known, key}, key=len, reverse=True))
            _known_bare = tuple(key for key in map(_bare, _known) if len(key) >= SHORTEST_MASKED)


def mask_keys_in(environment: Mapping[str, str]) -> None:
    """Mask the keys in an environment from now on, since libraries and agents' code can read it."""
    for name in filter(_KEY_VARIABLE.search, list(environment)):
        if len(value := environment.get(name, "").strip()) >= SHORTEST_FOUND:
            _mask_everywhere(value)


def masked(text: str) -> str:
    """Return the text with every distinctive key masked."""
    return _masked(text, _known, _known_bare)


def masked_of(text: str, secrets: list[str]) -> str:
    """Return the text with the given secrets masked. They must be sorted longest first."""
    return _masked(text, secrets, [each for each in map(_bare, secrets) if len(each) > 3])


def scrubbed(value: Any) -> Any:
    """Return a copy of a JSON value with keys masked and lone surrogates replaced."""
    return mapped(
        value, lambda each: masked(join_surrogates(each)) if isinstance(each, str) else each
    )


def quoted(word: str) -> str:
    """Quote an unrecognised word for an error message, or withhold it if it may be a key."""
    is_random = len(word) >= SHORTEST_MASKED and re.search(r"\d\D+\d|\d{5}|(?i:^sk[-_])", word)
    if is_random or len(word) > LONGEST_NAME or masked(word) != word:
        return "(not repeated: it may be a key)"
    return repr(word)


def _masked(text: str, keys: Sequence[str], bare_keys: Sequence[str]) -> str:
    if not keys or len(text) < SHORTEST_MASKED:
        return text
    for key in keys:
        text = text.replace(key, MASK)
    bare = _bare(text)
    found = [key for key in bare_keys if key in bare]
    if not found:
        return text
    places = _Places(text)
    kept = []
    end = 0
    for match in re.finditer("|".join(map(re.escape, found)), bare):
        kept.append(text[end : places.start(match.start())])
        end = places.end(match.end() - 1)
    return MASK.join([*kept, text[end:]])


def without_pieces(text: str, more: Iterable[str] = ()) -> str:
    """Mask fragments of keys too, for truncated text that may hold only part of one.

    It masks the running turn's ordinary keys too.
    `more` gives extra secrets, which are masked even if short (four characters or more).
    """
    own = (key for key in current_redactor.get(Redactor()).keys if len(key) >= SHORTEST_MASKED)
    secrets = [each for each in (*_known, *own, *more) if len(each) > 3]
    width = SHORTEST_MASKED
    pieces = {key[at : at + width] for key in secrets for at in range(max(1, len(key) - width + 1))}
    covered = [False] * len(text)
    for piece in pieces:
        for found in re.finditer(re.escape(piece), text) if piece in text else ():
            covered[found.start() : found.end()] = [True] * len(piece)
    runs = groupby(zip(covered, text, strict=True), key=lambda pair: pair[0])
    return "".join(MASK if hide else "".join(each for _, each in run) for hide, run in runs)


def begun_key(text: str) -> int:
    """Return how many characters at the end of the text look like the start of a key."""
    if not _known:
        return 0
    text = text[-len(_known[0]) * WIDEST_CHARACTER :]
    start = _start_of_key(text, _known)
    bare = _bare(_HALF_ENCODED.sub("", text) if "&" in text or "%" in text else text)
    if (bare_start := _start_of_key(bare, _known_bare)) < len(bare):
        start = min(start, _Places(text).start(bare_start))
    return len(text) - start


def longest_key() -> int:
    """Return how many characters a stream must keep to detect a key split across chunks.

    That is a whole key, or the longest escaped prefix that `begun_key` can miss.
    """
    return max(len(_known[0]), SHORTEST_MASKED * WIDEST_CHARACTER) if _known else 0


def _start_of_key(text: str, keys: tuple[str, ...]) -> int:
    """Return the index of a partial or whole key that ends the text, or else the text's length."""
    start = len(text)
    for key in keys:
        head = key[:SHORTEST_MASKED]
        at = text.find(head, max(0, len(text) - len(key)))
        while at >= 0 and not key.startswith(text[at:]):
            at = text.find(head, at + 1)
        if at >= 0:
            start = min(start, at)
    return start


def _bare(text: str) -> str:
    if "&" in text or "%" in text:
        text = _ENCODED.sub(_decoded, text)
    return _MARKS.sub("", text)


def _decoded(match: re.Match[str]) -> str:
    written = match[0]
    character = chr(int(written[1:], 16)) if written[0] == "%" else unescape(written)
    return character if len(character) == 1 else written


class _Places:
    """Maps positions in the bare text back to positions in the original text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._in_bare = [0]
        self._in_text = [0]
        for match in _MARKS_OR_ENCODED.finditer(text):
            length = match.start() - self._in_text[-1] + len(_bare(match[0]))
            self._in_bare.append(self._in_bare[-1] + length)
            self._in_text.append(match.end())

    def start(self, position: int) -> int:
        last = bisect_right(self._in_bare, position) - 1
        return self._in_text[last] + position - self._in_bare[last]

    def end(self, position: int) -> int:
        start = self.start(position)
        encoded = _ENCODED.match(self._text, start)
        return encoded.end() if encoded else start + 1
