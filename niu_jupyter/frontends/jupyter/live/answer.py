"""The answer while it streams: finished pieces stay as they are, and only the last is redrawn."""

from ....view.markdown.answer import Streaming, live_fold
from ....view.markdown.settled import Settled
from .widgets import Column, Widget, Widgets, put


class LiveAnswer:
    """The widgets of a streaming answer: a row of slots, of which only the last still changes."""

    def __init__(self, widgets: Widgets) -> None:
        self._widgets = widgets
        self._column = Column(widgets, "niu-answer")
        self.box = self._column.box
        self._slots: list[Widget] = []
        self._fragments: list[str] | None = None
        self._stream = Streaming()
        self._read = 0
        self._tail = 0
        self._start = 0
        self._show(0, "")  # ready before the first delta

    @property
    def settled(self) -> Settled:
        return self._stream.settled

    def paint(self, fragments: list[str], start: int = 0) -> None:
        """Draw what is new of the text from `start` on. A different list means a rewrite."""
        rewritten = fragments is not self._fragments or start != self._start
        if rewritten:
            self._start = start
            self._fragments = fragments
            self._stream = Streaming()
            self._read = 0
            self._tail = 0
        elif self._read == len(fragments):
            return
        fresh = "".join(fragments[self._read :])
        withdrawn, finished, tail = self._stream.feed(fresh[start:] if rewritten else fresh)
        self._read = len(fragments)
        if withdrawn:
            self._tail = 0
        if self._stream.has_thinking and not self._tail:
            self._show(0, live_fold())  # in a slot of its own, since a redraw would close it
            self._tail = 1
        if finished:
            self._show(self._tail, "".join(finished))
            self._tail += 1
        self._show(self._tail, tail)
        for stale in self._slots[self._tail + 1 :] if rewritten or withdrawn else ():
            put(stale, "value", "")

    def _show(self, slot: int, html: str) -> None:
        if slot < len(self._slots):
            put(self._slots[slot], "value", html)
        else:
            self._slots.append(self._widgets.html(html, maths=True))
            self._column.append(self._slots[-1])
