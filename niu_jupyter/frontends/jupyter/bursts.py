"""Tells the cells that were queued together, as by Run All, from those that were run one by one.

A request says when the page sent it, but the page's clock is not the kernel's. So only lengths of
time are compared: a cell joins a burst if it was sent before the burst's earlier cells had ended.
"""

import time

AT_ONCE = 0.002  # seconds; nothing that waits for a reply sends two requests this close
BY_HAND = 1.0  # seconds; after a longer gap, a person has chosen another cell


class Bursts:
    """Groups cells into bursts. A burst is the cells that were queued together.

    `number` identifies the current burst, and `size` counts the cells that have begun in it.
    """

    def __init__(self) -> None:
        self.number = 0
        self._cells: set[object] = set()
        self._first_sent = 0.0
        self._last_sent = 0.0
        self._began = 0.0
        self._busy_for = 0.0

    @property
    def size(self) -> int:
        return len(self._cells)

    def began(self, cell: object, sent_at: float) -> None:
        """Record that a cell has begun. It joins the current burst or starts a new one."""
        gap = sent_at - self._last_sent
        had_to_wait = sent_at - self._first_sent < self._busy_for or gap <= AT_ONCE
        joins_burst = had_to_wait and 0 <= gap < BY_HAND and cell not in self._cells
        if not joins_burst:
            self.number += 1
            self._cells.clear()
            self._first_sent = sent_at
            self._began = time.monotonic()
        self._cells.add(cell)
        self._last_sent = sent_at

    def ended(self) -> None:
        self._busy_for = time.monotonic() - self._began
