"""The record of a turn, which pairs its log with its state."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..secrets import scrubbed
from .events import Decided, Delta, Ended, Event, Found, HistorySnapshot, Opened
from .log import Log
from .request import Request
from .state import TurnState


class TurnRecord:
    """A turn's event log, and the state derived from it.

    Live turns, turns from a journal and unpickled turns all use this class.
    """

    __slots__ = ("__weakref__", "log", "output_metadata", "state", "value")

    def __init__(self, events: Iterable[Event] = (), value: Any = None) -> None:
        self.state = TurnState()
        self.log = Log()
        self.value = value  # the answer as an object, where a schema was given
        self.output_metadata: dict[str, Any] = {}  # by which the page says which turn a cell shows
        for event in events:
            self.add(event)

    @property
    def request(self) -> Request:
        return self.state.opened.request

    def add(self, event: Event) -> None:
        """Apply an event to the state, and append it to the log."""
        self.state.apply(event)
        self.log.append(event)

    def storable(self) -> list[Event]:
        """Return the log for storage: text deltas merged, and keys masked in the user's input."""
        log: list[Event] = []
        for event in self.log:
            if isinstance(event, Decided):
                log.append(replace(event, reply=_scrubbed(event.reply, "content", "feedback")))
            elif isinstance(event, Opened):
                request = _scrubbed(event.request, "metadata", "chosen_key", "random_key")
                request = replace(
                    request, files=tuple(replace(f, read=None) for f in request.files)
                )
                log.append(replace(_scrubbed(event, "magic_flags"), request=request))
            elif isinstance(event, Found):
                log.append(_scrubbed(event, "key"))
            elif isinstance(event, Ended):
                log += [Delta(self.state.text), replace(event, order=tuple(self.state.order))]
            elif isinstance(event, HistorySnapshot):
                log += [event] if event is self.state.held else []
            elif not isinstance(event, Delta):
                log.append(event)
        return log


def _scrubbed(holder: Any, *names: str) -> Any:
    return replace(holder, **{name: scrubbed(getattr(holder, name)) for name in names})
