"""A running turn from top to bottom: its finished blocks, and the text that still streams."""

from ....core.turn.state import TurnState
from ....view import record, saved
from ....view.flow.blocks import Blocks, Text, Work
from ....view.markdown.settled import Settled
from .answer import LiveAnswer
from .steps import LiveSteps
from .widgets import Column, Widget, Widgets, put


class LiveFlow:
    """The widgets of a turn's blocks, above those of the rest of its answer."""

    def __init__(self, widgets: Widgets, commands: bool) -> None:
        self._widgets = widgets
        self._commands = commands
        self._column = Column(widgets, "niu-flow")
        self._answer = LiveAnswer(widgets)
        self.boxes = self._column.box, self._answer.box
        self._blocks = Blocks()
        self._texts: list[Widget] = []
        self._works: dict[Work, tuple[LiveSteps, Widget]] = {}
        self._work_of: dict[int, Work] = {}  # by each step's index
        self._unsettled: set[Work] = set()  # those that have yet to fold, or to show a decision
        self._changes = 0
        self._has_rest = False

    @property
    def settled(self) -> Settled:
        return self._answer.settled

    def paint(self, state: TurnState, only_text: bool, has_cards: bool) -> None:
        """Draw what is new. While cards are open, nothing folds, so that they stay in place."""
        blocks = self._blocks
        if blocks.rest and blocks.rest > state.order[-1].at:  # the answer was rewritten
            blocks.rest = 0
            while self._texts:
                put(self._texts.pop(), "value", "")
        last = blocks.all[-1:]
        fresh = blocks.catch_up(state)
        text = state.text if any(isinstance(each, Text) for each in fresh) else ""
        for block in fresh:
            if isinstance(block, Work):
                self._works[block] = steps, decided = LiveSteps(self._widgets), self._widgets.html()
                self._column.append(steps.box, decided)
                continue
            html = saved.block_html(state, block, text, self._commands)
            self._column.append(widget := self._widgets.html(html, maths=True))
            self._texts += [widget] if isinstance(block, Text) else []
        self._answer.paint(state.fragments, blocks.rest)
        had_rest, self._has_rest = self._has_rest, state.length > blocks.rest
        if not only_text or had_rest != self._has_rest:
            self._paint_works(state, [e for e in (*last, *fresh) if isinstance(e, Work)], has_cards)

    def _paint_works(self, state: TurnState, growing: list[Work], has_cards: bool) -> None:
        changed = set(state.steps.changes[self._changes :])
        self._changes = len(state.steps.changes)
        self._work_of |= {at: work for work in growing for at in work.steps}
        rows = state.steps.rows
        for work in {*growing, *self._unsettled, *map(self._work_of.__getitem__, changed)}:
            steps, decided = self._works[work]
            is_followed = work is not self._blocks.all[-1] or self._has_rest
            is_done = is_followed and all(rows[at].finished for at in work.steps)
            is_done = steps.is_folded or (is_done and not has_cards)
            steps.paint(state, work.steps, changed, is_done)
            if not has_cards:
                put(decided, "value", record.html(work.askings, rows, False))
            is_decided = not (has_cards or any(each.unsettled for each in work.askings))
            (self._unsettled.discard if is_done and is_decided else self._unsettled.add)(work)
