"""The live views on the page, and the tap that lets their buttons through."""

import sys
import threading
from typing import TYPE_CHECKING

from ...client.transport import loop
from ...core.phrases import Phrase
from ...view.language import translated
from ...view.live.open_widgets import open_ids
from .. import ipython
from . import kernel, voila
from .showing import Showing, ShowingInApp

if TYPE_CHECKING:
    from ...view.live.views import Live

_UNSEEN = Phrase(
    "A card waits, with no place to show. Run any cell to see it, or use an Output widget."
)

_lock = threading.Lock()
_tap: kernel.Tap | None = None
_live: set[Showing | ShowingInApp] = set()


def has_person() -> bool:
    """Whether someone can see what is shown now, or under Voilà once the page is drawn."""
    if ipython.is_captured():
        return False
    if voila.serves_this_kernel():
        in_an_output = kernel.output_is_captured(ipython.kernel())
        return in_an_output or voila.has_a_place() or cell_is_running()
    return kernel.accepts_input(ipython.kernel())


def cell_is_running() -> bool:
    return bool(_tap.cells.running if _tap else current_request())


def tap() -> kernel.Tap | None:
    """The tap, which is set on first use, where there is a person with buttons."""
    global _tap
    if not (ipython.kernel() and has_person() and kernel.can_tap(ipython.kernel())):
        return None
    with _lock:
        _tap = _tap or kernel.Tap(
            ipython.shell(), open_ids, loop.call, _page_reloaded, _cell_requested
        )
        return _tap


def show_live(view: "Live") -> None:
    listener = tap()
    assert listener, "live views are only for an audience with buttons"
    view.clicks_can_wait = listener.must_poll
    showing = (
        ShowingInApp(ipython.shell(), view, cell_is_running())
        if voila.serves_this_kernel()
        else Showing(ipython.shell(), view, listener.cells.last)
    )
    _live.add(showing)
    if showing.home and (later := listener.overtaking(showing.home)):
        showing.cell_requested(later)
    view.finished.add_done_callback(lambda _: _live.discard(showing))
    view.follow(showing.finish)
    if showing.unseen:
        print(translated(_UNSEEN), file=sys.stderr, flush=True)


def views_of(job: object) -> list["Live"]:
    return [showing.view for showing in list(_live) if showing.view.job is job]


def current_request() -> kernel.CellRequest | None:
    has_parent = hasattr(ipython.kernel(), "get_parent")
    return kernel.current_request(ipython.kernel()) if has_parent else None


def views_in_this_cell() -> list["Live"]:
    here = current_request()
    return [showing.view for showing in list(_live) if here and showing.home == here]


def release() -> None:
    """Stop what is live, since its buttons are about to lose their tap."""
    global _tap
    views = [showing.view for showing in list(_live)]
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
