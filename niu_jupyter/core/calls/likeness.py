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
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:t(\d\d:\d\d)[\d:.+z-]*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_NAME_OF_A_REHEARSAL = re.compile(r"dry|preview|simulat", re.I)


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
            names = {*(first.keys() & second.keys()), *filter(_NAME_OF_A_REHEARSAL.match, names)}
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


def names_a_new_subject(given: Any, prompt: str, earlier_prompt: str) -> bool:
    """Say whether an input has words that only its own prompt gave it, such as a person's name."""
    arguments = given.items() if isinstance(given, dict) else ()
    texts = (v.casefold() for n, v in arguments if _is_prose(v) and not _is_prose_by_name(n, v))
    return any(
        each in prompt.casefold() and each not in earlier_prompt.casefold() for each in texts
    )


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
    if date := _YEAR_LAST.fullmatch(word):
        first, mark, second, year = date.groups()
        is_day_first = mark == "." or int(first) > 12
        word = f"{year}-{second}-{first}" if is_day_first else f"{year}-{first}-{second}"
    if date := _YEAR_FIRST.fullmatch(word):
        return f"{date[1]}-{int(date[2])}-{int(date[3])} {date[4] or '00:00'}"
    return word
