"""The seam between a turn and wherever its events come from."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from ...core.errors import ServiceError
from ...core.turn.events import Ended
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ..dialects.dialect import Sink


class TurnIO(Sink, Protocol):
    """All that a source may do to a turn."""

    @property
    def state(self) -> TurnState: ...

    @property
    def stopping(self) -> bool: ...

    @property
    def milestone(self) -> asyncio.Event:
        """Set when the turn starts, when a decision moves, and when it is stopped."""

    def stop(self, error: ServiceError | None = None) -> None: ...


Source = Callable[[Request, TurnIO], Awaitable[Ended]]
