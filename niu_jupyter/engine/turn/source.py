"""The seam between a turn and wherever its events come from."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from ...backends.base import Sink
from ...core.errors import ServiceError
from ...core.turn.events import Ended
from ...core.turn.request import Request
from ...core.turn.state import TurnState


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
