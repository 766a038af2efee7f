"""Asks for a form's fields one by one, with input()."""

import getpass
from collections.abc import Callable
from typing import Any

from ...core import forms
from ...core.forms.passwords import has_passwords
from ...core.text import visible
from ...view import typed_answers
from ...view.language import say, translated
from ...view.words.field_hints import hints

# What to type for an empty value, since Enter alone keeps the default.
EMPTY = '""'


def fill_in(fields: list[forms.Field], read_line: Callable[[str], str]) -> dict[str, Any]:
    """Ask for each field until its answer is valid, and return the answers by field name."""
    # Secrets are read with getpass, because a notebook saves what input() has read.
    return {f.name: _field(f, getpass.getpass if _is_secret(f) else read_line) for f in fields}


def _is_secret(field: forms.Field) -> bool:
    is_nested = field.kind in ("json", "mixed")
    return field.format == "password" or (is_nested and has_passwords(field.root))


def _field(field: forms.Field, read_line: Callable[[str], str]) -> forms.Typed:
    remarks = hints(field)
    read = typed_answers.reader(field)
    if field.default_text:
        remarks.append(say("default {default}", default=typed_answers.shown_default(field)))
        if not forms.check([field], {field.name: ""})[1]:
            remarks.append(say("{sign} for none", sign=EMPTY))
    prompt = visible(f"{field.label} ({'; '.join(remarks) or say('text')}): ")
    while True:
        line = read_line(prompt)
        answer = (
            read("" if line.strip() == EMPTY else line) if line else forms.Typed(field.default_text)
        )
        _, problems = forms.check([field], {field.name: answer})
        if not problems:
            return answer
        print(visible(translated(problems[0])))
