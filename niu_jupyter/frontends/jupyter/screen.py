"""Puts output into the notebook, and knows who is in front of it."""

import sys
import threading
from typing import TYPE_CHECKING, Any, Literal

from ...client.transport import loop
from ...view.live.open_widgets import open_ids
from . import kernel
from .showing import Showing

if TYPE_CHECKING:
    from ...view.live.views import Live

Audience = Literal["buttons", "typing", "nobody"]

_UNSEEN = "A card waits, with no place to show. Run any cell to see it, or use an Output widget."

_lock = threading.Lock()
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


def tap() -> kernel.Tap | None:
    """The tap, which is set on first use, where there is a person with buttons."""
    global _tap
    if audience() != "buttons":
        return None
    with _lock:
        _tap = _tap or kernel.Tap(shell(), open_ids, loop.call, _page_reloaded, _cell_requested)
        return _tap


def show(bundle: dict[str, str]) -> None:
    if in_kernel():
        shell().display_pub.publish(bundle)
    else:
        print(bundle["text/plain"])


def show_live(view: "Live") -> None:
    listener = tap()
    assert listener, "live views are only for an audience with buttons"
    view.clicks_can_wait = listener.must_poll
    showing = Showing(shell(), view, listener.cells.last)
    _live.add(showing)
    if showing.home and (later := listener.overtaking(showing.home)):
        showing.cell_requested(later)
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
    global _tap
    views = live_views()
    for view in views:
        view.job.stop()
    for view in views:
        view.finished.result()
    if _tap:
        _tap.remove()
    _tap = None


def _page_reloaded() -> None:
    for showing in list(_live):
        showing.page_reloaded()


def _cell_requested(request: kernel.CellRequest) -> None:
    for showing in list(_live):
        showing.cell_requested(request)
