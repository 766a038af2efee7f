"""One httpx client for each request in flight, kept for the next one.

httpx's own pool looks at every connection on every request, which with 50 turns at once costs more
than the requests do.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import httpx

from . import loop

# A POST on a connection that the server has just closed would be in doubt,
# so idle ones are dropped well before servers usually drop them.
KEEP_ALIVE = 2.0


class Lanes:
    def __init__(self, make: Callable[[], httpx.AsyncClient]) -> None:
        self._make = make
        self._idle = deque([(time.monotonic(), make())])  # made now, so bad settings fail now
        self._sweep: asyncio.TimerHandle | None = None
        loop.tenants.add(self)

    def leave_loop(self) -> object:
        idle, self._idle, self._sweep = self._idle, deque(), None
        return idle

    @asynccontextmanager
    async def take(self) -> AsyncIterator[httpx.AsyncClient]:
        client = self._idle.pop()[1] if self._idle else self._make()
        try:
            yield client
        finally:
            self._idle.append((time.monotonic(), client))
            self._sweep_later()

    async def close(self, idle_for: float = 0) -> None:
        while self._idle and time.monotonic() - self._idle[0][0] >= idle_for:
            await self._idle.popleft()[1].aclose()

    def _sweep_later(self) -> None:
        async def sweep() -> None:
            await self.close(idle_for=KEEP_ALIVE)
            self._sweep = None
            self._sweep_later()

        if self._idle and not self._sweep:
            self._sweep = loop.get().call_later(KEEP_ALIVE, lambda: loop.submit(sweep()))
