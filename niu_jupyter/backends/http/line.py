"""One socket to a server, with or without TLS."""

import asyncio
import selectors
import ssl
from typing import Protocol, cast

from ...runtime import loop

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # one system call


class Reader(Protocol):
    def feed(self, data: bytes) -> None: ...

    def cut(self, cleanly: bool) -> None: ...


class Line(asyncio.Protocol):
    def __init__(self) -> None:
        self._is_open = True
        self.reply: Reader | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # Reading is paused at the socket, below any TLS, or each packet would still wake us.
        self.socket = self._out = cast(asyncio.Transport, transport)

    async def secure(self, tls: ssl.SSLContext, host: str) -> None:
        try:
            secured = await loop.get().start_tls(self.socket, self, tls, server_hostname=host)
        except ConnectionError as error:
            raise ssl.SSLEOFError from error
        self._out = cast(asyncio.Transport, secured)

    @property
    def unsent(self) -> int:
        return self.socket.get_write_buffer_size()

    def is_quiet(self) -> bool:
        """Open and with nothing to read, by the socket itself: the loop may not have looked."""
        if not self._is_open or self.socket.is_closing():
            return False
        with _Selector() as selector:
            selector.register(self.socket.get_extra_info("socket"), selectors.EVENT_READ)
            return not selector.select(0)

    def send(self, data: bytes, reply: Reader) -> None:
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
