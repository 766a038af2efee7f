"""Finds the text of one object as a notebook shows it, or refuses an object that has none."""

import datetime
import inspect
import numbers
import re
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from ..core.errors import UsageError
from ..core.text import as_text
from .frames import library_of

_LABEL = re.compile(r"<[^\n]*>")
_NO_TEXT = re.compile(r"<[^\n]{1,200} at 0x[0-9a-fA-F]+>|<[\w.]+ object>")
# Their repr only wraps their str in the name of the type.
_PLAIN = (str, numbers.Number, datetime.date, datetime.time, datetime.timedelta, PurePath, UUID)
_DRAWING_LIBRARIES = {"matplotlib", "seaborn", "plotly", "altair", "bokeh", "PIL"}
_MEDIA = {"IPython.Audio", "IPython.Video", "IPython.IFrame"}
_PICTURES = ("_repr_png_", "_repr_jpeg_", "_repr_svg_")
_TEXTS = ("_repr_markdown_", "_repr_latex_", "_repr_json_", "_repr_html_")


def text_of(value: Any) -> str:
    """Return an object's text, much as a notebook would show it.

    Raises UsageError for a widget, an iterator, a picture, or an object with only a default repr.
    """
    if isinstance(value, _PLAIN) or library_of(value) == "numpy":
        return str(value)
    kind = type(value)
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    if "ipywidgets.Widget" in bases:
        raise _refusal(value, "is a widget. Name what it holds, such as its .value")
    if isinstance(value, Iterator | AsyncIterator):
        raise _refusal(value, "would be used up. Read it into a variable first")
    drawn = any(base.partition(".")[0] in _DRAWING_LIBRARIES for base in bases)
    if drawn or bases & _MEDIA:
        raise _refusal(value, "is not text. Name the data behind it instead")
    text = _shown(value)
    if _LABEL.fullmatch(text) and any(hasattr(kind, method) for method in _PICTURES):
        raise _refusal(value, "is not text. Name the data behind it instead")
    if _LABEL.fullmatch(text):
        text = _rich_text(value) or text
    if _NO_TEXT.fullmatch(text):
        raise _refusal(value, "has no text. Name the data in it instead")
    return text


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dataclass, model, named tuple or namespace, or else None.

    A dataclass or model with its own repr also gives None, since it may hide fields on purpose.
    """
    kind = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if hasattr(kind, "__repr_args__") and kind.__repr__.__module__.startswith("pydantic."):
        return dict(value.__repr_args__())
    if is_dataclass(kind) and kind.__str__ is object.__str__:
        code = getattr(inspect.unwrap(kind.__repr__), "__code__", None)
        if code and code.co_filename == "<string>":  # as the decorator generated it
            return {each.name: getattr(value, each.name) for each in fields(kind) if each.repr}
    return None


def in_order(items: set[Any] | frozenset[Any]) -> list[Any]:
    """Sort a set. Its own order changes with each kernel, and so would a prompt that holds it."""
    if all(type(item) in (int, float) for item in items):
        return sorted(items)
    return sorted(items, key=_sort_key)


def _sort_key(item: Any) -> str:
    if isinstance(item, frozenset | tuple):
        return repr(list(map(_sort_key, in_order(item) if isinstance(item, frozenset) else item)))
    return repr(item)


def _shown(value: Any) -> str:
    printer = sys.modules.get("IPython.lib.pretty")
    if printer and hasattr(type(value), "_repr_pretty_"):
        return str(printer.pretty(value))
    # The str of an exception leaves out what kind it is.
    return repr(value) if isinstance(value, BaseException) else str(value)


def _rich_text(value: Any) -> str:
    for method in _TEXTS:
        if hasattr(type(value), method) and (shown := getattr(value, method)()):
            return as_text(shown[0] if isinstance(shown, tuple) else shown)
    return ""


def _refusal(value: Any, why: str) -> UsageError:
    return UsageError(f"This {type(value).__name__} {why}.")
