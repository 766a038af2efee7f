"""Lets a reloaded page learn of every turn, though it drops the earlier cells' output."""

from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from ...runtime import loop
from ...view.language import translated
from . import kernel
from .kernel import CellRequest, Tap

if TYPE_CHECKING:
    from .live.earlier_cells import EarlierCells
    from .live.views import Bundle, Live

BETWEEN_CELLS = 0.5  # seconds after which no further queued cell is expected


class Reloads:
    """Shows a reloaded page the turns of cells that were queued before the reload.

    They go in an `EarlierCells` box inside a live view that the page still has. Failing that, they
    are shown under the next cell that is run.
    """

    def __init__(self, shell_kernel: Any, tap: Tap) -> None:
        self._kernel = shell_kernel
        self._tap = tap
        self._context = copy_context()
        self._box: EarlierCells | None = None
        self._missed: list[Bundle] = []  # turns that have ended, and that no cell has shown

    def page_loaded(self, views: list["Live"]) -> None:
        """Attach the box to the views that were live at the reload, as the page may have them."""
        loop.call(self._context.run, self._attach_box, views)

    def adopt(self, view: "Live") -> None:
        """Take in a view whose cell was run from an earlier page, and show it in the box."""
        view.is_homeless = True
        loop.call(self._context.run, self._add, view)

    def missed(self, bundle: "Bundle") -> None:
        self._missed.append(bundle)

    def cell_ended(self) -> None:
        if self._box:
            loop.call(loop.get().call_later, BETWEEN_CELLS, self._context.run, self._paint)

    def catch_up(self, request: CellRequest) -> bool:
        """Show the missed turns in this request's cell. Return whether any were shown."""
        missed = self._missed
        self._missed = []
        # A page that has clicked on one of our widgets has the box, and with it these turns.
        if not missed or self._tap.page_that_clicked == request.page:
            return False
        from ...view import parts, saved
        from .live.earlier_cells import ENDED

        said = translated(ENDED)
        for at, bundle in enumerate([saved.page(parts.notice(said), said), *missed]):
            kernel.display_under(self._kernel, request, bundle, f"niu-{request.id}-{at}")
        return True

    def _attach_box(self, views: list["Live"]) -> None:
        from .live.earlier_cells import EarlierCells

        if views and self._earlier_cell_runs():
            self._box = self._box or EarlierCells()
            for view in views:
                if not view.is_homeless:
                    view.carry(self._box.root)
            self._paint()

    def _add(self, view: "Live") -> None:
        if self._box:
            view.reloaded = True
            view.keeps_widgets = True
            self._box.add(view.root)

    def _paint(self) -> None:
        if self._box:
            self._box.paint(running := self._earlier_cell_runs())
            self._box = self._box if running else None

    def _earlier_cell_runs(self) -> bool:
        return self._tap.is_from_an_earlier_page(self._tap.cells.running)
