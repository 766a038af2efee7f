"""The inputs of a card: a form's fields, free text, or feedback on a plan."""

import time
from collections.abc import Callable
from datetime import date
from typing import Any

from ..core.forms import Field
from ..core.text import as_text, visible
from .markup import literal, tag
from .widgets import Widget, Widgets

# A widget's description is HTML in ipywidgets 7, and maths in every version.
_LOOKALIKES = str.maketrans("<>&$\\", "\uff1c\uff1e\uff06\uff04\uff3c")
_HINTS = {"integer": "a whole number", "number": "a number", "date-time": "2026-09-01 14:30"}


class Form:
    def __init__(self, widgets: Widgets) -> None:
        self._widgets = widgets
        self._readers: dict[str, Callable[[], Any]] = {}
        self.children: list[Widget] = []
        self.inputs: list[Widget] = []
        self.last_edit = 0.0

    def values(self) -> dict[str, Any]:
        return {name: read() for name, read in self._readers.items()}

    def add_text_box(self, name: str, label: str) -> None:
        box = self._input("Textarea", label, rows=2)
        self._readers[name] = lambda: box.value.strip()

    def add(self, field: Field) -> None:
        label, default = field.label + " *" * field.required, field.default
        if field.kind == "choices":
            self.children.append(self._widgets.html(tag("div", "niu-group", literal(label))))
            boxes = [
                (self._input("Checkbox", name, value=value in (default or ()), indent=False), value)
                for name, value in field.options
            ]
            for box, _ in boxes:
                box.add_class("niu-option")
            self._readers[field.name] = lambda: [value for box, value in boxes if box.value]
        elif field.kind == "choice" or (field.kind == "boolean" and default is None):
            options = [("", None), *(field.options or [("Yes", True), ("No", False)])]
            names = [(visible(name), position) for position, (name, _) in enumerate(options)]
            chosen = [value for _, value in options].index(default)
            menu = self._input("Dropdown", label, options=names, value=chosen)
            self._readers[field.name] = lambda: options[menu.value or 0][1]
        else:
            widget = self._single(field, label, default)
            self._readers[field.name] = lambda: widget.value
        if field.description:
            hint = tag("small", "niu-dim", literal(field.description))
            self.children.append(self._widgets.html(f"<div>{hint}</div>"))

    def _single(self, field: Field, label: str, default: Any) -> Widget:
        if field.kind == "boolean":
            return self._input("Checkbox", field.label, value=default, indent=False)
        if field.kind == "date":
            return self._input("DatePicker", label, value=default and date.fromisoformat(default))
        # Numbers are typed as text, because a number widget cannot be left empty.
        text = "" if default is None else as_text(default)
        kind = "Textarea" if field.kind == "json" or "\n" in text else "Text"
        hint = "JSON" if field.kind == "json" else _HINTS.get(field.kind, "")
        return self._input(kind, label, value=text, placeholder=hint)

    def _input(self, kind: str, label: str, **traits: Any) -> Widget:
        description = visible(label).translate(_LOOKALIKES)
        widget = self._widgets.make(kind, "niu-input", description=description, **traits)
        widget.observe(self._edited, "value")
        self.children.append(widget)
        self.inputs.append(widget)
        return widget

    def _edited(self, _: object) -> None:
        self.last_edit = time.monotonic()
