"""One HTTP/1.1 connection with no proxy.

httpx's own transport takes each small chunk through six layers of Python, and that was most of
what a turn cost. Here llhttp parses all that has arrived, and it is passed on as one piece.
"""

import asyncio
import re
import ssl

import httpx

from ...runtime import loop
from .line import Line
from .reply import Reply

_HEADER = re.compile(rb"[\w!#$%&'*+.^`|~-]+\0[^\0\r\n]*")


class Direct(httpx.AsyncBaseTransport):
    """For one request at a time, and always to the same server."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._line: Line | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts, sent = request.extensions["timeout"], _serialised(request)
        if not (self._line and self._line.is_quiet()):
            await self.aclose()
            self._line = await self._connect(request.url, timeouts["connect"])
        reply = Reply(self._line, timeouts["read"])
        try:
            self._line.send(sent, reply)
            while not reply.status:
                await reply.more()
        except BaseException:
            self._line.close()
            raise
        return httpx.Response(reply.status, headers=reply.headers, stream=reply)

    async def aclose(self) -> None:
        if self._line:
            self._line.close()

    async def _connect(self, url: httpx.URL, timeout: float) -> Line:
        host, secure, events = url.raw_host.decode(), url.scheme == "https", loop.get()
        port = url.port or (443 if secure else 80)
        try:
            async with asyncio.timeout(timeout):
                _, line = await events.create_connection(
                    Line, host, port, happy_eyeballs_delay=0.25
                )
                if secure:
                    await line.secure(self._tls, host)
        except TimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError("") from error
        return line


def _serialised(request: httpx.Request) -> bytes:
    if not all(_HEADER.fullmatch(b"\0".join(header)) for header in request.headers.raw):
        raise httpx.LocalProtocolError("A header holds a character that HTTP forbids.")
    headers = (b": ".join(header) for header in request.headers.raw)
    first = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    return b"\r\n".join([first, *headers, b"", request.content])
