"""Reads the open notebook from the browser: its cells in order, and the turn that each one shows.

A kernel is told a cell's id, but not where it stands. So a widget that is never displayed asks the
page. That works in JupyterLab and Notebook 7. A page that does not answer counts as no page.
"""

import re
import threading
import time
from itertools import count
from typing import Any
from uuid import uuid4

from ...core.chat.cells import PageCell
from ...runtime.interrupts import uninterrupted
from .kernel import CellRequest, Tap
from .live.open_widgets import open_ids

FIRST_WORD = 3  # seconds for the browser to load the widget, once
ANSWER = 10  # seconds for a page that has loaded it, and may be busy drawing
POLL = 0.005
_SCRIPT = """
export default {
  initialize({ model }) {
    const notebook = model.widget_manager?.context?.model?.sharedModel;
    if (!notebook) return model.send({ can_read: false });
    model.on("msg:custom", ({ asked }) => model.send({
      asked,
      cells: notebook.cells.filter((cell) => cell.cell_type === "code").map((cell, at, all) => ({
        id: cell.id,
        source: cell.getSource().trimStart().startsWith("%%niuchat") ? cell.getSource() : "",
        below: cell.getSource().includes("--code") ? all[at + 1]?.getSource() : "",
        turns: cell.getOutputs().map((output) => output.metadata?.niu).filter(Boolean),
      })),
    }));
    model.send({ can_read: true });
  },
};
"""
_NO_TURN = re.compile(r"\s--(each|dry-run)\b")
_STARTS_A_CHAT = re.compile(r"\s--(new|chat)\b")


class PageReader:
    """The widget that reads the page, for one kernel."""

    def __init__(self, tap: Tap) -> None:
        with uninterrupted():
            import anywidget

        class Reader(anywidget.AnyWidget):
            _esm = _SCRIPT

        self._tap = tap
        self._numbers = count()
        self._heard = threading.Event()
        self._can_read: bool | None = None
        self._answer: dict[str, Any] = {}
        self._last: tuple[str, tuple[PageCell, ...] | None] = "", None
        self._patient_until = time.monotonic() + FIRST_WORD
        open_ids.add(model_id := uuid4().hex)  # so that its messages arrive while a cell runs
        self._widget = Reader(model_id=model_id)
        self._widget.on_msg(self._take)

    def cells(self, request: CellRequest) -> tuple[PageCell, ...] | None:
        """Return the notebook's code cells from the top, as read once for this execution."""
        if self._last[0] != request.id:
            self._last = request.id, self._read(str(request.cell_id))
        return self._last[1]

    def page_reloaded(self) -> None:
        self._can_read = None
        self._patient_until = time.monotonic() + FIRST_WORD

    def close(self) -> None:
        open_ids.discard(self._widget.model_id)
        self._widget.close()
        self._widget.layout.close()

    def _read(self, running: str) -> tuple[PageCell, ...] | None:
        self._wait(lambda: self._can_read is not None, self._patient_until)
        if not self._can_read:
            return None
        asked = next(self._numbers)
        self._widget.send({"asked": asked})
        if not self._wait(lambda: self._answer.get("asked") == asked, time.monotonic() + ANSWER):
            self._can_read = False  # as when the tab was closed; a reload says hello again
            return None
        cells = tuple(map(as_page_cell, self._answer["cells"]))
        # Another notebook or a console may share the kernel.
        return cells if any(cell.id == running for cell in cells) else None

    def _wait(self, is_done: Any, deadline: float) -> bool:
        while not is_done() and time.monotonic() < deadline:
            self._tap.poll()
            self._heard.wait(POLL)
            self._heard.clear()
        return bool(is_done())

    def _take(self, _widget: object, content: dict[str, Any], _buffers: object) -> None:
        if "can_read" in content:
            self._can_read = bool(content["can_read"])
        else:
            self._answer = content
        self._heard.set()


def as_page_cell(given: dict[str, Any]) -> PageCell:
    """Return what the page says of a cell. Its outputs' metadata may come from anyone."""
    source = str(given["source"]).strip()
    flags = source.partition("\n")[0]
    shown = next((each for each in reversed(given["turns"]) if isinstance(each, dict)), {})
    return PageCell(
        id=str(given["id"]),
        source=source,
        asks=bool(source) and not _NO_TURN.search(flags),
        starts_a_chat=bool(_STARTS_A_CHAT.search(flags)),
        source_below=str(given.get("below") or ""),
        turn=str(shown.get("turn", "")),
        lane=str(shown.get("server", "")),
        source_then=str(shown.get("source", "")),
    )


def has_a_readable_page(request: CellRequest) -> bool:
    """Say whether the request may be JupyterLab's. VS Code's cell ids are addresses.

    It would fetch an unknown widget's code from the internet, so none is made there.
    """
    return bool(re.fullmatch(r"[\w-]+", str(request.cell_id or "")))
