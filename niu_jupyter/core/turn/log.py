"""The events of one turn, in order."""

from collections.abc import Iterator

from .events import Delta, Event

# A server may send its whole text again with each word. Past this many characters in such
# rewrites, each one takes the place of the one before it.
REWRITES_KEPT = 1_000_000


class Log:
    """A turn's events in order. One thread appends, and any thread may read.

    Positions never shift, even when a superseded event is dropped, so a reader can keep its place.
    """

    __slots__ = ("_events", "_last_rewrite", "_rewritten")

    def __init__(self) -> None:
        self._events: list[Event | None] = []
        self._rewritten = 0
        self._last_rewrite: int | None = None

    def append(self, event: Event) -> None:
        """Add an event. Past `REWRITES_KEPT`, a rewrite drops the deltas that it supersedes."""
        self._events.append(event)
        if isinstance(event, Delta) and event.replace:
            self._rewritten += len(event.text)
            position = len(self._events) - 1
            if self._rewritten > REWRITES_KEPT and self._last_rewrite is not None:
                for earlier in range(self._last_rewrite, position):
                    if isinstance(self._events[earlier], Delta):
                        self._events[earlier] = None
            self._last_rewrite = position

    def read_from(self, position: int) -> Iterator[tuple[int, Event]]:
        """Yield (next position, event) for each event from `position` on."""
        while position < len(self._events):
            event = self._events[position]
            position = position + 1
            if event is not None:
                yield position, event

    def __iter__(self) -> Iterator[Event]:
        return (event for _, event in self.read_from(0))
