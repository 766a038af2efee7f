"""Reads server-sent events, within the size limit."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx
from httpx_sse import EventSource, ServerSentEvent

from ...core import limits
from ..base import EVENTS_PER_SLICE

EVENT_STREAM = "text/event-stream"


async def server_events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[ServerSentEvent, None]:
    """Yield the server-sent events in a body, and let other tasks run during a burst."""
    text = _EventText(chunks)
    count = 0
    async with aclosing(EventSource(text).aiter_sse()) as events:
        async for event in events:
            text.count_event(event.data)
            yield event
            if (count := count + 1) % EVENTS_PER_SLICE == 0:
                await asyncio.sleep(0)


class _EventText(httpx.Response):
    """The response that httpx-sse reads, with a size limit: it would buffer an event unbounded."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        super().__init__(200, headers={"content-type": EVENT_STREAM})
        self.unread = 0  # bytes since the last event
        self._chunks = chunks

    async def aiter_text(self, chunk_size: int | None = None) -> AsyncIterator[str]:
        decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        after_cr = False
        async for chunk in self._chunks:
            if self.unread > limits.EVENT_BYTES:
                raise limits.too_large("One event", limits.EVENT_BYTES, "bytes")
            self.unread += len(chunk)
            # httpx-sse would hold a line that ends in CR until it knows whether LF follows.
            fresh = chunk.removeprefix(b"\n") if after_cr else chunk
            after_cr = chunk.endswith(b"\r")
            yield decode(fresh + b"\n" if after_cr else fresh)

    def count_event(self, data: str) -> None:
        self.unread = 0
        if len(data) > limits.EVENT_BYTES:
            raise limits.too_large("One event", limits.EVENT_BYTES, "bytes")
