"""The agent API's backend: its one call, and cutting its stream into lines."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from ...core import limits
from ...core.errors import ServiceError
from ...core.turn.events import Ended
from ...core.turn.request import Request
from .. import payloads
from ..base import BROKEN_OFF, EVENTS_PER_SLICE, Sink, ended_early
from ..http import failures
from ..http.backend import HttpBackend
from ..http.client import Chunks, content_type, finish_reading
from .lines import Lines


class Ndjson(HttpBackend):
    """The backend for the agent API. It streams a turn, and has no approvals, keys or cancel."""

    title = "NDJSON"
    features = ()
    untried = "tool, thinking and image lines, paging and the call without streaming"

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        return self.wire.body(
            "turn", content=request.prompt, chat_id=chat_id, stream=request.stream
        )

    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        """Post the prompt, and read the stream of lines or the whole reply."""
        profile = self.profile
        lines = Lines(self.profile, sink.emit)
        try:
            async with self.http.open(
                "turn",
                body=self.body(chat_id, request),
                headers={"Accept": "application/x-ndjson, application/json"}
                if request.stream
                else {},
                patience=None if request.stream else profile.reply_timeout,
            ) as response:
                if "html" in content_type(response):
                    raise failures.not_the_api("html", "turn")
                if request.stream:
                    ended = await read_stream(chunks := Chunks(response), lines)
                    await finish_reading(chunks)
                    return ended
                reply = self.wire.unwrapped(await self.http.read_json(response, "turn"))
                return lines.whole_reply(payloads.mapping(reply))
        except ServiceError as error:
            if request.stream and error.code in BROKEN_OFF:
                raise lines.no_answer(f"{error.message} {error.advice}".strip(), cut=True) from None
            raise
        finally:
            lines.close()


async def read_stream(chunks: AsyncIterator[bytes], lines: Lines) -> Ended:
    """Split a body into lines and pass each to `lines`, until one ends the turn."""
    unfinished = bytearray()
    count = 0
    async for chunk in chunks:
        # Only LF ends a line: U+2028 and U+0085 may stand inside one.
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = unfinished + end
            unfinished = bytearray()
            count = count + 1
            if (parsed := _parse(line)) is not None and (ended := lines.take(parsed)):
                return ended
            if count % EVENTS_PER_SLICE == 0:
                await asyncio.sleep(0)
        unfinished += rest
        _check_size(unfinished)
    try:
        last = _parse(unfinished)
    except ServiceError:
        last = None  # half a line is a cut, not a malformed one
    if not (last and (ended := lines.take(last))):
        raise ended_early()
    return ended


def _parse(line: bytearray) -> dict[str, Any] | None:
    _check_size(line)
    text = line.decode("utf-8-sig", "replace").strip()
    return payloads.mapping(payloads.parse(text, "A line")) if text else None


def _check_size(line: bytearray) -> None:
    if len(line) > limits.EVENT_BYTES:
        raise limits.too_large("One line", limits.EVENT_BYTES, "bytes")
