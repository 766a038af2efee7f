"""An httpx transport that keeps one connection for each request in flight.

httpx's own pool looks at every connection on every request, which with 50 turns at once costs more
than the requests do.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import httpx

from . import loop

# A POST on a connection that the server has just closed would be in doubt,
# so idle ones are dropped well before servers usually drop them.
KEEP_ALIVE = 2.0


class StackedPool(httpx.AsyncBaseTransport):
    def __init__(self, **settings: Any) -> None:
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE)
        self._make = partial(httpx.AsyncHTTPTransport, limits=limits, trust_env=False, **settings)
        self._idle = deque([(time.monotonic(), self._make())])  # made now, so bad settings fail now
        self._sweep: asyncio.TimerHandle | None = None
        loop.tenants.add(self)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        transport = self._idle.pop()[1] if self._idle else self._make()
        response = await transport.handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, partial(self._put_back, transport))
        return response

    async def aclose(self, idle_for: float = 0) -> None:
        while self._idle and time.monotonic() - self._idle[0][0] >= idle_for:
            await self._idle.popleft()[1].aclose()

    def leave_loop(self) -> object:
        idle, self._idle, self._sweep = self._idle, deque(), None
        return idle

    def _put_back(self, transport: httpx.AsyncHTTPTransport) -> None:
        self._idle.append((time.monotonic(), transport))
        self._sweep_later()

    def _sweep_later(self) -> None:
        async def sweep() -> None:
            await self.aclose(idle_for=KEEP_ALIVE)
            self._sweep = None
            self._sweep_later()

        if self._idle and not self._sweep:
            self._sweep = loop.get().call_later(KEEP_ALIVE, lambda: loop.submit(sweep()))


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._on_close()
