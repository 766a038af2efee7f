"""The language in which turns are drawn, and the functions that say a message in it."""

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
    """A literal message, translated and filled. With a plural, the value `count` picks the form."""
    return _said(message, plural, values)


def translated(text: str, /, **values: Any) -> str:
    """A phrase in the chosen language, filled with any more values. Other text stays as it is."""
    if isinstance(text, Phrase):
        return _said(text.message, text.plural, text.values | values)
    if isinstance(text, Joined):
        return translated(text.separator).join(map(translated, text.parts))
    return text


def unmistakable(number: str) -> str:
    """Outside English 1.234 may read as a thousand and more, which 1.2340 cannot."""
    in_doubt = not is_english() and re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", number)
    return f"{number}0" if in_doubt else number


def is_english() -> bool:
    return _catalogue() is None


@contextmanager
def english() -> Iterator[None]:
    """For words that a program reads."""
    token = _english_only.set(True)
    try:
        yield
    finally:
        _english_only.reset(token)


def configure(name: str) -> None:
    """Take the choice of %config, or forget it with "". An unknown one changes nothing."""
    global _configured
    _require(name, "Niu.language")
    _configured = name.strip()


def check() -> None:
    """Refuse an unknown NIU_LANGUAGE. Drawing never does: it falls back on English."""
    if not _configured:
        _require(os.environ.get("NIU_LANGUAGE", ""), "NIU_LANGUAGE")


def _require(name: str, setting: str) -> None:
    if name.strip() and _code(name) not in LANGUAGES:
        choices = ", ".join(LANGUAGES)
        raise ConfigError(f"{setting} is {one_line(name, 40)!r}. Choose from: {choices}.")
    _load(name)  # here, so that no frame waits for it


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
        from decimal import Decimal  # it keeps the last zero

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
