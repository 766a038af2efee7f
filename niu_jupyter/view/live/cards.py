"""The cards on which a person decides."""

import time
from collections.abc import Callable
from functools import partial

from ...api.action import Pending
from ...client.engine.run import Run
from ...client.transport import loop
from ...core.errors import UsageError
from ...core.text import one_line
from ...core.turn.actions import NO, PLAN, QUESTION, YES, Reply
from .. import parts, wording
from ..markup import literal, tag
from ..undrawable import undrawable
from .form import Form
from .widgets import Widgets, put

# A click can overtake the last edit, which the browser holds until the one before is acknowledged.
INPUT_SETTLES = 0.25
# A decided card keeps its place this long, so that a double click cannot hit the next one.
LINGER = 0.7
MOST_DECIDED_KEPT = 30

_CLICKS_WAIT = "While another cell runs, clicks wait for it to end. The last one counts."


class Card:
    def __init__(
        self, widgets: Widgets, run: Run, pending: Pending, about: str, repaint: Callable[[], None]
    ) -> None:
        self.widgets = widgets
        self.settled_at: float | None = None
        self._pending, self._repaint, self._problem = pending, repaint, ""
        self._choice: bool | None = None  # clicked, and not yet sent
        self._clicks_wait, self._clicked_at = False, 0.0
        ask, self._form = pending.ask, Form(widgets)
        for field in pending.fields:
            self._form.add(field)
        if pending.takes_free_text:
            self._form.add_text_box("text", "Your answer")
        elif ask.kind == PLAN:
            self._form.add_text_box("text", "Feedback (optional)")
        self._buttons = {
            yes: widgets.button(
                words[ask.kind][0],
                partial(self._click, yes),
                button_style="primary" if yes else "",
            )
            for yes, words in ((True, YES), (False, NO))
            if ask.answerable and ask.kind in words
        }
        if not ask.answerable:
            self._buttons[False] = widgets.button("Stop", run.stop)
        self._status, self._outcome = widgets.html(), widgets.html()
        self._row = widgets.make("HBox", "niu-buttons", children=(*self._buttons.values(),))
        body = widgets.html(parts.ask(ask, about))
        children = (body, *self._form.children, self._status, self._row)
        self.box = widgets.make("Box", "niu-block", "niu-card", children=children)

    def paint(self, clicks_wait: bool) -> None:
        pending, self._clicks_wait = self._pending, clicks_wait
        locked = pending.stage != "open" or pending.reply is not None
        for widget in self._form.inputs:
            put(widget, "disabled", locked)
        for yes, button in self._buttons.items():
            other_in_doubt = pending.reply is not None and pending.reply.yes != yes
            put(button, "disabled", pending.stage != "open" or other_in_doubt)
        problem = self._problem
        if pending.error and not problem:
            problem = wording.failed_send(pending.error, in_doubt=pending.reply is not None)
        hint = tag("small", "niu-dim", _CLICKS_WAIT) if clicks_wait and not locked else ""
        put(self._status, "value", tag("div", "niu-error", literal(problem)) + hint)
        if not pending.unsettled and self.settled_at is None:
            self.settled_at = time.monotonic()
            put(self._outcome, "value", literal(str(pending.decision or "no longer open")))
            put(self._row, "children", (self._outcome,))
            put(self.box, "_dom_classes", (*self.box._dom_classes, "niu-settled"))
            loop.get().call_later(LINGER, self._repaint)

    def _click(self, yes: bool) -> None:
        if self._pending.stage != "open":
            return
        first, self._choice = self._choice is None, yes
        if self._clicks_wait:  # so a change of mind may be right behind this one
            self._clicked_at = time.monotonic()
        if first:
            self._decide()

    def _decide(self) -> None:
        last_input = max(self._form.last_edit, self._clicked_at)
        if (wait := last_input + INPUT_SETTLES - time.monotonic()) > 0:
            loop.get().call_later(wait, self._decide)
            return
        pending, yes = self._pending, self._choice is True
        self._choice, self._problem = None, ""
        try:
            same = pending.reply if pending.reply and pending.reply.yes == yes else None
            pending.send(same or self._reply(yes))
        except UsageError as error:
            self._problem = str(error) if pending.stage == "open" else ""
            self._repaint()

    def _reply(self, yes: bool) -> Reply:
        pending, values = self._pending, self._form.values()
        if pending.ask.kind == QUESTION and yes:
            return pending.answer(values["text"] if pending.takes_free_text else values)
        return Reply(yes, values["text"] if pending.ask.kind == PLAN else "")


class Cards:
    """The open cards of one turn or of many, oldest first."""

    def __init__(self, widgets: Widgets, repaint: Callable[[], None]) -> None:
        self.box = widgets.make("Box", "niu-flow")
        self._cards: dict[Pending, Card] = {}
        self._repaint = repaint
        self.clicks_wait = False

    def paint(self, runs: list[Run], intro: str = "") -> None:
        for run in runs:
            for pending in run.unsettled:
                if pending.for_person and pending.stage == "open" and pending not in self._cards:
                    about = intro + one_line(run.request.prompt, 80) if intro else run.label
                    self._open(run, pending, about)
        for card in self._cards.values():
            card.paint(self.clicks_wait)
        cutoff = time.monotonic() - LINGER + 0.01
        over = [
            p for p, card in self._cards.items() if card.settled_at and card.settled_at < cutoff
        ]
        # Removing a card would slide another one's button under the pointer.
        if len(over) == len(self._cards) or len(over) > MOST_DECIDED_KEPT:
            for pending in over:
                self._cards.pop(pending).widgets.close()
        put(self.box, "children", tuple(card.box for card in self._cards.values()))

    def _open(self, run: Run, pending: Pending, about: str) -> None:
        widgets = Widgets()
        try:
            self._cards[pending] = Card(widgets, run, pending, about, self._repaint)
        except Exception as error:
            widgets.close()
            run.stop(undrawable(error))

    def close(self, at_once: int) -> None:
        put(self.box, "children", ())
        while self._cards:
            self._cards.popitem()[1].widgets.close(at_once)
