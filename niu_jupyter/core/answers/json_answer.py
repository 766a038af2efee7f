"""Extracts the single JSON value from an answer, and raises if there is none or it is ambiguous."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..errors import TurnError
from ..text import one_line
from . import fences

# Also matches near-JSON, such as a Python dict, so that no value is extracted from inside it.
_OPENER = re.compile(r"""\{\s*(?:["'}]|\w+\s*:|/[/*])|\[\s*(?:[\[\]{"']|[-+\w.]+\s*[,\]])""")
_MEANT_AS_JSON = re.compile(r'\{\s*"|\[\s*[{"]')
_STRING_OR_BRACKET = re.compile(r'"(?:\\.|[^"\\\n])*"?|[\[\]{}]')
_LINE_END = re.compile(r"[ \t.]*(?:\n|\Z)")
_CITATION = re.compile(r"\[\d+\]")


class Rounded(float):
    """A number with more digits than a float holds. It keeps them for a Decimal."""

    def __init__(self, digits: str) -> None:
        self.digits = digits

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)


def number(digits: str) -> float:
    """Parse a JSON number with a fraction, keeping any digits that a float would lose."""
    if len(digits) > 15 and Decimal(digits) != Decimal(repr(float(digits))):
        return Rounded(digits)
    return float(digits)


def with_digits_as_text(value: Any, wanted: Callable[[float], bool] = lambda _: True) -> Any:
    """Return a JSON value with each wanted `Rounded` number as the text of its digits."""
    if isinstance(value, dict):
        return {name: with_digits_as_text(each, wanted) for name, each in value.items()}
    if isinstance(value, list):
        return [with_digits_as_text(each, wanted) for each in value]
    return value.digits if isinstance(value, Rounded) and wanted(value) else value


def value_in(answer: str) -> Any:
    """Return the JSON value that an answer holds, whether bare, fenced or within prose.

    Raises TurnError if it holds no JSON, invalid JSON, or several different values.
    """
    with suppress(ValueError):
        return exactly(answer)
    try:
        values = [exactly(source) for source in _sources(answer)]
    except ValueError as error:
        raise _refusal(f"no JSON that is valid ({error})", answer) from None
    if not values:
        raise _refusal("no JSON", answer)
    different = len({json.dumps(value, sort_keys=True) for value in values})
    if different > 1:
        raise _refusal(f"{different} different JSON values", answer)
    return values[0]


def _refusal(holds: str, answer: str) -> TurnError:
    problem = f"The answer holds {holds}."
    error = TurnError(f"{problem} Ask for one JSON value only. It reads: {one_line(answer, 80)!r}")
    error.problem = problem
    return error


def _sources(answer: str) -> list[str]:
    blocks, after = fences.read(answer)
    prose = [*(block.before for block in blocks), after]
    bare = [source for part in prose for source in _in_prose(part)]
    # An unclosed block may be truncated. Keep only objects and arrays, where parsing reveals that.
    blocks = [b for b in blocks if b.closed or b.code.lstrip().startswith(("{", "["))]
    unlabelled = [b.code for b in blocks if not b.language and _is_meant_as_json(b.code)]
    if labelled := [block.code for block in blocks if block.language == "json"]:
        # Prose often quotes parts of a json block, so only a valid object counts as a second value.
        rivals = [s for s in [*unlabelled, *bare] if s.lstrip().startswith("{") and _is_valid(s)]
        return labelled + rivals
    return unlabelled + bare or [block.code for block in blocks if _is_valid(block.code)]


def _in_prose(text: str) -> Iterator[str]:
    end = 0
    while opener := _OPENER.search(text, end):
        start = opener.start()
        end = _end_of_brackets(text, opener.start())
        source = text[start:end]
        before = text[max(0, start - 20) : start]
        is_subscript = re.search(r"[\w\])]\Z", before, re.ASCII)
        if source.startswith("[") and (is_subscript or text.startswith("(", end)):
            continue
        alone = not before.rpartition("\n")[2].strip() and _LINE_END.match(text, end)
        # Numbers in brackets within a sentence are citations, or a range.
        more_than_numbers = re.search(r'"|\],', source) and _is_valid(source)
        if _MEANT_AS_JSON.match(source) or more_than_numbers or (alone and _is_value(source)):
            yield source


def _is_value(source: str) -> bool:
    return not _CITATION.fullmatch(source) and _is_valid(source)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text, start):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(found[0], 0)
        if not depth:
            return found.end()
    return len(text)


def _is_meant_as_json(source: str) -> bool:
    return bool(_MEANT_AS_JSON.match(source.lstrip())) or _is_valid(source)


def _is_valid(source: str) -> bool:
    try:
        exactly(source)
    except ValueError:
        return False
    return True


def exactly(source: str) -> Any:
    """Parse JSON strictly: conflicting duplicate keys, NaN and infinity also raise ValueError."""
    try:
        return json.loads(
            source, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_without_repeats
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _finite(digits: str) -> float:
    if not math.isfinite(float(digits)):
        raise ValueError(f"{one_line(digits, 20)} is not a finite number")
    return number(digits)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise ValueError(f"{one_line(name, 40)!r} has two values")
    return found
