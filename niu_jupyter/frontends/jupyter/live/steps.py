"""One block of steps while it grows. An update redraws only the rows that changed.

Redrawing a <details> closes it. So each one is an empty widget of its own, and the style sheet lays
its line over it, and hides its content while it is closed.
"""

from collections.abc import Sequence
from dataclasses import replace
from html import escape

from ....core.calls.steps import Step
from ....core.turn.state import TurnState
from ....view.flow import steps
from ....view.language import say
from ....view.markup import tag
from .widgets import Column, Widget, Widgets, put

FLOOD = 12  # more new rows than this in one frame share widgets
LIVE_REASONING = 4_000
LIVE_CALLS = 24  # of one step; the finished output has them all

Nodes = dict[str, Widget]


class LiveSteps:
    """The widgets of a block's step tree. Its steps are known by their index in the turn."""

    def __init__(self, widgets: Widgets) -> None:
        self._widgets = widgets
        self.box = widgets.make("Box", "niu-flow")
        self.is_folded = False
        self._rows: dict[int, tuple[Widget, Nodes | list[int]]] = {}

    def paint(self, state: TurnState, own: list[int], changed: set[int], is_done: bool) -> None:
        """Redraw the changed rows, and add the new ones. A block that is done folds."""
        self.is_folded = is_done
        if not own:
            return
        if not self._rows:
            self._switch = self._widgets.html("", "niu-switch")
            self._count = self._widgets.html()
            self._column = Column(self._widgets, "niu-flow", "niu-tree")
            put(self.box, "children", (self._switch, self._count, self._column.box))
        for index in sorted(changed & self._rows.keys()):
            holder, content = self._rows[index]
            if isinstance(content, list):
                put(holder, "value", _whole(state, content))
            else:
                self._update(holder, content, _nodes(state, index))
        self._add(state, own[len(self._rows) :])
        shown = _shown(state, own)
        put(self._switch, "value", _switch("niu-steps", not is_done) if shown else "")
        put(self._count, "value", tag("div", "niu-count", steps.summary(shown)) if shown else "")

    def _add(self, state: TurnState, fresh: list[int]) -> None:
        flood = fresh[:-FLOOD]
        for start in range(0, len(flood), Column.GROUP):
            shared = flood[start : start + Column.GROUP]
            widget = self._widgets.html(_whole(state, shared))
            self._column.append(widget)
            self._rows |= dict.fromkeys(shared, (widget, shared))
        for index in fresh[-FLOOD:]:
            nodes = {n: self._widgets.html(*node) for n, node in _nodes(state, index).items()}
            self._rows[index] = self._column.append(*nodes.values()), nodes

    def _update(self, group: Widget, nodes: Nodes, wanted: dict[str, tuple[str, str]]) -> None:
        for name in nodes.keys() - wanted.keys():
            put(nodes[name], "value", "")
        for name, (html, css) in wanted.items():
            if name in nodes:
                put(nodes[name], "value", html)
                continue
            siblings = list(group.children)
            place = siblings.index([*nodes.values()][-1]) + 1
            nodes[name] = self._widgets.html(html, css)
            put(group, "children", (*siblings[:place], nodes[name], *siblings[place:]))


def _shown(state: TurnState, indexes: Sequence[int]) -> list[Step]:
    rows = state.steps.rows
    return [rows[at] for at in indexes if steps.is_shown(rows[at], bool(state.code_runs))]


def _whole(state: TurnState, indexes: list[int]) -> str:
    return "".join(row.html for step in _shown(state, indexes) for row in steps.rows(step, False))


def _switch(css: str, is_open: bool) -> str:
    name = escape(say("Steps"))
    indent = ' style="margin-left:14px"' if css == "niu-node" else ""
    summary = f'<summary aria-label="{name}"></summary>'
    return f'<details class="{css}"{indent}{" open" * is_open}>{summary}</details>'


def _nodes(state: TurnState, index: int) -> dict[str, tuple[str, str]]:
    """Return the HTML and the CSS class of each widget that shows a part of this step."""
    step = state.steps.rows[index]
    if not step.finished and len(step.text) > LIVE_REASONING:
        step = replace(step, text="…" + step.text[-LIVE_REASONING:])
    is_shown = steps.is_shown(step, bool(state.code_runs))
    rows = steps.rows(step, False, LIVE_CALLS) if is_shown else [steps.StepRow("")]
    nodes = {}
    for at, (line, body) in enumerate(rows):
        nodes[f"switch {at}"] = _switch("niu-node", False) if body else "", "niu-switch"
        head = tag("div", "niu-step niu-beside" if body else "niu-step", line)
        nodes[f"row {at}"] = head + tag("div", "niu-body", body), "niu-row"
    return nodes
