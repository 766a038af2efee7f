"""Asks for a form's fields one by one, with input()."""

from collections.abc import Callable
from typing import Any

from ...core import forms
from ...core.text import visible
from ...view.field_hints import hints

# Enter alone keeps the default, so removing it needs a sign.
EMPTY = '""'


def fill_in(fields: list[forms.Field], read_line: Callable[[str], str]) -> dict[str, Any]:
    return {field.name: _field(field, read_line) for field in fields}


def _field(field: forms.Field, read_line: Callable[[str], str]) -> forms.Typed:
    remarks = hints(field)
    if field.default_text:
        remarks.append(f"default {field.default_text}")
        if not forms.check([field], {field.name: ""})[1]:
            remarks.append(f"{EMPTY} for none")
    prompt = visible(f"{field.label} ({'; '.join(remarks) or 'text'}): ")
    while True:
        line = read_line(prompt)
        answer = forms.Typed("" if line.strip() == EMPTY else line or field.default_text)
        _, problems = forms.check([field], {field.name: answer})
        if not problems:
            return answer
        print(visible(problems[0]))
