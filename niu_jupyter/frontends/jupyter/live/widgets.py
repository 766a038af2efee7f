"""Makes stock widgets, and keeps hold of them so that every one gets closed."""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any
from uuid import uuid4

import ipywidgets

from .clock import clock
from .open_widgets import open_ids

Widget = Any  # ipywidgets has no types

# A click can overtake the last edit, which the browser holds until the one before is acknowledged.
INPUT_SETTLES = 0.25


class Widgets:
    """A factory for stock widgets, which remembers them so that they can be closed together."""

    def __init__(self) -> None:
        self._all: list[Widget] = []
        self._styles: dict[type, Widget] = {}
        # Each layout and style is a widget with its own messages, so they are shared.
        self._layout = self._open(ipywidgets.Layout)

    def make(self, kind: str, *css: str, **traits: Any) -> Widget:
        """Create a widget of the ipywidgets class `kind`, with these CSS classes and traits."""
        widget_type = getattr(ipywidgets, kind)
        if style_trait := getattr(widget_type, "style", None):
            style = style_trait.klass
            if style not in self._styles:
                self._styles[style] = self._open(style)
            traits["style"] = self._styles[style]
        size = len(traits.get("value", "")) if "HTML" in kind else 0
        return self._open(widget_type, size, layout=self._layout, _dom_classes=css, **traits)

    def html(self, value: str = "", *css: str, maths: bool = False) -> Widget:
        return self.make("HTMLMath" if maths else "HTML", "niu-html", *css, value=value)

    def button(self, label: str, on_click: Callable[[], None], *css: str, **traits: Any) -> Widget:
        button = self.make("Button", *css, description=label, **traits)
        button.on_click(lambda _: on_click())
        return button

    def close(self, at_once: int = 0, but: Widget | None = None) -> None:
        """Close `at_once` widgets now and the rest over later frames, since each costs a message.

        The widget `but` stays open, with its contents. A box is closed before its children, because
        a closed widget in an open box breaks a page that reloads.
        """
        shared = [self._layout, *self._styles.values()]
        held = {child for widget in self._all for child in getattr(widget, "children", ())}
        tops = [widget for widget in self._all if widget not in held and widget not in shared]
        closing = [widget for top in tops if top is not but for widget in _with_contents(top)]
        context = copy_context()
        for count, widget in enumerate(closing if but else closing + shared):
            if count < at_once:
                _close(widget)
            else:
                clock.eventually(partial(_close, widget), context)
        self._all.clear()

    def _open(self, kind: Callable[..., Widget], size: int = 0, **traits: Any) -> Widget:
        open_ids.add(model_id := uuid4().hex)  # the tap knows it before the page does
        self._all.append(widget := kind(model_id=model_id, **traits))
        clock.charge(size)
        return widget


class Column:
    """A growing list of widgets. They sit in groups, so that adding one does not resend all."""

    GROUP = 24

    def __init__(self, widgets: Widgets, *css: str) -> None:
        self._widgets = widgets
        self.box = widgets.make("Box", *css)

    def append(self, *added: Widget) -> Widget:
        """Add widgets at the end, and return the group that holds them."""
        groups = self.box.children
        if groups and len(groups[-1].children) < self.GROUP:
            put(groups[-1], "children", (*groups[-1].children, *added))
        else:
            group = self._widgets.make("Box", "niu-flow", children=added)
            put(self.box, "children", (*groups, group))
        return self.box.children[-1]


def put(widget: Widget, trait: str, value: Any) -> None:
    """Set a widget's trait if the value differs, and count the message against the clock."""
    if getattr(widget, trait) != value:
        setattr(widget, trait, value)
        clock.charge(len(value) if isinstance(value, str) else 0)


def _with_contents(widget: Widget) -> Iterator[Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _with_contents(child)


def _close(widget: Widget) -> None:
    if widget.comm is not None:
        open_ids.discard(widget.model_id)
        widget.close()
        clock.charge()
