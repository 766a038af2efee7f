"""An httpx transport that keeps one connection for each request in flight.

httpx's own pool looks at every connection on every request, which with 50 turns at once costs more
than the requests do.
"""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial

import httpx

from ...runtime import loop
from .direct import Direct

# A POST on a connection that the server has just closed would be in doubt,
# so idle ones are dropped well before servers usually drop them.
KEEP_ALIVE = 2.0


class StackedPool(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        self._make: Callable[[], httpx.AsyncBaseTransport] = (
            partial(httpx.AsyncHTTPTransport, tls, trust_env=False, proxy=proxy)
            if proxy
            else partial(Direct, tls)
        )
        self._idle: deque[tuple[float, httpx.AsyncBaseTransport]] = deque()
        self._idle.append((time.monotonic(), self._make()))  # now, so that bad settings fail now
        self._sweep: asyncio.TimerHandle | None = None
        loop.tenants.add(self)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._idle and time.monotonic() - self._idle[-1][0] >= KEEP_ALIVE:
            await self.aclose(idle_for=KEEP_ALIVE)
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

    def _put_back(self, transport: httpx.AsyncBaseTransport) -> None:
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
