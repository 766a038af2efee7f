"""The open cards of one turn or of many."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...client.engine.run import Run
from ...client.transport import loop
from ...core.errors import undrawable
from ...core.turn.state import Asking
from .widgets import Widgets, put

if TYPE_CHECKING:
    from .card import Card

# A decided card keeps its place this long, so that a double click cannot hit the next one.
LINGER = 0.7
MOST_DECIDED_KEPT = 30


class Cards:
    """Oldest first."""

    def __init__(self, widgets: Widgets, repaint: Callable[[], None]) -> None:
        self.box = widgets.make("Box", "niu-flow")
        self._cards: dict[tuple[Run, str], Card] = {}
        self._repaint = repaint
        self.clicks_wait = False

    def paint(self, runs: list[Run], about: Callable[[Run], str] = lambda _: "") -> None:
        for run in runs:
            for key, asking in run.state.unsettled.items():
                if asking.needs_person and not run.stopping and (run, key) not in self._cards:
                    self._open(run, asking, about(run))
        for card in self._cards.values():
            was_open = card.settled_at is None
            card.paint(self.clicks_wait)
            if was_open and card.settled_at:
                loop.get().call_later(LINGER, self._repaint)
        cutoff = time.monotonic() - LINGER + 0.01
        over = [
            key for key, card in self._cards.items() if card.settled_at and card.settled_at < cutoff
        ]
        # Removing a card would slide another one's button under the pointer.
        if len(over) == len(self._cards) or len(over) > MOST_DECIDED_KEPT:
            for place in over:
                self._cards.pop(place).widgets.close()
        put(self.box, "children", tuple(card.box for card in self._cards.values()))

    def _open(self, run: Run, asking: Asking, about: str) -> None:
        widgets = Widgets()
        try:
            from .card import Card

            self._cards[run, asking.ask.key] = Card(widgets, run, asking, about, self._repaint)
        except Exception as error:
            widgets.close()
            run.stop(undrawable(error))

    def close(self, at_once: int) -> None:
        put(self.box, "children", ())
        while self._cards:
            self._cards.popitem()[1].widgets.close(at_once)
