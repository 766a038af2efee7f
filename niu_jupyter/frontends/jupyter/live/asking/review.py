"""Many open calls as a table, in which ticked lines are decided together.

Only the visible page has widgets. A tick belongs to its call and not to its place, so a line that
moves takes its tick along.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .....core.calls.actions import Reply
from .....core.errors import UsageError
from .....core.text import one_line
from .....core.turn.state import Asking
from .....engine.turn.run import Run
from .....runtime import loop
from .....view import review
from .....view.language import say
from .....view.markup import literal, tag
from ..widgets import INPUT_SETTLES, Widget, Widgets, put

Key = tuple[Run, str]
PAGE = 15


class Table:
    """The review table: a line for each open call, with a filter, paging and bulk decisions."""

    def __init__(
        self, widgets: Widgets, repaint: Callable[[], None], defer: Callable[[], None]
    ) -> None:
        self.opened: set[Key] = set()  # lines whose Open button was clicked, which also get a card
        self._repaint = repaint
        self._defer = defer
        self._lines: dict[Key, tuple[review.Line, Asking]] = {}
        self._columns: list[str] = []
        self._ticked: set[Key] = set()
        self._being_edited: set[Key] = set()
        self._shown: dict[Key, tuple[Widgets, Widget]] = {}
        self._page = 0
        self._widgets = widgets
        self._order: tuple[int, bool] | None = None  # the column to sort by, and whether downwards
        self._sorters: list[Widget] = []
        self._filter = widgets.make("Text", placeholder=say("Filter"))
        self._filter.observe(self._filtered, "value")
        self._all = widgets.button("", self._tick_all)
        self._place = widgets.html()
        turners = [
            widgets.button(sign, partial(self._turn_page, step), "niu-turner")
            for sign, step in (("←", -1), ("→", 1))
        ]
        self._sums = widgets.html()
        self._head = widgets.make("Box", "niu-head")
        self._rows = widgets.make("Box", "niu-grid")
        self._deciders = {
            yes: widgets.button("", partial(self._click, yes), button_style="primary" * yes)
            for yes in (True, False)
        }
        self._defer_button = widgets.button(say("Later"), self._defer_the_rest)
        # The buttons are above the lines, so they stay in place as the lines go.
        bars = [
            (self._filter, self._all, turners[0], self._place, turners[1]),
            (*self._deciders.values(), self._defer_button),
        ]
        top = [widgets.make("HBox", "niu-buttons", children=each) for each in bars]
        children = (*top, self._sums, self._rows)
        self.box = widgets.make("Box", "niu-block", "niu-card", "niu-review", children=children)

    def paint(
        self,
        waiting: dict[Key, Asking],
        label: Callable[[Run], str],
        card_of: Callable[[Key], Widget | None],
        being_edited: set[Key],
    ) -> None:
        """Redraw the current page and the buttons for the calls that are waiting now."""
        self._being_edited = being_edited
        for key in self._lines.keys() - waiting.keys():
            del self._lines[key]
        for key, asking in waiting.items():
            if key not in self._lines:
                line = review.Line.of(label(key[0]), asking.ask)
                self._lines[key] = line, asking
                self._columns += [name for name in line.cells if name not in self._columns]
        del self._columns[review.MOST_COLUMNS :]
        self._ticked &= waiting.keys()
        matching = self._matching()
        self._page = max(0, min(self._page, (len(matching) - 1) // PAGE))
        self._paint_head()
        self._paint_lines(matching[self._page * PAGE :][:PAGE], card_of)
        pages = max(1, math.ceil(len(matching) / PAGE))
        place = f"{self._page + 1} / {pages}"
        put(self._place, "value", tag("small", "niu-dim", literal(place)))
        ticked = [self._lines[key][0] for key in self._ticked]
        about = review.about_the_ticks(ticked, len(self._ticked - set(matching)), self._columns)
        put(self._sums, "value", f'<div class="niu-sums">{about}</div>')
        put(
            self._all,
            "description",
            say("Untick all")
            if self._shows_a_tick()
            else say("Tick all {number}", number=len(matching)),
        )
        put(
            self._deciders[True],
            "description",
            say("Approve {number}", number=len(self._chosen(True))),
        )
        put(self._deciders[False], "description", say("Reject {number}", number=len(self._ticked)))
        for yes, button in self._deciders.items():
            put(button, "disabled", not self._chosen(yes))
        put(self._defer_button, "disabled", not any(run.can_defer for run, _ in waiting))

    def close(self) -> None:
        self._paint_lines([], lambda _: None)

    def _matching(self) -> list[Key]:
        sought = self._filter.value.strip()
        keys = [key for key, (line, _) in self._lines.items() if not sought or line.holds(sought)]
        if self._order:
            column, downwards = self._order
            keys.sort(
                key=lambda k: self._lines[k][0].sort_key(column, self._columns), reverse=downwards
            )
        return keys

    def _shows_a_tick(self) -> bool:
        return not self._ticked.isdisjoint(self._matching())

    def _paint_head(self) -> None:
        names = [say("row"), say("prompt"), say("tool"), *self._columns]
        for at in range(len(self._sorters), len(names)):
            self._sorters.append(self._widgets.button("", partial(self._sort_by, at - 1)))
        marks = {} if not self._order else {self._order[0] + 1: " ↓" if self._order[1] else " ↑"}
        for at, (button, name) in enumerate(zip(self._sorters, names, strict=True)):
            put(button, "description", one_line(name, 40) + marks.get(at, ""))
        put(self._head, "children", tuple(self._sorters))
        put(self._rows, "_dom_classes", ("niu-grid", f"niu-columns-{len(names) - 1}"))

    def _sort_by(self, column: int) -> None:
        """Sort by a column, or turn its order round. The first one restores the rows' own."""
        self._order = None if column < 0 else (column, self._order == (column, False))
        self._page = 0
        self._repaint()

    def _chosen(self, yes: bool) -> list[Key]:
        """Return the ticked lines that Approve (if `yes`) or Reject would decide.

        Approve leaves out a clipped line, a repeat and a call that is being edited, which can be
        approved only on their own cards.
        """
        ticked = self._ticked - self._being_edited if yes else self._ticked
        lines = ((key, *self._lines[key]) for key in self._lines if key in ticked)
        return [
            key
            for key, line, asking in lines
            if not (yes and (line.is_clipped(self._columns) or _is_repeat(asking)))
        ]

    def _paint_lines(self, keys: list[Key], card_of: Callable[[Key], Widget | None]) -> None:
        for key in keys:
            self._shown[key] = self._shown.get(key) or self._new_line(key)
            line, asking = self._lines[key]
            tick, cells, _ = self._shown[key][1].children
            put(tick, "value", key in self._ticked)
            put(cells, "value", line.html(self._columns, _is_repeat(asking)))
        lines = (each for key in keys for each in (self._shown[key][1], card_of(key)) if each)
        put(self._rows, "children", (self._head, *lines))
        for key in self._shown.keys() - keys:
            self._shown.pop(key)[0].close()

    def _new_line(self, key: Key) -> tuple[Widgets, Widget]:
        widgets = Widgets()
        tick = widgets.make("Checkbox", indent=False, value=key in self._ticked)
        tick.observe(partial(self._tick, key), "value")
        children = tick, widgets.html(), widgets.button(say("Open"), partial(self._open, key))
        return widgets, widgets.make("HBox", "niu-line", children=children)

    def _tick(self, key: Key, change: dict[str, bool]) -> None:
        if change["new"]:
            self._ticked.add(key)
        else:
            self._ticked.discard(key)
        self._repaint()

    def _tick_all(self) -> None:
        self._ticked = set() if self._shows_a_tick() else self._ticked | set(self._matching())
        self._repaint()

    def _filtered(self, _: object) -> None:
        self._page = 0
        self._repaint()

    def _turn_page(self, step: int) -> None:
        self._page += step
        self._repaint()

    def _open(self, key: Key) -> None:
        self.opened.add(key)
        self._repaint()

    def _click(self, yes: bool) -> None:
        # A click can arrive before the last tick does, so wait. If a tick follows, the number on
        # the button was wrong, and nothing is decided.
        loop.get().call_later(INPUT_SETTLES, self._decide, yes, self._chosen(yes))

    def _decide(self, yes: bool, chosen: list[Key]) -> None:
        if chosen != self._chosen(yes):
            self._repaint()
            return
        # Clear every tick, so that a line which Approve left out is not decided by the next click.
        self._ticked.clear()
        for run, key in chosen:
            with suppress(UsageError):  # it is decided already, or has just become a repeat
                run.decisions.send(key, Reply(yes, by="table"))
        self._repaint()

    def _defer_the_rest(self) -> None:
        loop.get().call_later(INPUT_SETTLES, self._defer)  # after any decision that came before it


def _is_repeat(asking: Asking) -> bool:
    return asking.ask.person_only or asking.ask.approved_before
