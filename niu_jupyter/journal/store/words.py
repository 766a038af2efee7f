"""Finds a text as whole words, however it was escaped on its way into a journal."""

import html
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from ...core.text import is_unspaced, join_surrogates

FORGOTTEN = "[forgotten]"

_ESCAPE = re.compile(r"""\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrt])|(["'/]))""")
# Word processors and phones put these in place of the plain marks.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013", "'''\"\"--")


class Sought:
    """A text to look for, in any letter case and with any white space between its words."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._folded = _folded(text)

    def count(self, readings: Iterable[str]) -> tuple[int, int]:
        """Return how often one text holds it as whole words, and how often inside longer ones."""
        forms = {form for each in readings for form in (each, *_unescaped(each))}
        return max(map(self._count_in, forms), default=(0, 0))

    def hidden_in(self, text: str) -> str:
        """Return the text without it, for a report that must not repeat what was forgotten."""
        pattern = r"\s+".join(map(re.escape, self._text.split()))
        hidden = re.sub(pattern, FORGOTTEN, text, flags=re.IGNORECASE)
        return FORGOTTEN if any(self.count([hidden.replace(FORGOTTEN, "|")])) else hidden

    def _count_in(self, reading: str) -> tuple[int, int]:
        text = _folded(reading)
        whole = partial = 0
        start = text.find(self._folded)
        while start >= 0:
            end = start + len(self._folded)
            if _is_inside_a_word(text, start) or _is_inside_a_word(text, end):
                partial += 1
            else:
                whole += 1
            start = text.find(self._folded, start + 1)
        return whole, partial


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text.casefold()).translate(_PLAIN_MARKS).split())


def _unescaped(text: str) -> tuple[str, str]:
    """Return it as read from JSON, Python, HTML or a URL, and then also as read from CSV."""
    plain = html.unescape(unquote(join_surrogates(_ESCAPE.sub(_character, text))))
    return plain, plain.replace('""', '"')


def _character(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else escape[4] or " "


def _is_inside_a_word(text: str, position: int) -> bool:
    return 0 < position < len(text) and all(map(_joins, text[position - 1 : position + 1]))


def _joins(character: str) -> bool:
    is_of_a_word = unicodedata.category(character)[0] in "LMN"
    return is_of_a_word and not is_unspaced(character)
