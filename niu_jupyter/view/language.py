"""Selects the display language, and translates messages into it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.phrases import Joined, Phrase
from ..core.text import one_line

if TYPE_CHECKING:
    from gettext import GNUTranslations

LANGUAGES = ("en", "es")  # each but the first has a file in locale/

_configured = ""
_english_only = ContextVar("english_only", default=False)


def say(message: str, plural: str = "", /, **values: Any) -> str:
    """Translate a literal message and fill in its values. `count` selects the plural form."""
    return _said(message, plural, values)


def translated(text: str, /, **values: Any) -> str:
    """Translate a Phrase or Joined, filling in any extra values. Return other text unchanged."""
    if isinstance(text, Phrase):
        return _said(text.message, text.plural, text.values | values)
    if isinstance(text, Joined):
        return translated(text.separator).join(map(translated, text.parts))
    return text


def unmistakable(number: str) -> str:
    """Outside English, pad 1.234 to 1.2340, so the point is not read as a thousands separator."""
    in_doubt = not is_english() and re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", number)
    return f"{number}0" if in_doubt else number


def is_english() -> bool:
    """Return whether messages are shown in English at the moment."""
    return _catalogue() is None


@contextmanager
def english() -> Iterator[None]:
    """Force English within the block, for text that a program reads."""
    token = _english_only.set(True)
    try:
        yield
    finally:
        _english_only.reset(token)


def configure(name: str) -> None:
    """Set the language from %config, or clear it with "". An unknown one raises ConfigError."""
    global _configured
    _require(name, "Niu.language")
    _configured = name.strip()


def check() -> None:
    """Raise ConfigError for an unknown NIU_LANGUAGE. Rendering just falls back on English."""
    if not _configured:
        _require(os.environ.get("NIU_LANGUAGE", ""), "NIU_LANGUAGE")


def _require(name: str, setting: str) -> None:
    if name.strip() and _code(name) not in LANGUAGES:
        choices = ", ".join(LANGUAGES)
        raise ConfigError(f"{setting} is {one_line(name, 40)!r}. Choose from: {choices}.")
    _load(name)  # load now, so that no repaint waits for it


def _code(name: str) -> str:
    return re.split(r"[-_.@]", name.strip().lower())[0]


def _said(message: str, plural: str, values: dict[str, Any]) -> str:
    if (catalogue := _catalogue()) is None:
        return (plural if plural and values["count"] != 1 else message).format_map(values)
    if plural:
        count = values["count"]  # a schema's bound can be any number
        words = catalogue.ngettext(message, plural, count if isinstance(count, int) else 2)
    else:
        words = catalogue.gettext(message)
    return words.format_map({name: _value(value) for name, value in values.items()})


def _value(value: Any) -> Any:
    if isinstance(value, float) and (figure := unmistakable(str(value))) != str(value):
        from decimal import Decimal  # unlike float, it keeps the trailing zero

        return Decimal(figure)
    return translated(value)


def _catalogue() -> "GNUTranslations | None":
    name = _configured or os.environ.get("NIU_LANGUAGE")
    return _load(name) if name and not _english_only.get() else None


@cache
def _load(name: str) -> "GNUTranslations | None":
    if (code := _code(name)) not in LANGUAGES[1:]:
        return None
    from gettext import GNUTranslations
    from importlib.resources import files
    from io import BytesIO

    import polib

    source = (files(__package__) / "locale" / f"{code}.po").read_text(encoding="utf-8")
    return GNUTranslations(BytesIO(polib.pofile(source).to_binary()))
