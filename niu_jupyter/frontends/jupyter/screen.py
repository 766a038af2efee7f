"""The live views on the page, and the tap that lets their buttons through."""

import sys
import threading
from functools import partial
from typing import TYPE_CHECKING

from ...core.chat.cells import PageCell
from ...core.phrases import Phrase
from ...runtime import host, loop
from ...view.language import translated
from .. import ipython
from . import kernel, page, voila
from .live.open_widgets import open_ids
from .queued_cells import QueuedCells
from .reloads import Reloads
from .showing import Showing, ShowingInApp

if TYPE_CHECKING:
    from .live.views import Live

_UNSEEN = Phrase(
    "A card waits, with no place to show. Run any cell to see it, or use an Output widget."
)

_lock = threading.Lock()
_tap: kernel.Tap | None = None
_reader: page.PageReader | None = None
_queued: QueuedCells
_reloads: Reloads
_live: set[Showing | ShowingInApp] = set()


def has_person() -> bool:
    """Return whether someone can see what is shown now or, under Voilà, once the page is drawn."""
    if ipython.is_captured():
        return False
    if voila.serves_this_kernel():
        in_an_output = kernel.output_is_captured(ipython.kernel())
        return in_an_output or voila.has_a_place() or cell_is_running()
    return kernel.accepts_input(ipython.kernel())


def cell_is_running() -> bool:
    """Return whether a cell is running, as opposed to a widget's callback or nothing at all."""
    return bool(_tap.cells.running if _tap else current_request())


def tap() -> kernel.Tap | None:
    """Return the tap, installing it on first use.

    Return None if no person is there, or if this kernel cannot be tapped.
    """
    global _tap, _queued, _reloads
    if not (ipython.kernel() and has_person() and kernel.can_tap(ipython.kernel())):
        return None
    with _lock:
        if not _tap:
            _tap = kernel.Tap(
                ipython.shell(), open_ids, loop.call, _page_reloaded, _cell_requested, _cell_ended
            )
            _queued = QueuedCells(ipython.kernel(), _tap)
            _reloads = Reloads(ipython.kernel(), _tap)
        return _tap


def prepare_to_read_the_page() -> None:
    """Start the widget that reads the page, so that it is there by the first turn."""
    global _reader
    request = current_request()
    is_readable = request and page.has_a_readable_page(request) and not voila.serves_this_kernel()
    if is_readable and not _reader and (listener := tap()):
        _reader = page.PageReader(listener)


def read_page(request: kernel.CellRequest) -> tuple[PageCell, ...] | None:
    """Return the notebook's code cells from the top, or None where they cannot be read."""
    prepare_to_read_the_page()
    return _reader.cells(request) if _reader and request.cell_id else None


def executions() -> dict[str, str]:
    """Return the id of each cell's last execution, as far as that is known."""
    return _tap.cells.executions if _tap else {}


def executions_due() -> list[str]:
    """Return the id of the running cell's execution, and then those of the queued cells."""
    request = current_request()
    queued = _tap.cells.queued() if _tap else []
    return [each.id for each in (request, *queued)] if request else []


def show_live(view: "Live") -> None:
    """Put a live view on the page, and keep it painted until its job ends."""
    listener = tap()
    assert listener, "live views are only for an audience with buttons"
    view.clicks_can_wait = listener.must_poll
    view.has_magics = ipython.has_magics()
    showing = (
        ShowingInApp(ipython.shell(), view, cell_is_running())
        if voila.serves_this_kernel()
        else Showing(ipython.shell(), view, listener.cells.last)
    )
    _live.add(showing)
    if page_was_reloaded():
        _reloads.adopt(view)
    if showing.home and (later := listener.overtaking(showing.home)):
        _offer(showing, later)
    view.finished.then(lambda: _live.discard(showing))
    view.follow(partial(_finish, showing))
    if showing.unseen:
        print(translated(_UNSEEN), file=sys.stderr, flush=True)


def page_was_reloaded() -> bool:
    """Return whether the running cell came from a page that is gone, so that its output is lost."""
    return bool(_tap and _tap.is_from_an_earlier_page(current_request()))


def remind_queued_cells(views: list["Live"]) -> None:
    """Tell queued cells which card holds them up. `views` are those whose cards are waiting.

    The waiting cell calls this repeatedly. The reminders are removed once their job has ended.
    """
    if _tap and _tap.cells.running and threading.current_thread() is threading.main_thread():
        _queued.withdraw_if_over()
        if views:
            _tap.find_earlier_requests()
            _queued.tell(views[0])


def views_of(job: object) -> list["Live"]:
    """Return the live views that show this job."""
    return [showing.view for showing in list(_live) if showing.view.job is job]


def current_request() -> kernel.CellRequest | None:
    """Return the running cell's request, or None outside a cell or a kernel."""
    running = ipython.kernel()
    return kernel.current_request(running) if hasattr(running, "get_parent") else None


def views_in_this_cell() -> list["Live"]:
    """Return the live views that belong to the running cell."""
    here = current_request()
    return [showing.view for showing in list(_live) if here and showing.home == here]


def release() -> None:
    """Remove the tap. Every live job is stopped first, since its buttons would no longer work."""
    global _tap, _reader
    views = [showing.view for showing in list(_live)]
    for view in views:
        view.job.stop()
    for view in views:
        view.finished.wait()
        if hasattr(view.job, "handle"):  # its closing widgets must not keep the chat in use
            view.job.handle = None
    if _reader:
        _reader.close()
    _reader = None
    if _tap:
        _tap.remove()
    _tap = None


def _finish(showing: Showing | ShowingInApp, bundle: dict[str, str]) -> None:
    record = getattr(showing.view.job, "record", None)
    showing.finish(bundle, record.output_metadata if record else {})
    view = showing.view
    if (view.reloaded or view.is_homeless) and _tap and not showing.has_a_cell_on(_tap.page):
        _reloads.missed(view.named(bundle))


def _offer(showing: Showing | ShowingInApp, request: kernel.CellRequest) -> None:
    if showing.cell_requested(request):
        _queued.hosts.add(request.id)


def _page_reloaded() -> None:
    with _lock:  # the tap may call this before tap() has finished setting up
        if _reader:
            _reader.page_reloaded()
        for showing in list(_live):
            showing.page_reloaded()
        _reloads.page_loaded([showing.view for showing in list(_live) if showing.home])


def _cell_requested(request: kernel.CellRequest) -> None:
    with _lock:
        if _reloads.catch_up(request):
            _queued.hosts.add(request.id)
        for showing in list(_live):
            _offer(showing, request)


def _cell_ended() -> None:
    _queued.withdraw()
    _reloads.cell_ended()


def _page() -> str:
    request = current_request()
    return request.page if request and kernel.accepts_input(ipython.kernel()) else ""


host.page = _page
host.is_ending = ipython.is_ending
