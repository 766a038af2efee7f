"""Asks for a form's fields one by one, with input()."""

from collections.abc import Callable
from typing import Any

from ..core import forms
from ..core.text import as_text, visible


def fill_in(fields: list[forms.Field], read_line: Callable[[str], str]) -> dict[str, Any]:
    return {field.name: _field(field, read_line) for field in fields}


def _field(field: forms.Field, read_line: Callable[[str], str]) -> object:
    hints = [field.description, ", ".join(label for label, _ in field.options) or field.kind]
    hints += ["several, with commas"] if field.kind == "choices" else []
    hints += [] if field.default is None else [f"default {as_text(field.default)}"]
    prompt = visible(f"{field.label} ({'; '.join(filter(None, hints))}): ")
    while True:
        try:
            return forms.read(field, read_line(prompt) or field.default)
        except ValueError as problem:
            print(visible(f"{field.label} {problem}."))
