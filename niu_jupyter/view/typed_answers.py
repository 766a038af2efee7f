"""Converts localised form input (yes/no words, decimal commas) to the English that forms check."""

import re
from collections.abc import Callable

from ..core.forms import Field, Grouped, Typed
from .language import is_english, translated, unmistakable
from .words.wording import yes_and_no

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d*)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+")


def takes_numbers(field: Field) -> bool:
    """Return whether a number can be typed freely into the field."""
    return field.kind != "choice" and not {"integer", "number"}.isdisjoint(field.types)


def shown_default(field: Field) -> str:
    """Return the field's default as it is shown in the current language."""
    text = translated(field.default_text)
    return unmistakable(text) if takes_numbers(field) else text


def reader(field: Field) -> Callable[[str], Typed]:
    """Return a parser for the field's input, fixed to the current language to match its hints."""
    if is_english():
        return Typed
    if field.kind == "boolean":
        words = yes_and_no()
        return lambda text: Typed(words.get(text.strip().lower(), text))
    if takes_numbers(field):
        return _number if "number" in field.types else _whole_number
    return Typed


def _whole_number(text: str) -> Typed:
    return Grouped(text) if _GROUPED.fullmatch(text.strip()) else Typed(text)


def _number(text: str) -> Typed:
    if _DECIMAL_COMMA.fullmatch(text.strip()) and not _GROUPED.fullmatch(text.strip()):
        return Typed(text.replace(",", "."))
    return _whole_number(text)
