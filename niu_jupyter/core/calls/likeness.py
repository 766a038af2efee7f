"""Compares the inputs of two calls, which a model seldom words in the same way."""

import re
from typing import Any

from ..text import is_unspaced

_ABSENT = object()
# An argument with such a name is the model's own wording, even where it is one word.
_NAME_OF_PROSE = re.compile(
    r"(^|_)(reason|notes?|comment|memo|description|explanation|subject|message|body)$", re.I
)
LONGEST_UNSPACED_WORD = 3  # characters


def _is_prose(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return len(value.split()) > 1 or sum(map(is_unspaced, value[:100])) > LONGEST_UNSPACED_WORD


def _is_prose_by_name(name: Any, value: Any) -> bool:
    return isinstance(value, str) and bool(_NAME_OF_PROSE.search(str(name)))


def is_alike(first: Any, second: Any) -> bool:
    """Say whether two inputs differ only where one of them has prose."""
    if isinstance(first, dict) and isinstance(second, dict):
        first, second = (
            {name: each for name, each in one.items() if not _is_prose_by_name(name, each)}
            for one in (first, second)
        )
        names = first.keys() | second.keys()
        return all(is_alike(first.get(n, _ABSENT), second.get(n, _ABSENT)) for n in names)
    if isinstance(first, list) and isinstance(second, list):
        if all(map(_is_prose, [*first, *second])):
            return True
        return len(first) == len(second) and all(map(is_alike, first, second))
    pair = (first, second)
    if any(map(_is_prose, pair)):
        return all(isinstance(each, str | None) or each is _ABSENT for each in pair)
    return bool(without_prose(first) == without_prose(second))


def without_prose(value: Any) -> Any:
    """Return it without prose, and without differences of spelling such as 30 and 30.0."""
    if isinstance(value, dict):
        return {
            name: plain
            for name, each in value.items()
            if (plain := without_prose(each)) is not None and not _is_prose_by_name(name, each)
        }
    if isinstance(value, list):
        return [plain for each in value if (plain := without_prose(each)) is not None]
    if isinstance(value, str):
        return None if _is_prose(value) else value.strip().casefold() or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value is _ABSENT else value
