"""aiohttp as an httpx transport. httpx's own takes about twice the CPU for a stream."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import aiohttp
import aiohttp_socks
import httpx
from yarl import URL

from ...runtime import loop

# A POST on a connection that the server is just closing may or may not arrive. So an idle one is
# dropped sooner than any usual server drops it.
KEEP_ALIVE = 0.5
LONGEST_HEADER = 102_400
SLOWEST_UPLOAD = 100_000  # bytes a second
EAGER_READS = 3  # a short reply is whole before reading is paced
TRICKLE = 16_384  # bytes; after a smaller read, the next one waits for a frame

_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp_socks.ProxyConnectionError)
_PROXY_REFUSED = (aiohttp.ClientHttpProxyError, aiohttp_socks.ProxyError)
_CONNECT_TIMED_OUT = (aiohttp.ConnectionTimeoutError, aiohttp_socks.ProxyTimeoutError)
_head_timeout: ContextVar[float] = ContextVar("head_timeout")


class Transport(httpx.AsyncBaseTransport):
    """An httpx transport over aiohttp. It decompresses bodies, and is usable after `aclose`."""

    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        """Raise ValueError for a proxy that cannot be used."""
        self._tls = tls
        self._proxy = URL(proxy) if proxy else None
        self._session: aiohttp.ClientSession | None = None
        if self._proxy and self._proxy.scheme not in ("http", "https", "socks5", "socks5h"):
            raise ValueError
        loop.reset_on_fork.add(self)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts = request.extensions["timeout"]
        _head_timeout.set(timeouts["read"] + len(request.content) / SLOWEST_UPLOAD)
        self._session = self._session or self._new_session()
        try:
            response = await self._session.request(
                request.method,
                URL(str(request.url), encoded=True),
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=request.content or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=timeouts["connect"]),
            )
        except _CONNECT_TIMED_OUT as error:
            raise httpx.ConnectTimeout("") from error
        except _PROXY_REFUSED as error:
            raise httpx.ProxyError("") from error
        except _NOT_CONNECTED as error:
            hung_up = isinstance(error.__cause__, ConnectionResetError | ConnectionAbortedError)
            in_handshake = hung_up and request.url.scheme == "https"
            raise httpx.ConnectError("") from ssl.SSLEOFError() if in_handshake else error
        except (aiohttp.ClientError, ValueError) as error:
            raise httpx.RemoteProtocolError("") from error
        body = _Body(response, timeouts["read"])
        return httpx.Response(response.status, headers=response.raw_headers, stream=body)

    async def aclose(self) -> None:
        if session := self.reset_after_fork():
            await session.close()

    def reset_after_fork(self) -> aiohttp.ClientSession | None:
        session = self._session
        self._session = None
        return session

    def _new_session(self) -> aiohttp.ClientSession:
        asyncio.get_running_loop().set_exception_handler(_report_unless_unclosed)
        proxy = self._proxy
        options: dict[str, Any] = {"ssl": self._tls, "limit": 0, "keepalive_timeout": KEEP_ALIVE}
        connector: aiohttp.TCPConnector
        if proxy and proxy.scheme.startswith("socks"):
            address = str(proxy.with_scheme("socks5").with_port(proxy.port or 1080))
            connector = aiohttp_socks.ProxyConnector.from_url(address, rdns=True, **options)
            proxy = None
        else:
            connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver(), **options)
        return aiohttp.ClientSession(
            connector=connector,
            proxy=proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_TimedResponse,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )


class _TimedResponse(aiohttp.ClientResponse):
    """A response with one deadline for its whole head, which dripping headers cannot outlast."""

    async def start(self, connection: Any) -> aiohttp.ClientResponse:
        async with asyncio.timeout(_head_timeout.get()):
            return await super().start(connection)


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, patience: float) -> None:
        self._response = response
        self._patience = patience

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        reads = 0
        try:
            while piece := content.read_nowait() or await self._next_piece():
                yield piece
                if (reads := reads + 1) >= EAGER_READS and len(piece) < TRICKLE:
                    await self._rest()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # Once a connection is cut, aiohttp's public reads withhold what came before the cut.
            yield content._read_nowait(-1)  # noqa: SLF001
            raise httpx.RemoteProtocolError("") from error

    async def aclose(self) -> None:
        self._response.close()  # a body that was read to its end has left its connection already

    async def _next_piece(self) -> bytes:
        content = self._response.content
        try:
            async with asyncio.timeout(self._patience):
                return await content.readany()
        except TimeoutError:
            if piece := content.read_nowait():  # the loop was too busy to look
                return piece
            raise

    async def _rest(self) -> None:
        """Stop reading until the next frame. Waking for each small delta costs most of the CPU."""
        connection = self._response.connection
        if connection and (socket := connection.transport) and socket.is_reading():
            socket.pause_reading()
            await asyncio.sleep(loop.next_frame() - loop.get().time())
            if not socket.is_closing():
                socket.resume_reading()


def _report_unless_unclosed(running: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report the loop's errors, except aiohttp's complaints of something left unclosed.

    A session lives as long as the process, and aiohttp would complain of that at exit.
    """
    if not str(context.get("message")).startswith("Unclosed"):
        running.default_exception_handler(context)
