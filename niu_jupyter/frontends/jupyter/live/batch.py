"""A batch while it runs: one bar, and the cards of all its turns."""

from html import escape

from ....engine.batch import Batch
from ....view.language import say
from ....view.markup import tag
from ....view.progress import label, standing, summary, warning
from .views import Bundle, Live
from .widgets import Widget, put


class LiveBatch(Live):
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        super().__init__(batch)

    def _build(self) -> tuple[Widget, ...]:
        self._bar = self._widgets.html()
        self._warning = self._widgets.html()
        self._cards.folds_early = True
        # Nothing above the cards may change its height, or they would move under the pointer.
        return self._bar, self._cards.box, self._warning

    def _paint(self, only_text: bool) -> None:
        batch = self._batch
        done = batch.outcomes.total()
        total = len(batch.records)
        name = escape(say("Prompts done"))
        bar = f'<progress aria-label="{name}" value="{done}" max="{total}"></progress>'
        put(self._bar, "value", f"<div>{bar}</div>" + tag("div", "niu-standing", standing(batch)))
        put(self._warning, "value", warning(batch))
        put(self._stop, "disabled", batch.stopping)

    def _paint_cards(self) -> None:
        self._cards.paint(self._batch.runs(), lambda run: label(self._batch.labels[run.record]))

    def _bundle(self) -> Bundle:
        return summary(self._batch)
