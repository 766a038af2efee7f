"""The HTTP transport under the OpenAI library, for what that library has no setting for."""

import codecs
import json
from collections.abc import AsyncIterator

import httpx2

from .chunks import DONE_FIELD, ENDED_EARLY, REASONING_DETAILS, BadStream

LONGEST_ERROR_BODY = 64_000


class RequestRefused(Exception):
    """The model's server replied with something other than an event stream.

    The body may quote the key, so it is kept out of the exception's message.
    """

    def __init__(self, status: int, body: str) -> None:
        super().__init__(status)
        self.status = status
        self.body = body


class ModelTransport(httpx2.AsyncBaseTransport):
    """A transport that sends only our own headers, and accepts only an event stream in reply.

    The OpenAI library fills in headers from OPENAI_* variables. Those are meant for OpenAI, and
    must not reach another server.
    """

    def __init__(self, network: httpx2.AsyncBaseTransport, key: str) -> None:
        self._network = network
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """Send the request and return its stream, or raise RequestRefused."""
        outgoing = httpx2.Request(
            request.method,
            request.url,
            headers=self._headers,
            content=_with_reasoning_details(await request.aread()),
            extensions=request.extensions,
        )
        reply = await self._network.handle_async_request(outgoing)
        if reply.is_success and "text/event-stream" in reply.headers.get("content-type", ""):
            headers = {"Content-Type": "text/event-stream"}
            return httpx2.Response(reply.status_code, headers=headers, stream=_WatchedStream(reply))
        raise RequestRefused(reply.status_code, await _start_of_body(reply))

    async def aclose(self) -> None:
        """Close every connection, which also stops a model that is still answering."""
        await self._network.aclose()


class _WatchedStream(httpx2.AsyncByteStream):
    """A reply's bytes, watched for the lines that the OpenAI library would miss or fail on.

    `[DONE]` helps to show that an answer is whole, so a chunk is added to announce it. `error:` is
    how older llama.cpp reports a failure. Keep-alive events are not JSON, so they become comments.
    """

    def __init__(self, reply: httpx2.Response) -> None:
        self._reply = reply
        self._in_other_event = False  # one that is neither a message nor an error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        unfinished = bytearray()
        async for received in self._reply.aiter_bytes():
            for piece in received.splitlines(keepends=True):
                unfinished += piece
                if piece.endswith((b"\r", b"\n")):
                    yield self._checked(bytes(unfinished))
                    unfinished.clear()

    async def aclose(self) -> None:
        await self._reply.aclose()

    def _checked(self, line: bytes) -> bytes:
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            self._in_other_event = False
            return line
        field, _, value = line.partition(b":")
        value = value.strip()
        if field == b"event":
            self._in_other_event = value not in (b"", b"message", b"error")
        if field == b"error":
            raise BadStream(f"{ENDED_EARLY}: {value.decode(errors='replace')}")
        if field != b"data" or not value or self._in_other_event:
            return b":" + line
        if value == b"[DONE]":
            return f"data: {json.dumps({DONE_FIELD: True})}\n\n".encode() + line
        return line


def _with_reasoning_details(content: bytes) -> bytes:
    """Move reasoning details from the tool call that carried them to their place in its message."""
    body = json.loads(content)
    for message in body["messages"]:
        for call in message.get("tool_calls", ()):
            extra = call.get("extra_content")
            if isinstance(extra, dict) and REASONING_DETAILS in extra:
                message[REASONING_DETAILS] = extra.pop(REASONING_DETAILS)
                if not extra:
                    del call["extra_content"]
    return json.dumps(body).encode()


async def _start_of_body(reply: httpx2.Response) -> str:
    body = b""
    try:
        async for received in reply.aiter_bytes():
            body += received
            if len(body) > LONGEST_ERROR_BODY:
                break
    finally:
        await reply.aclose()
    return body.decode("utf-8-sig", "replace").strip()
