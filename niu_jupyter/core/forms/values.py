"""Turns an answer to one field, typed or given from Python, into a JSON value."""

import json
import math
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from ..phrases import Phrase
from ..text import as_text, one_line
from .fields import Field
from .formats import FORMATS
from .validation import MUST_BE, ONE_OF, TYPE_WORDS, FieldProblem, Validator, is_of_type, same

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_NUMBER = re.compile(r"[+-]?(\d{1,300}(\.\d{0,300})?|\.\d{1,300})([eE][+-]?\d{1,3})?")


class Typed(str):
    """What a person typed. Unlike a string from Python, it may stand for a value of any type."""


class Grouped(Typed):
    """A typed number such as 1.200, whose separator could mark either thousands or decimals."""


def value_of(field: Field, answer: Any, validator: Validator) -> Any:
    """Convert an answer to the JSON value that its field takes, or raise FieldProblem.

    The caller still has to validate that value against the field's schema.
    """
    if isinstance(answer, Decimal):
        answer = Typed(answer)
    elif not isinstance(answer, Typed):
        answer = _as_json(answer)
    match field.kind:
        case "integer" | "number":
            return _number(as_text(answer).strip(), whole=field.kind == "integer")
        case "boolean":
            if (word := as_text(answer).strip().lower()) not in _YES_NO:
                raise FieldProblem(MUST_BE, kind=TYPE_WORDS["boolean"])
            return _YES_NO[word]
        case "choice":
            return _option(field, answer)
        case "choices":
            return [_option(field, pick) for pick in _picks(field, answer)]
        case "text":
            return _text(field, answer, validator)
    if not isinstance(answer, str):
        return answer
    if "string" in field.types or "" in field.types:
        return _text_or_json(field, answer, validator) if isinstance(answer, Typed) else answer
    return _parsed(answer)


def _as_json(answer: Any) -> Any:
    def plain(value: Any) -> Any:
        match value:
            case Enum():
                return value.value
            case date() | time():
                return value.isoformat()
            case set() | frozenset():
                return sorted(value, key=str)
            case Decimal() | UUID():
                return str(value)
        # NumPy's numbers and arrays.
        return value.tolist() if hasattr(value, "tolist") else _printed(value)

    try:
        return json.loads(json.dumps(answer, default=plain, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        sentence = Phrase("{field} cannot be sent as JSON (it is a {type}).")
        raise FieldProblem(sentence, type=type(answer).__name__) from None


def _printed(value: object) -> str:
    """Return str(value), as for a path. Raise TypeError for bytes or a class with no __str__."""
    if type(value).__str__ is object.__str__ or isinstance(value, bytes):
        raise TypeError
    return str(value)


def _parsed(text: str) -> Any:
    try:
        return _as_json(json.loads(text))
    except (ValueError, RecursionError):
        raise FieldProblem(MUST_BE, kind="JSON") from None


def _number(typed: str, whole: bool) -> float:
    if _NUMBER.fullmatch(typed) and math.isfinite(float(typed)):
        exact = Decimal(typed)
        if exact == int(exact) and (whole or typed.lstrip("+-").isdecimal()):
            return int(exact)
        if not whole:
            return float(typed)
    kind = TYPE_WORDS["integer"] if whole else Phrase("a number, such as 12.5")
    raise FieldProblem(MUST_BE, kind=kind)


def _option(field: Field, answer: Any) -> Any:
    typed = as_text(answer).strip()
    options = field.options
    by_label = [value for label, value in options if label == typed]
    by_value = [value for _, value in options if same(value, answer)]
    loosely = [
        value
        for label, value in options
        if typed.lower() in (label.lower(), as_text(value).lower())
    ]
    # A person sees the labels, and a program knows the values.
    readings = (by_label, by_value) if isinstance(answer, Typed) else (by_value, by_label)
    for matches in (*readings, loosely):
        if len(matches) == 1:
            return matches[0]
    raise FieldProblem(ONE_OF, options=one_line(", ".join(label for label, _ in options), 300))


def _picks(field: Field, answer: Any) -> list[Any]:
    if not isinstance(answer, str):
        return answer if isinstance(answer, list) else [answer]
    labels = {label for label, _ in field.options}
    picks = [pick.strip() for pick in answer.split(",") if pick.strip()]
    if answer.strip() in labels:
        picks = [answer]
    elif answer.lstrip().startswith("[") and picks[0] not in labels:
        picks = _parsed(answer)
    return [type(answer)(pick) if isinstance(pick, str) else pick for pick in picks]


def _text(field: Field, answer: Any, validator: Validator) -> Any:
    if not isinstance(answer, str):
        is_number = type(answer) in (int, float)
        return str(answer) if is_number and field.types == ["string"] else answer
    if field.format not in FORMATS:
        return str(answer)
    text = answer.strip()
    if not FORMATS[field.format].fits(text):
        return text
    spellings = _spellings(field.format, text)
    return next((each for each in spellings if not validator.problem(each, field.spec)), text)


def _spellings(shape: str, text: str) -> list[str]:
    """Return ISO spellings of a time, the usual one first. zod's pattern accepts only UTC."""
    if shape == "time":
        return [time.fromisoformat(text).isoformat()]
    if shape != "date-time":
        return []
    moment = datetime.fromisoformat(text)
    try:
        placed = moment if moment.tzinfo else moment.astimezone()
        in_utc = placed.astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (OverflowError, OSError, ValueError):
        raise FieldProblem(Phrase("{field} is too far from today.")) from None
    return [placed.isoformat(), in_utc, moment.isoformat()]


def _text_or_json(field: Field, typed: str, validator: Validator) -> Any:
    try:
        value = _parsed(typed)
    except FieldProblem:
        return str(typed)
    if not is_of_type(value, field.types):
        return str(typed)
    if type(value) in (int, float) and as_text(value) != typed.strip():
        # Send text, so that a Decimal keeps all its digits. But the schema's bounds apply only to
        # numbers, so return an out-of-bounds value as a number for validation to reject.
        return value if validator.problem(value, field.spec) else typed.strip()
    return value
