"""The step tree while it grows. An update redraws only the rows that changed.

Redrawing a <details> closes it. So each node that can be opened is a widget of its own, apart from
what changes around it. If a node's content changes too, the content is a sibling widget, which the
style sheet hides while the node is closed.
"""

from html import escape

from ....core.turn.steps import Step, StepTree
from ....view import parts
from ....view.language import say
from ....view.markup import tag
from ....view.words import wording
from .widgets import Column, Widget, Widgets, put

FLOOD = 12  # more new rows than this in one frame share widgets
LIVE_REASONING = 4_000
LIVE_CALLS = 24  # of one step; the finished output has them all

_TREE_SWITCH = '<details class="niu-steps" open><summary aria-label="{}"></summary></details>'


class LiveSteps:
    """The widgets of a running turn's step tree."""

    def __init__(self, widgets: Widgets) -> None:
        self._widgets = widgets
        self.box = widgets.make("Box", "niu-flow")
        self._read = 0
        self._rows: list[tuple[Widget, dict[str, Widget]] | tuple[Widget, range]] = []

    def paint(self, tree: StepTree, turn_ended: bool) -> None:
        """Redraw the rows that have changed since the last call, and add the new ones."""
        changed = set(range(len(tree.rows)) if turn_ended else tree.changes[self._read :])
        self._read = len(tree.changes)
        known = len(self._rows)
        if not changed:
            return
        if not known:
            switch = self._widgets.html(_TREE_SWITCH.format(escape(say("Steps"))), "niu-switch")
            self._count = self._widgets.html()
            self._column = Column(self._widgets, "niu-flow", "niu-tree")
            put(self.box, "children", (switch, self._count, self._column.box))
        put(self._count, "value", tag("div", "niu-count", wording.steps(len(tree.rows))))
        for index in sorted(changed.intersection(range(known))):
            holder, content = self._rows[index]
            if isinstance(content, range):
                put(holder, "value", _whole(tree, content, turn_ended))
            else:
                self._update(holder, content, tree.rows[index], turn_ended)
        self._add(tree, range(known, len(tree.rows)), turn_ended)

    def _add(self, tree: StepTree, fresh: range, turn_ended: bool) -> None:
        flood = fresh[:-FLOOD]
        alone = fresh[-FLOOD:]
        for start in range(0, len(flood), Column.GROUP):
            shared = flood[start : start + Column.GROUP]
            widget = self._widgets.html(_whole(tree, shared, turn_ended))
            self._column.append(widget)
            self._rows += [(widget, shared)] * len(shared)
        for index in alone:
            nodes = {
                name: self._widgets.html(html, css)
                for name, html, css in _nodes(tree.rows[index], turn_ended)
            }
            self._rows.append((self._column.append(*nodes.values()), nodes))

    def _update(self, group: Widget, nodes: dict[str, Widget], step: Step, ended: bool) -> None:
        for name, html, css in _nodes(step, ended):
            if name in nodes:
                put(nodes[name], "value", html)
                continue
            siblings = list(group.children)
            place = siblings.index([*nodes.values()][-1]) + 1
            nodes[name] = self._widgets.html(html, css)
            put(group, "children", (*siblings[:place], nodes[name], *siblings[place:]))


def _whole(tree: StepTree, rows: range, turn_ended: bool) -> str:
    return "".join(parts.step(tree.rows[index], turn_ended) for index in rows)


def _nodes(step: Step, turn_ended: bool) -> list[tuple[str, str, str]]:
    """Return the name, HTML and CSS class of each widget that shows a part of this step."""
    nodes = [("head", parts.step_head(step, turn_ended), "niu-row")]
    for position, call in enumerate(step.tool_calls[:LIVE_CALLS]):
        nodes.append((f"call {position}", parts.tool_call(call), "niu-row"))
        if result := parts.tool_result(call):
            nodes.append((f"result {position}", result, "niu-row"))
    if (more := len(step.tool_calls) - LIVE_CALLS) > 0:
        words = say("… and {count:,} more", count=more)
        nodes.append(("more", tag("div", "niu-step niu-dim", words), "niu-row"))
    if step.text:
        whole = step.finished or len(step.text) <= LIVE_REASONING
        text = step.text if whole else "…" + step.text[-LIVE_REASONING:]
        nodes.append(("switch", parts.fold(say("reasoning"), ""), "niu-switch"))
        nodes.append(("reasoning", parts.reasoning(text), "niu-folded"))
    return nodes
