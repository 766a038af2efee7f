"""Bounds the reading of server-sent events."""

import codecs
from collections.abc import AsyncIterator

import httpx

from ...core import limits

EVENT_STREAM = "text/event-stream"


class EventText(httpx.Response):
    """What httpx-sse reads from. Left alone, it would buffer one event with no bound."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        super().__init__(200, headers={"content-type": EVENT_STREAM})
        self.unread = 0  # bytes since the last event
        self._chunks = chunks

    async def aiter_text(self, chunk_size: int | None = None) -> AsyncIterator[str]:
        decode, after_cr = codecs.getincrementaldecoder("utf-8-sig")("replace").decode, False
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
