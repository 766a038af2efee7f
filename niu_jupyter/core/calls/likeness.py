"""Compares the inputs of two calls, which a model seldom words in the same way."""

import json
import re
from decimal import Decimal
from typing import Any

from ..text import is_unspaced

_ABSENT = object()
# An argument with such a name is the model's own wording, even where it is one word.
_NAME_OF_PROSE = re.compile(
    r"(^|_)(reason|notes?|comment|memo|description|explanation|subject|message|body)$", re.I
)
LONGEST_UNSPACED_WORD = 3  # characters
_NUMBER = re.compile(r"[#$€£¥]?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)")
_DATE = re.compile(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:t(\d\d:\d\d)[\d:.+z-]*)?")


def _is_prose(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return len(value.split()) > 1 or sum(map(is_unspaced, value[:100])) > LONGEST_UNSPACED_WORD


def _is_prose_by_name(name: Any, value: Any) -> bool:
    return isinstance(value, str) and bool(_NAME_OF_PROSE.search(str(name)))


def is_alike(first: Any, second: Any) -> bool:
    """Say whether two inputs differ only in prose, in spelling, or in what one leaves out."""
    if isinstance(first, dict) and isinstance(second, dict):
        first, second = (
            {name: each for name, each in one.items() if not _is_prose_by_name(name, each)}
            for one in (first, second)
        )
        names = first.keys() | second.keys()
        if names in (first.keys(), second.keys()):  # a model often skips an optional argument
            names = first.keys() & second.keys()
        return all(is_alike(first.get(n, _ABSENT), second.get(n, _ABSENT)) for n in names)
    if isinstance(first, list) and isinstance(second, list):
        if all(map(_is_prose, [*first, *second])):
            return True
        if len(first) == len(second) and all(map(is_alike, first, second)):
            return True
    pair = (first, second)
    if any(map(_is_prose, pair)):
        return all(isinstance(each, str | None) or each is _ABSENT for each in pair)
    return bool(without_prose(first) == without_prose(second))


def without_prose(value: Any) -> Any:
    """Return it without prose, with its lists sorted, and with each value in one spelling."""
    if isinstance(value, dict):
        return {
            name: plain
            for name, each in value.items()
            if (plain := without_prose(each)) is not None and not _is_prose_by_name(name, each)
        }
    if isinstance(value, list):
        items = [plain for each in value if (plain := without_prose(each)) is not None]
        items.sort(key=lambda each: json.dumps(each, sort_keys=True))
        return items[0] if len(items) == 1 else items or None
    if value is None or value is _ABSENT or _is_prose(value):
        return None
    return _in_one_spelling(str(value).strip().casefold()) or None


def _in_one_spelling(word: str) -> str:
    """Return the same text for 30 and "$30.00", or for "2026-03-01" and "3/1/2026"."""
    if number := _NUMBER.fullmatch(word):
        digits = f"{Decimal(number[1].replace(',', '')):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if date := _DATE.fullmatch(word):
        # Nothing says which number is the month. In doubt, a person is asked.
        numbers = sorted(map(int, date.groups()[:3]))
        return f"{numbers} {date[4] or '00:00'}"
    return word
