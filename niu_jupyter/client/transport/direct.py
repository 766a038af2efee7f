"""One HTTP/1.1 connection with no proxy, which reads a trickling stream once a frame.

httpx's own transport takes each small chunk through six layers of Python, and that was most of
what a turn cost. Here llhttp parses all that has arrived, and it is passed on as one piece.
"""

import asyncio
import re
import selectors
import ssl
from collections.abc import AsyncIterator
from typing import cast

import httptools
import httpx

from . import loop

EAGER_READS = 3  # a short reply is whole before any rest
TRICKLE = 16_384  # bytes in one read, under which the next one waits for a frame
MOST_UNREAD = 262_144
LONGEST_HEAD = 102_400

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # one system call
_HEADER = re.compile(rb"[\w!#$%&'*+.^`|~-]+\0[^\0\r\n]*")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")


class Direct(httpx.AsyncBaseTransport):
    """For one request at a time, and always to the same server."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._line: _Line | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts, sent = request.extensions["timeout"], _serialised(request)
        if not (self._line and self._line.is_quiet()):
            await self.aclose()
            self._line = await self._connect(request.url, timeouts["connect"])
        reply = _Reply(self._line, timeouts["read"])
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

    async def _connect(self, url: httpx.URL, timeout: float) -> "_Line":
        host, secure, events = url.raw_host.decode(), url.scheme == "https", loop.get()
        port = url.port or (443 if secure else 80)
        try:
            async with asyncio.timeout(timeout):
                _, line = await events.create_connection(
                    _Line, host, port, happy_eyeballs_delay=0.25
                )
                if secure:
                    await line.secure(self._tls, host)
        except TimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except OSError as error:
            raise httpx.ConnectError("") from error
        return line


def _serialised(request: httpx.Request) -> bytes:
    if not all(_HEADER.fullmatch(b"\0".join(header)) for header in request.headers.raw):
        raise httpx.LocalProtocolError("A header holds a character that HTTP forbids.")
    headers = (b": ".join(header) for header in request.headers.raw)
    first = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    return b"\r\n".join([first, *headers, b"", request.content])


class _Line(asyncio.Protocol):
    def __init__(self) -> None:
        self._is_open = True
        self.reply: _Reply | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # Reading is paused at the socket, below any TLS, or each packet would still wake us.
        self.socket = self._out = cast(asyncio.Transport, transport)

    async def secure(self, tls: ssl.SSLContext, host: str) -> None:
        try:
            secured = await loop.get().start_tls(self.socket, self, tls, server_hostname=host)
        except ConnectionError as error:
            raise ssl.SSLEOFError from error
        self._out = cast(asyncio.Transport, secured)

    def is_quiet(self) -> bool:
        """False once the server has hung up, even if the loop has not looked yet."""
        if not self._is_open or self.socket.is_closing():
            return False
        with _Selector() as selector:
            selector.register(self.socket.get_extra_info("socket"), selectors.EVENT_READ)
            return not selector.select(0)

    def send(self, data: bytes, reply: "_Reply") -> None:
        self.reply = reply
        self._out.write(data)

    def data_received(self, data: bytes) -> None:
        if self.reply:
            self.reply.feed(data)
        else:
            self.close()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_open = False
        if self.reply:
            self.reply.cut(cleanly=exc is None)

    def close(self) -> None:
        self._is_open, self.reply = False, None
        self.socket.abort()


class _Reply(httpx.AsyncByteStream):
    """The parser calls the methods whose names start with on_."""

    def __init__(self, line: _Line, patience: float) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._line, self._patience = line, patience
        self._parser = httptools.HttpResponseParser(self)
        # What httpx takes from a sloppy server. That is dangerous only in a proxy.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._head, self._unread = b"", bytearray()
        self._reads = self._since_body = 0
        self._complete = self._broken = False
        self._waiter: asyncio.Future[None] | None = None
        self._rest: asyncio.TimerHandle | None = None

    def on_message_begin(self) -> None:
        if self._complete:
            raise httpx.RemoteProtocolError("A second reply, to no request.")
        self.headers.clear()  # those of an interim reply, such as 100 Continue

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, chunk: bytes) -> None:
        self._unread += chunk
        self._since_body = 0

    def on_message_complete(self) -> None:
        if self.status:
            self._complete, self._line.reply = True, None
            if not self._parser.should_keep_alive() or self._line.socket.get_write_buffer_size():
                self._line.close()

    def feed(self, data: bytes) -> None:
        self._reads += 1
        self._since_body += len(data)
        try:
            self._parser.feed_data(data if self.status else self._with_tidy_head(data))
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._broken = True
        if self._broken or self._since_body > LONGEST_HEAD:
            self._broken = True
            self._line.close()
        elif not self._complete and self._reads > EAGER_READS and len(data) < TRICKLE:
            self._rest = self._rest or loop.get().call_at(loop.next_frame(), self._end_rest)
        self._set_flow()
        self._wake()

    def cut(self, cleanly: bool) -> None:
        is_framed = any(
            name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers
        )
        self._complete = bool(self.status and cleanly and not is_framed)
        self._broken, self._line.reply = True, None
        self._wake()

    async def more(self) -> None:
        if self._broken:
            raise httpx.RemoteProtocolError("The reply was cut, or is not HTTP.")
        unsent = self._line.socket.get_write_buffer_size()
        self._waiter = loop.get().create_future()
        try:
            async with asyncio.timeout(self._patience):
                await self._waiter
        except TimeoutError:
            if self._line.socket.get_write_buffer_size() >= unsent:  # or else a slow upload
                raise httpx.ReadTimeout("") from None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._unread or not self._complete:
            if not self._unread:
                await self.more()
                continue
            piece, self._unread = bytes(self._unread), bytearray()
            self._set_flow()
            yield piece

    async def aclose(self) -> None:
        if not self._complete:
            self._line.close()
        del self._parser  # it holds this reply, which would then wait for the garbage collector

    def _with_tidy_head(self, data: bytes) -> bytes:
        """Nothing until the head is whole. llhttp refuses a folded or repeated line; httpx not."""
        self._head += data
        head, *body = _BLANK_LINE.split(self._head, 1)
        if not body:
            return b""
        self._head = b""
        return b"\r\n".join([*dict.fromkeys(_FOLD.sub(b" ", head).splitlines()), b"", *body])

    def _end_rest(self) -> None:
        self._rest = None
        self._set_flow()

    def _set_flow(self) -> None:
        if self._line.reply is self and (self._rest or len(self._unread) > MOST_UNREAD):
            self._line.socket.pause_reading()
        elif self._line.reply in (self, None):
            self._line.socket.resume_reading()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
