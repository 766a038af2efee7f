"""Where a reloaded page shows the turns of cells that were queued before it was loaded.

Such a page drops those cells' output, so they look as if they had not run. It does keep the widgets
that it was saved with, and this box is put inside them.
"""

from ....core.phrases import Phrase
from ....view import parts
from ....view.language import translated
from .widgets import Column, Widget, Widgets, put

_RUNNING = Phrase(
    "Cells that you ran before this page was loaded are still running. They look as if they had "
    "not run, and their turns show here."
)
ENDED = Phrase(
    "These turns ran in cells that were queued before this page was loaded. Those cells look as "
    "if they had not run, but they have."
)


class EarlierCells:
    """A box that holds the turns of cells queued before a reload, under a notice that says so.

    Once built, it is used only on the background loop.
    """

    def __init__(self) -> None:
        widgets = Widgets()
        self._notice = widgets.html()
        self._turns = Column(widgets, "niu-flow")
        self.root = widgets.make("Box", "niu-flow", children=(self._notice, self._turns.box))

    def add(self, turn: Widget) -> None:
        self._turns.append(turn)

    def paint(self, running: bool) -> None:
        said = _RUNNING if running else ENDED if self._turns.box.children else ""
        put(self._notice, "value", parts.notice(translated(said)))
