"""The inputs of a card: a form's fields, free text, or feedback on a plan.

Every input but a checkbox and a short choice is a text box.
 We use no menus, because JupyterLab runs its one-letter
shortcuts, such as d d to delete the cell, while a menu has the focus. We use no date or number
widgets, because they hide what was typed when they cannot parse it.
"""

import time
from collections.abc import Callable
from typing import Any

from .....core.forms import Field, Typed
from .....core.forms.fields import is_a_short_choice
from .....core.forms.validation import same
from .....core.text import visible
from .....view import typed_answers
from .....view.language import say, translated
from .....view.markup import literal, tag
from .....view.words.field_hints import hints
from ..widgets import Widget, Widgets, put

# A widget's description is read as HTML in ipywidgets 7, and as maths in every version. So the
# special characters in a label are replaced with their full-width lookalikes.
_LOOKALIKES = str.maketrans("<>&$\\", "\uff1c\uff1e\uff06\uff04\uff3c")
_MARKUP = frozenset('<>"')
LONGEST_ON_ONE_LINE = 60
MOST_CHECKBOXES = 30


class Form:
    """The input widgets of one card, and the means to read their values."""

    def __init__(self, widgets: Widgets, on_enter: Callable[[], None] | None = None) -> None:
        self._widgets = widgets
        self._on_enter = on_enter
        self._hints: dict[str, tuple[Widget, str]] = {}  # by field name, each with its HTML
        self._readers: dict[str, Callable[[], Any]] = {}
        self._first_inputs: dict[str, Widget] = {}  # by field name
        self.children: list[Widget] = []
        self.inputs: list[Widget] = []
        self.last_edit = 0.0

    def values(self) -> dict[str, Any]:
        return {name: read() for name, read in self._readers.items()}

    def add_text_box(self, name: str, label: str, value: str = "", *css: str) -> None:
        rows = min(20, value.count("\n") + 2)
        box = self._input("Textarea", label, *css, value=value, rows=rows)
        self._readers[name] = lambda: box.value.strip()

    def add_line(self, name: str, label: str) -> None:
        box = self._input("Text", label)
        self._readers[name] = lambda: box.value.strip()

    def show_problems(self, problems: dict[str, str]) -> None:
        """Put each problem under its field, and move the focus to the first of those."""
        for name, (widget, hint) in self._hints.items():
            said = literal(f"✗ {problems[name]}") if name in problems else ""
            put(widget, "value", tag("div", "niu-wrong", said) + hint)
        if problems:
            self.focus(next(iter(problems)))

    def focus(self, name: str | None = None) -> None:
        """Move the focus to the named field, or else to the first.

        If it stayed on a button, keys typed next would run JupyterLab's shortcuts.
        """
        target = self._first_inputs.get(name or "") or next(iter(self.inputs), None)
        if target is not None and hasattr(target, "focus"):  # ipywidgets 7 cannot
            target.focus()

    def add(self, field: Field) -> None:
        """Add the inputs that suit this field, with a hint on what to enter."""
        label = f"{field.label} *" if field.required else field.label
        ticked = True
        earlier_inputs = len(self.inputs)
        if field.kind == "boolean" and field.default is not None:
            box = self._input("Checkbox", field.label, value=field.default, indent=False)
            self._readers[field.name] = lambda: box.value
        elif field.kind == "choices" and len(field.options) <= MOST_CHECKBOXES:
            self._add_checkboxes(field, label)
        elif is_a_short_choice(field):
            self._add_buttons(field, label)
        else:
            ticked = False
            self._add_typed(field, label)
        self._first_inputs[field.name] = self.inputs[earlier_inputs]
        hint = tag("small", "niu-dim", literal(" · ".join(hints(field, typed=not ticked))))
        hint = hint and f"<div>{hint}</div>"
        self.children.append(widget := self._widgets.html(hint))
        self._hints[field.name] = widget, hint

    def _add_buttons(self, field: Field, label: str) -> None:
        options = list(field.options)
        if not field.required and field.default is None:  # a pressed button cannot be released
            options.append((say("(left out)"), Typed("")))
        names = [visible(translated(name)).translate(_LOOKALIKES) for name, _ in options]
        usual = (at for at, (_, value) in enumerate(options) if same(value, field.default))
        buttons = self._input(
            "ToggleButtons",
            label,
            options=list(zip(names, range(len(names)), strict=True)),
            value=None if field.default is None else next(usual, None),
        )
        self._readers[field.name] = lambda: (
            Typed("") if buttons.value is None else options[buttons.value][1]
        )

    def _add_checkboxes(self, field: Field, label: str) -> None:
        self.children.append(self._widgets.html(tag("div", "niu-group", literal(label))))
        default = field.default if isinstance(field.default, list) else []
        values = [value for _, value in field.options]
        at_first = [any(same(value, each) for each in default) for value in values]
        boxes = [
            self._input("Checkbox", name, "niu-option", value=ticked, indent=False)
            for (name, _), ticked in zip(field.options, at_first, strict=True)
        ]

        def read() -> Any:
            if [box.value for box in boxes] == at_first:
                return Typed(field.default_text)
            chosen = [value for box, value in zip(boxes, values, strict=True) if box.value]
            return chosen or Typed("")

        self._readers[field.name] = read

    def _add_typed(self, field: Field, label: str) -> None:
        # The default is sent unless it is changed, so nothing in it may be hidden.
        shown = visible(typed_answers.shown_default(field))
        read = typed_answers.reader(field)
        if field.options:
            # Older front ends paste suggestions into the page as HTML. The hint lists these too.
            suggestions = [
                translated(name) for name, _ in field.options if _MARKUP.isdisjoint(name)
            ]
            box = self._input("Combobox", label, value=shown, options=suggestions)
        elif field.format == "password":
            box = self._input("Password", label, value=shown)
        elif field.kind == "json" or "\n" in shown or len(shown) > LONGEST_ON_ONE_LINE:
            box = self._input("Textarea", label, value=shown)
        else:
            box = self._input("Text", label, value=shown)
        self._readers[field.name] = lambda: (
            Typed(field.default_text) if box.value == shown else read(box.value)
        )

    def _input(self, kind: str, label: str, *css: str, **traits: Any) -> Widget:
        description = visible(label).translate(_LOOKALIKES)
        if kind not in ("Checkbox", "ToggleButtons"):
            # The browser then sends the whole text when the box loses focus, which is before the
            # click that took the focus away.
            traits["continuous_update"] = False
        widget = self._widgets.make(kind, "niu-input", *css, description=description, **traits)
        widget.observe(self._edited, "value")
        if kind in ("Text", "Password"):
            widget.on_msg(self._entered)
        self.children.append(widget)
        self.inputs.append(widget)
        return widget

    def _entered(self, *_: object) -> None:
        if self._on_enter:
            self._edited(None)  # the browser reports Enter before the text that was typed
            self._on_enter()

    def _edited(self, _: object) -> None:
        self.last_edit = time.monotonic()
