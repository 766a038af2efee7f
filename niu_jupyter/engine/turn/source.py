"""The interface between a run and its source: the backend, the history or the journal.

A `Source` is an async function that emits a turn's events through `TurnIO` and returns its end.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from ...backends.base import Sink
from ...core.errors import ServiceError
from ...core.turn.events import Ended
from ...core.turn.request import Request
from ...core.turn.state import TurnState


class TurnIO(Sink, Protocol):
    """All that a source may do to a turn. `Run` implements it."""

    @property
    def state(self) -> TurnState: ...

    @property
    def stopping(self) -> bool: ...

    @property
    def milestone(self) -> asyncio.Event:
        """An event that is set when the turn starts, a decision moves, or it is stopped."""

    async def before_sending(self) -> None:
        """Record in the journal, if any, that the turn is being sent, or raise ServiceError."""

    def defer(self) -> None: ...

    def stop(self, error: ServiceError | None = None) -> None: ...


Source = Callable[[Request, TurnIO], Awaitable[Ended]]
