"""Turns an entry's stored events back into a turn."""

from dataclasses import replace

from ..core.errors import ServiceError
from ..core.turn import events
from ..core.turn.events import Ended, Event
from ..core.turn.state import TurnState

IN_DOUBT = ServiceError("connection_lost", "The kernel was lost while this was being sent.")


def fold(log: list[Event], opened: events.Opened | None = None) -> TurnState:
    """Return the state that an entry's events add up to, for a turn that opened so."""
    state = TurnState(opened) if opened else TurnState()
    for event in harmless(log):
        state.apply(event)
    return state


def as_played(log: list[Event], at: str) -> tuple[list[Event], Ended]:
    """Return an ended entry's events as a turn takes them, and then its end."""
    played: list[Event] = [events.Recorded(at)]
    for event in harmless(log):
        if isinstance(event, Ended):
            return [*played, *([events.Delta(event.text)] if event.text else [])], event
        played.append(event)
    raise AssertionError("a recorded turn has an end")


def harmless(log: list[Event]) -> list[Event]:
    """Return the events that can be trusted from a file, which may come from anyone.

    They cannot say how the turn began, or make a remote picture load.
    """
    kept: list[Event] = []
    sending: set[str] = set()
    for event in log:
        match event:
            case events.Opened() | events.Recorded() | events.Referred():
                continue
            case events.Image(url) if not url.startswith("data:image/"):
                event = replace(event, trusted=False)
            case events.Decided(key):
                if key in sending:  # the earlier try was cut off, and may have arrived
                    kept.append(events.Delivered(key, IN_DOUBT))
                sending.add(key)
            case events.Delivered(key):
                sending.discard(key)
        kept.append(event)
    return kept
