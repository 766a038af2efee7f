"""Keeps one live view on the page, though running its cell again or a reload wipes it off."""

import threading
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ...core.phrases import Phrase
from ...view.language import translated
from ...view.markup import tag
from ...view.style import UNSAVED
from . import kernel, voila
from .kernel import CellRequest

if TYPE_CHECKING:
    from .live.views import Live

_PLACEHOLDER = Phrase(
    "Running… If nothing moves here, this was saved before the turn ended, "
    "or this front end has no widgets: use --plain."
)

_SAVED_MEANWHILE = Phrase(
    "This notebook was saved while the turn still ran, so its output is missing. The turn may have "
    "gone on. Under a journal, running the cell again brings it back and repeats nothing."
)


class Showing:
    """The places on the page where one live view is displayed.

    `home` is the request of the view's own cell. A page that has lost that cell's output gets the
    view under the next cell that it runs, as a guest.
    """

    def __init__(self, shell: Any, view: "Live", last_cell: CellRequest | None) -> None:
        self.view = view
        self._kernel = shell.kernel
        self._publisher = shell.display_pub
        self._bundle = {**kernel.widget_view(view.root), "text/plain": translated(_PLACEHOLDER)}
        self._lock = threading.Lock()
        self._ended = False
        self._display_id = uuid4().hex
        self._line_id = f"{self._display_id}-unsaved"
        self._has_a_line = False
        self._guests: dict[str, tuple[CellRequest, str]] = {}  # page: (request, display id)
        self.home = kernel.current_request(self._kernel)
        self._captured = kernel.output_is_captured(self._kernel)
        view.keeps_widgets = self._captured  # an Output widget drops the final update
        if self.home or self._captured:
            self._publisher.publish(self._bundle, transient={"display_id": self._display_id})
            self._leave_a_line()
        elif last_cell:  # what a widget's callback displays goes to the log, where nobody looks
            self.home = last_cell
            kernel.display_under(self._kernel, last_cell, self._bundle, self._display_id)

    @property
    def unseen(self) -> bool:
        return not (self.home or self._captured or self._guests)

    def page_reloaded(self) -> None:
        self.view.reloaded = True

    def has_a_cell_on(self, page: str) -> bool:
        return page in self._guests or bool(self.home and self.home.page == page)

    def cell_requested(self, request: CellRequest) -> bool:
        """Show the view under this request's cell if it needs a new place. Return whether it did.

        The page has just emptied that cell, and now accepts output for it.
        """
        home = self.home
        with self._lock:
            if self._ended or request == home:
                return False
            is_run_again = bool(home and home.cell_id and home.cell_id == request.cell_id)
            if is_run_again:
                self._move_home(request)
            elif self._needs_a_place(request):
                self._guests[request.page] = request, (display_id := uuid4().hex)
                kernel.display_under(self._kernel, request, self._bundle, display_id)
            else:
                return False
        self.view.brought_back(is_run_again)
        return True

    def finish(self, bundle: dict[str, str], metadata: dict[str, Any]) -> None:
        """Replace the view with its static output, wherever it is displayed."""
        with self._lock:
            self._ended = True
            transient = {"display_id": self._display_id}
            if self.home or self._captured:
                self._publisher.publish(bundle, metadata, transient=transient, update=True)
            if self._has_a_line and self.home:
                kernel.display_under(self._kernel, self.home, {}, self._line_id, update=True)
            for request, display_id in self._guests.values():
                kernel.display_under(self._kernel, request, bundle, display_id, update=True)

    def _needs_a_place(self, request: CellRequest) -> bool:
        if guest := self._guests.get(request.page):
            same_cell = request.cell_id is not None and guest[0].cell_id == request.cell_id
            return same_cell and guest[0] != request
        return self.home.page != request.page if self.home else not self._captured

    def _move_home(self, request: CellRequest) -> None:
        if guest := self._guests.pop(request.page, None):
            kernel.display_under(self._kernel, guest[0], {"text/plain": ""}, guest[1], update=True)
        self.home = request
        self.view.reloaded = False
        kernel.display_under(self._kernel, request, self._bundle, self._display_id)
        self._leave_a_line()

    def _leave_a_line(self) -> None:
        """Say, for a notebook that is saved meanwhile, why its widget will be missing."""
        if self.home and not self._captured:
            self._has_a_line = True
            line = {"text/html": UNSAVED + tag("div", "niu-unsaved", translated(_SAVED_MEANWHILE))}
            kernel.display_under(self._kernel, self.home, line, self._line_id)


class ShowingInApp:
    """The counterpart of `Showing` under Voilà, which displays the view only once.

    There no cell runs twice, a reload starts another kernel, and no output is updated.
    """

    home = None
    unseen = False

    def __init__(self, shell: Any, view: "Live", in_a_cell: bool) -> None:
        self.view = view
        view.keeps_widgets = True
        if in_a_cell or kernel.output_is_captured(shell.kernel):
            shell.display_pub.publish(kernel.widget_view(view.root))
        else:
            voila.put_in_place(view.root)

    def page_reloaded(self) -> None:
        pass

    def has_a_cell_on(self, page: str) -> bool:
        return True

    def cell_requested(self, request: CellRequest) -> bool:
        return False

    def finish(self, bundle: dict[str, str], metadata: dict[str, Any]) -> None:
        pass
