"""Puts output into the notebook, and knows who is in front of it."""

import sys
import threading
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any, Literal

from . import kernel
from .showing import Showing

if TYPE_CHECKING:
    from ..view.live import Live

Audience = Literal["buttons", "typing", "nobody"]

_UNSEEN = "A card waits, with no place to show. Run any cell to see it, or use an Output widget."

_lock = threading.Lock()
_cells: kernel.Cells | None = None
_tap: kernel.Tap | None = None
_live: set[Showing] = set()


def shell() -> Any:
    """The running IPython, without importing it where there is none."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_kernel() -> bool:
    return getattr(shell(), "kernel", None) is not None


def audience(plain: bool = False) -> Audience:
    if not in_kernel():
        return "typing" if plain or (sys.stdin and sys.stdin.isatty()) else "nobody"
    captured = type(shell().display_pub).__name__ == "CapturingDisplayPublisher"  # %%capture
    if captured or not kernel.accepts_input(shell().kernel):
        return "nobody"
    return "buttons" if not plain and kernel.can_tap(shell().kernel) else "typing"


def follow_cells() -> kernel.Cells | None:
    """From now on, know a cell in which a widget's callback can show its cards."""
    global _cells
    with _lock:
        if _cells is None and in_kernel() and kernel.can_tap(shell().kernel):
            _cells = kernel.Cells(shell())
        return _cells


def tap() -> kernel.Tap | None:
    global _tap
    if audience() == "buttons" and (cells := follow_cells()):
        from ..client import loop
        from ..view.widgets import open_ids

        with _lock:
            _tap = _tap or kernel.Tap(
                shell().kernel, cells, open_ids, loop.call, _page_reloaded, _cell_requested
            )
        return _tap
    return None


def show(bundle: dict[str, str]) -> None:
    if in_kernel():
        shell().display_pub.publish(bundle)
    else:
        print(bundle["text/plain"])


def show_live(view: "Live") -> None:
    tap()
    view.clicks_can_wait = not kernel.hears_during_cells(shell().kernel)
    showing = Showing(shell(), view, _cells.last if _cells else None)
    _live.add(showing)
    view.finished.add_done_callback(lambda _: _live.discard(showing))
    view.follow(showing.finish)
    if showing.unseen:
        print(_UNSEEN, file=sys.stderr, flush=True)


def live_views() -> list["Live"]:
    return [showing.view for showing in list(_live)]


def views_in_this_cell() -> list["Live"]:
    here = kernel.current_request(shell().kernel)
    return [showing.view for showing in list(_live) if here and showing.home == here]


def release() -> None:
    """Stop what is live, since its buttons are about to lose their tap."""
    global _cells, _tap
    views = live_views()
    for view in views:
        view.job.stop()
    wait([view.finished for view in views])
    if _tap:
        _tap.remove()
    if _cells:
        _cells.remove()
    _tap = _cells = None


def _page_reloaded() -> None:
    for showing in list(_live):
        showing.page_reloaded()


def _cell_requested(request: kernel.CellRequest) -> None:
    for showing in list(_live):
        showing.cell_requested(request)
