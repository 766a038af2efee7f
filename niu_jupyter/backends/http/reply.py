"""Parses one reply as it arrives, and reads a trickling stream only once a frame."""

import asyncio
import re
from collections.abc import AsyncIterator

import httptools
import httpx

from ...runtime import loop
from .line import Line

EAGER_READS = 3  # a short reply is whole before any rest
TRICKLE = 16_384  # bytes in one read, under which the next one waits for a frame
MOST_UNREAD = 262_144
LONGEST_HEAD = 102_400

_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")


class Reply(httpx.AsyncByteStream):
    """The parser calls the methods whose names start with on_."""

    def __init__(self, line: Line, patience: float) -> None:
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
            if not self._parser.should_keep_alive() or self._line.unsent:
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
        reads, unsent = self._reads, self._line.unsent
        self._waiter = loop.get().create_future()
        timer = loop.get().call_later(self._patience + loop.FRAME, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()
        # A slow upload is no silence, and nor is a loop that was too busy to look.
        if self._reads == reads and self._line.unsent >= unsent and self._line.is_quiet():
            raise httpx.ReadTimeout("")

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
