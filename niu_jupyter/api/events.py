"""A turn's log as a program sees it: copies of the events that concern it, and actions."""

import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ..core.turn import events
from ..engine.conversation import Attempt
from ..runtime.interrupts import Wakeup
from ..view import language
from ..view.words import notices


@dataclass(frozen=True, slots=True)
class WordedNotice:
    """A line from the client to the user. It replaces the earlier one on its topic."""

    type: ClassVar[str] = "notice"
    topic: str
    text: str


def follow(attempt: Attempt, action: Callable[[str], Any], timeout: float | None) -> Iterator[Any]:
    """Yield a turn's public events from its first to its end, and block for those to come.

    `action` makes the `Action` for an ask's key. Raise TimeoutError after `timeout` seconds. An
    interrupt stops the turn.
    """
    record = attempt.record
    run = attempt.run
    changed = Wakeup()
    position = 0
    deadline = None if timeout is None else time.monotonic() + timeout

    def wake(_: object) -> None:
        changed.set()

    try:
        if run:
            run.watchers.add(wake)
        while True:
            for following, event in record.log.read_from(position):
                position = following
                if isinstance(event, events.Ended):
                    if run:
                        run.finished.wait()
                    yield replace(deepcopy(replace(event, error=None)), error=record.state.error)
                    return
                if public := _public(event, action):
                    yield public
            if not changed.wait(deadline and deadline - time.monotonic()):
                raise TimeoutError(f"The turn is still {record.state.status} after {timeout:g} s.")
    except KeyboardInterrupt:
        if run:
            run.stop()
            run.finished.wait()
        raise
    finally:
        if run:
            run.watchers.remove(wake)


def _public(event: events.Event, action: Callable[[str], Any]) -> Any:
    """Return an event as a program sees it, or None for one that is internal."""
    match event:
        case events.Delta() | events.Started() | events.Image():
            return event
        case events.Steps():
            return deepcopy(event)  # so that a change to it alters no record
        case events.Notice(topic):
            with language.english():
                return WordedNotice(topic, notices.worded(event))
        case events.Asked(ask):
            return action(ask.key)
    return None
