"""The open cards of one turn or of many."""

import time
from collections.abc import Callable, Container
from typing import TYPE_CHECKING

from .....core.errors import undrawable
from .....core.turn.state import Asking
from .....engine.turn.run import Run
from .....runtime import loop
from ..widgets import Widget, Widgets, put

if TYPE_CHECKING:
    from .card import Card

# A decided card keeps its place this long, so that a double click cannot hit the next one.
LINGER = 0.7
MOST_DECIDED_KEPT = 30
# While other cards are open, decided ones are hidden only after this many seconds with no decision,
# so that nothing moves as a person goes down a list.
PAUSE = 1.5
# Cards that have moved ignore clicks for this long, since a click may have been aimed at another.
HELD = 0.7


class Cards:
    """A list of cards, oldest first. It opens one for each ask, and removes decided ones."""

    def __init__(self, widgets: Widgets, repaint: Callable[[], None]) -> None:
        self.box = widgets.make("Box", "niu-flow")
        self._cards: dict[tuple[Run, str], Card] = {}
        self._repaint = repaint
        self._held_until = 0.0
        self.clicks_wait = False
        self.in_the_table: Container[tuple[Run, str]] = ()  # cards that stand at their lines
        self.folds_early = False  # whether to hide decided cards while others are still open

    def paint(
        self,
        runs: list[Run],
        about: Callable[[Run], str] = lambda _: "",
        elsewhere: Container[tuple[Run, str]] = (),
    ) -> None:
        """Open cards for these runs' new asks, repaint all cards, and clear away decided ones.

        `about` gives the caption for a run's cards. The asks in `elsewhere` are shown in the review
        table, and get no card.
        """
        for run in runs:
            for key, asking in run.state.unsettled.items():
                is_shown = (run, key) in self._cards or (run, key) in elsewhere
                if asking.needs_person and not (run.stopping or is_shown):
                    self._open(run, asking, about(run))
        self._paint_each()
        decided = {key: card.settled_at for key, card in self._cards.items() if card.settled_at}
        quiet = time.monotonic() - max(decided.values(), default=0.0) + 0.01
        if len(decided) == len(self._cards) and not self.folds_early:
            if quiet > LINGER:
                self._drop(list(decided))
        elif quiet > PAUSE and (self.folds_early or len(decided) > MOST_DECIDED_KEPT):
            self._fold(list(decided))
        here = (card for key, card in self._cards.items() if key not in self.in_the_table)
        put(self.box, "children", tuple(card.box for card in here))

    def box_of(self, key: tuple[Run, str]) -> Widget | None:
        card = self._cards.get(key)
        return card.box if card else None

    def being_edited(self) -> set[tuple[Run, str]]:
        return {key for key, card in self._cards.items() if card.has_inputs}

    @property
    def _held(self) -> bool:
        return time.monotonic() < self._held_until

    def _paint_each(self) -> None:
        for card in self._cards.values():
            was_open = card.settled_at is None
            card.paint(self.clicks_wait, self._held)
            if was_open and card.settled_at:
                for wait in (LINGER, PAUSE):
                    loop.get().call_later(wait, self._repaint)

    def _fold(self, decided: list[tuple[Run, str]]) -> None:
        if all(self._cards[key].folded for key in decided):
            return
        # Hold every card, and do so before any moves: a page that gets shorter may also scroll.
        self._held_until = time.monotonic() + HELD
        loop.get().call_later(HELD + 0.01, self._repaint)
        self._paint_each()
        for key in decided:
            self._cards[key].fold()
        # A page redraws every card below one that is dropped, and loses what is being typed.
        still_open = [card for card in self._cards.values() if not card.folded]
        too_many = len(decided) > MOST_DECIDED_KEPT
        if not still_open or (too_many and not any(card.has_inputs for card in still_open)):
            self._drop(decided)

    def _drop(self, keys: list[tuple[Run, str]]) -> None:
        for key in keys:
            self._cards.pop(key).widgets.close()

    def _open(self, run: Run, asking: Asking, about: str) -> None:
        widgets = Widgets()
        try:
            from .card import Card

            card = Card(widgets, run, asking, about, self._repaint, self._held)
            self._cards[run, asking.ask.key] = card
        except Exception as error:
            widgets.close()
            run.stop(undrawable(error))

    def close(self, at_once: int) -> None:
        put(self.box, "children", ())
        while self._cards:
            self._cards.popitem()[1].widgets.close(at_once)
