"""Tells the cells that are queued behind a card what they wait for, and offers them the card.

A kernel is not told when an output is cleared or a cell is deleted, so the card may be gone.
All of this runs on the waiting cell's thread, so no queued cell can start meanwhile.
"""

import time
from typing import TYPE_CHECKING, Any

from . import kernel
from .kernel import CellRequest, Tap

if TYPE_CHECKING:
    from .live.views import Live

BURST = 0.1  # seconds in which the requests of one Run All arrive


class QueuedCells:
    """The reminders shown under cells that are queued behind a card."""

    def __init__(self, shell_kernel: Any, tap: Tap) -> None:
        self.hosts: set[str] = set()  # requests whose cells already show an earlier turn
        self._kernel = shell_kernel
        self._tap = tap
        self._view: Live | None = None
        self._seen: set[str] = set()
        self._reminded: list[CellRequest] = []

    def tell(self, view: "Live") -> None:
        """Show a reminder of this view's card under each queued cell that has none yet."""
        tap = self._tap
        if time.monotonic() - tap.cells.last_queued_at < BURST:
            return
        is_new_card = view is not self._view
        if is_new_card:
            self.withdraw()
            self._view = view
        fresh = [r for r in tap.cells.queued() if r.id not in self._seen and r.page == tap.page]
        self._seen.update(request.id for request in fresh)
        # Someone who runs one cell while a card waits has most likely lost sight of it.
        with_card = len(fresh) == 1 and not is_new_card
        for request in fresh:
            if request.id not in self.hosts:
                self._reminded.append(request)
                bundle = {**kernel.widget_view(view.reminder(with_card)), "text/plain": ""}
                kernel.display_under(self._kernel, request, bundle, f"niu-{request.id}")

    def withdraw_if_over(self) -> None:
        if self._view and self._view.job.finished.is_set:
            self.withdraw()

    def withdraw(self) -> None:
        """Clear every reminder from the page."""
        while self._reminded:
            kernel.clear_under(self._kernel, self._reminded.pop())
        self._view = None
        self._seen.clear()
