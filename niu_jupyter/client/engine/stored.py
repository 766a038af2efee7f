"""A turn that has ended, apart from its server: what a pickle holds, and what it opens as."""

from dataclasses import replace
from typing import Any, NoReturn

from ...core.errors import UsageError
from ...core.turn.events import Decided, Delta, Ended, Event
from ...core.turn.log import Log
from ...core.turn.replies import without_passwords
from ...core.turn.state import TurnState
from ..transport.exchanges import Tapes
from ..transport.interrupts import Finish
from .run import Run
from .watchers import Watchers


def storable(run: Run) -> list[Event]:
    """Its log, with the text in one piece and no form's password."""
    log: list[Event] = []
    for event in run.log:
        if isinstance(event, Decided):
            ask = run.state.askings[event.key].ask
            log.append(replace(event, reply=without_passwords(ask, event.reply)))
        elif isinstance(event, Ended):
            log += [Delta(run.state.text), event]
        elif not isinstance(event, Delta):
            log.append(event)
    return log


class StoredRun(Run):
    """It can be read like any run. Whatever needs its server is refused."""

    def __init__(self, log: list[Event], value: Any) -> None:
        self.state, self.log, self.value = TurnState(), Log(), value
        self.watchers, self.finished = Watchers(), Finish()
        self._stops, self.tapes = [], Tapes()
        for event in log:
            self.state.apply(event)
            self.log.append(event)
        self.finished.set_result(None)

    def runs(self) -> list[Run]:
        return []

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("conversation", "decisions", "recording"):
            raise AttributeError(name)
        raise detached()


def detached() -> UsageError:
    return UsageError(
        "This turn is from a pickle, which holds no server or key. "
        "Join its chat with Chat(turn.chat_id), or run the batch again with its journal."
    )
