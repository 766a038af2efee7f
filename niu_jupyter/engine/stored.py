"""A turn that has ended, apart from its server: what a pickle holds, and what it opens as."""

from dataclasses import replace
from typing import Any, NoReturn

from ..backends.http.exchanges import Tapes
from ..core.errors import UsageError
from ..core.secrets import scrubbed
from ..core.turn.events import Decided, Delta, Ended, Event, Found, Opened
from ..core.turn.log import Log
from ..core.turn.state import TurnState
from ..runtime.interrupts import Finish
from .run import Run
from .watchers import Watchers


def storable(run: Run) -> list[Event]:
    """Its log, with the text in one piece and no key in what the user gave."""
    log: list[Event] = []
    for event in run.log:
        if isinstance(event, Decided):
            log.append(replace(event, reply=_scrubbed(event.reply, "content", "feedback")))
        elif isinstance(event, Opened):
            request = _scrubbed(event.request, "metadata", "chosen_key", "random_key")
            log.append(replace(_scrubbed(event, "magic_flags"), request=request))
        elif isinstance(event, Found):
            log.append(_scrubbed(event, "key"))
        elif isinstance(event, Ended):
            log += [Delta(run.state.text), event]
        elif not isinstance(event, Delta):
            log.append(event)
    return log


def _scrubbed(holder: Any, *names: str) -> Any:
    return replace(holder, **{name: scrubbed(getattr(holder, name)) for name in names})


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
