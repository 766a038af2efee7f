"""The seam between a turn and wherever its events come from."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from ...backends.base import Sink
from ...core.errors import ServiceError
from ...core.turn.events import Ended, Event, Notice
from ...core.turn.record import TurnRecord
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...core.turn.steps import ToolCall


class TurnIO(Sink, Protocol):
    """All that a source may do to a turn."""

    @property
    def state(self) -> TurnState: ...

    @property
    def stopping(self) -> bool: ...

    @property
    def milestone(self) -> asyncio.Event:
        """Set when the turn starts, when a decision moves, and when it is stopped."""

    async def before_sending(self) -> None:
        """Raise ServiceError unless a journal, if there is one, knows that it is being sent."""

    def defer(self) -> None: ...

    def stop(self, error: ServiceError | None = None) -> None: ...


Source = Callable[[Request, TurnIO], Awaitable[Ended]]


class Recording(Protocol):
    """What a journal adds to one turn."""

    request: Request  # with its first key, where the turn is not new
    is_new: bool
    notices: tuple[Notice, ...]

    @property
    def resumes(self) -> bool:
        """Whether it goes on with a deferred turn."""

    def play(self, record: TurnRecord) -> TurnRecord | None:
        """Complete the record from the file. None if that takes a run, as for a new turn."""

    def preview(self) -> tuple[str | None, str]:
        """For a dry run: return the chat that it would go to, and the quote before its prompt."""

    def earlier_usage(self) -> list[dict[str, Any]]:
        """Return what the failed tries before this one used."""

    async def run(self, live: Source, request: Request, io: TurnIO) -> Ended:
        """The turn's source. It calls `live` only where the server has to be asked."""

    def as_deferred(self, io: TurnIO) -> Ended | None:
        """For a row that was stopped: its deferred end, if nothing has been decided since."""

    async def before_sending(self) -> None:
        """Raise ServiceError unless the intent to send is stored."""

    def note(self, event: Event, state: TurnState) -> None: ...

    async def commit(self, unless_repeated: Iterable[ToolCall]) -> None:
        """Raise ServiceError unless the decision is stored, and none of these calls is a repeat."""

    def end(self, ended: Ended, state: TurnState) -> None:
        """Store the server's own end, whatever the client goes on to make of it."""

    async def settle(self) -> None:
        """Called last. Wait until the end is stored, and let other processes have the entry."""

    def follow_up(self, request: Request) -> "Recording":
        """For a turn that the client itself adds, right below this one."""

    def approved_on(self, calls: Iterable[ToolCall]) -> str:
        """Return when one of these effects was approved already, or ""."""

    def once_more(self) -> "Recording":
        """For reading this turn's entry again."""

    def next_try(self, request: Request, state: TurnState, is_replay: bool) -> "Recording": ...
