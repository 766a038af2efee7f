"""A batch while it runs: one bar, and the cards of all its turns."""

from html import escape

from ....engine.batches.batch import Batch
from ....engine.turn.run import Run
from ....view.language import say
from ....view.markup import tag
from ....view.progress import label, standing, summary, warning
from ....view.review import fits_a_line
from .asking.review import Table
from .views import Bundle, Live
from .widgets import Widget, put

MOST_CARDS = 8  # more open calls than this are shown as a table


class LiveBatch(Live):
    """The live output of a batch: a progress bar, and its turns' cards or a review table."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        super().__init__(batch)

    def _build(self) -> tuple[Widget, ...]:
        self._bar = self._widgets.html()
        self._warning = self._widgets.html()
        self._cards.folds_early = True
        # Nothing above the cards may change its height, or they would move under the pointer.
        self._table: Table | None = None
        self._place_for_table = self._widgets.make("Box", "niu-flow")
        return self._bar, self._place_for_table, self._cards.box, self._warning

    def _paint(self, only_text: bool) -> None:
        batch = self._batch
        done = batch.outcomes.total()
        total = batch.totals.rows
        name = escape(say("Prompts done"))
        bar = f'<progress aria-label="{name}" value="{done}" max="{total}"></progress>'
        put(self._bar, "value", f"<div>{bar}</div>" + tag("div", "niu-standing", standing(batch)))
        put(self._warning, "value", warning(batch))
        put(self._stop, "disabled", batch.stopping)

    def _paint_cards(self) -> None:
        runs = self._batch.runs()
        # Only turns that have given up their batch slot go in the table. Any other waiting turn
        # keeps its slot, so such cards cannot pile up.
        waiting = {
            (run, key): asking
            for run in runs
            if run.readmit and not run.stopping
            for key, asking in run.state.unsettled.items()
            if asking.needs_person and fits_a_line(asking.ask)
        }
        if not self._table and waiting and (self._batch.is_review or len(waiting) > MOST_CARDS):
            self._table = Table(self._widgets, self._touch, self._batch.defer)
            self._cards.close(0)
            put(self._place_for_table, "children", (self._table.box,))
            self._cards.in_the_table = self._table.opened
        self._cards.paint(
            runs, self._label, waiting.keys() - self._table.opened if self._table else ()
        )
        if self._table:
            self._table.paint(waiting, self._label, self._cards.box_of, self._cards.being_edited())

    def _label(self, run: Run) -> str:
        return label(self._batch.label_of(run))

    def _bundle(self) -> Bundle:
        if self._table:
            self._table.close()
        return summary(self._batch)
