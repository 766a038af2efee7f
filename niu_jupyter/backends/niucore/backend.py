"""NiuCore's backend: its calls, and reading its stream of server-sent events."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import quote

from ...config.wire import SSE_EVENTS
from ...core.calls.actions import AUTH, PLAN, QUESTION, TOOL, Ask, Reply
from ...core.chat.history import Message
from ...core.errors import ServiceError, UsageError
from ...core.turn.events import Ended, MessageId, Notice, Steps
from ...core.turn.request import Request
from .. import payloads
from ..base import Post, Sink, Toolbox, ended_early
from ..deltas import TextJoiner
from ..http import failures
from ..http.backend import HttpBackend
from ..http.client import Chunks, content_type, finish_reading
from ..http.event_stream import EVENT_STREAM, server_events
from . import events

_RENAMED_IN_ROWS = ("usage", "metadata", "status", "error")
_ACTION_CALLS = {
    TOOL: "approve_tool",
    PLAN: "respond_plan",
    QUESTION: "respond_elicitation",
    AUTH: "cancel_auth",
}


@dataclass
class _Stream:
    chat_id: str
    message_id: MessageId | None = None
    joiner: TextJoiner = field(default_factory=TextJoiner)


class Sse(HttpBackend):
    """The backend for NiuCore. A turn is one stream, and decisions are posted beside it."""

    title = "SSE"
    features = ("approvals", "cancel", "keys", "metadata", "lookup")
    untried = "cancel, plans, questions, connectors, paging and the synchronous call"

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        super().check(request, toolbox)
        if (spare := self.wire.key_fields[1]) in request.metadata:
            raise UsageError(f"The metadata's name {spare} is this client's. Choose another.")

    def users_metadata(
        self, returned: dict[str, Any], request: Request, key: str
    ) -> dict[str, Any]:
        usual, spare = self.wire.key_fields
        ours = {spare}
        if spare not in returned and key != request.chosen_key:
            ours.add(usual)
        return {name: value for name, value in returned.items() if name not in ours or value != key}

    async def new_chat(self) -> str:
        reply = await self.http.fetch("new_chat", body=self.wire.body("new_chat"))
        chat_id = payloads.identifier(self.wire.get(self.wire.unwrapped(reply), "new_chat_id"))
        if chat_id is None:
            advice = "Check paths.new_chat and read.new_chat_id in the profile."
            raise payloads.unreadable("The new chat came with no id.", advice)
        return str(chat_id)

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        usual, spare = self.wire.key_fields
        mode = request.permission_mode or "manual"
        return self.wire.body(
            "stream" if request.stream else "send",
            content=request.prompt,
            permission_mode=self.wire.values["manual"] if mode == "manual" else mode,
            # The header is a guess. The metadata is documented to come back, so the key rides too.
            metadata={
                **request.metadata,
                spare if usual in request.metadata else usual: request.key,
            },
        )

    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        """Post the prompt, and read the stream, or the JSON result if the server sends that."""
        call = "stream" if request.stream else "send"
        headers = {self.wire.headers["idempotency"]: quote(request.key, safe=":/@+=")}
        if request.stream:
            headers |= {"Accept": f"{EVENT_STREAM}, application/json", "Cache-Control": "no-store"}
        async with self.http.open(
            call,
            chat_id=chat_id or "",
            body=self.body(chat_id, request),
            headers=headers,
            patience=None if request.stream else self.profile.reply_timeout,
        ) as response:
            kind = content_type(response)
            if kind == EVENT_STREAM:
                ended = await self._read_stream(chat_id or "", chunks := Chunks(response), sink)
                await finish_reading(chunks)
                return ended
            if "json" not in kind:
                raise failures.not_the_api(kind, call)
            reply = self.wire.unwrapped(await self.http.read_json(response, call))
            return events.stored_result(
                events.in_milliseconds(payloads.mapping(reply), self.wire), self.wire
            )

    async def _read_stream(self, chat_id: str, chunks: AsyncIterator[bytes], sink: Sink) -> Ended:
        stream = _Stream(chat_id)
        usual_names = {self.wire.values[f"event_{each}"]: f"message.{each}" for each in SSE_EVENTS}
        try:
            async with aclosing(server_events(chunks)) as arriving:
                async for event in arriving:
                    if name := usual_names.get(event.event):
                        data = payloads.parse(event.data, f"A {name} event")
                        if ended := self._translate(stream, name, data, sink):
                            return ended
        finally:
            if rest := stream.joiner.rest():
                sink.emit(rest)
        raise ended_early()

    def _translate(self, stream: _Stream, name: str, data: Any, sink: Sink) -> Ended | None:
        """Pass one server event on to the turn. Return the turn's end if this is its last."""
        joiner = stream.joiner
        if not isinstance(data, dict):
            raise payloads.misshapen(f"A {name} event", "is not a JSON object")
        if name == "message.delta":
            text = self.wire.get(data, "delta")
            replace = data.get("replace")
            if not isinstance(text, str):
                raise payloads.misshapen(f"A {name} event", "has no text", "read.delta")
            if replace not in (None, True, False):
                raise payloads.misshapen(f"A {name} event", "has a replace that is no boolean")
            sink.emit(joiner.delta(text, bool(replace)))
            return None
        data = events.in_milliseconds(payloads.cleaned(data), self.wire)
        match name:
            case "message.start":
                started = events.started(data)
                stream.message_id = started.message_id
                sink.emit(started)
            case "message.step" if isinstance(data.get("steps"), list):
                sink.emit(Steps(events.steps(data)))
            case "message.step":  # only for show, so the answer need not be lost over it
                sink.emit(Notice("steps", "odd_steps", {"event": name}))
            case "message.action_required":
                ask = events.ask(data, self.wire)
                sink.ask(ask, self.post_for(stream.chat_id, stream.message_id, ask))
            case "message.completed":
                content = data.setdefault("content", self.wire.get(data, "content"))
                streamed = content is None and joiner.has_text and ("id" in data or "usage" in data)
                if not (isinstance(content, str) or streamed):
                    error = payloads.misshapen(f"The {name} event", "has no text", "read.content")
                    error.next_step = "replay"
                    return Ended("failed", error=error)
                return events.ended("completed", data)
            case "message.cancelled":
                return events.ended("cancelled", data)
            case "message.error":
                return Ended("failed", error=events.error(data))
        return None

    def post_for(self, chat_id: str, message_id: MessageId | None, ask: Ask) -> Post:
        return partial(self._decide, chat_id, message_id, ask)

    async def _decide(
        self, chat_id: str, message_id: MessageId | None, ask: Ask, reply: Reply
    ) -> None:
        """Post the reply to an ask, with the call and the fields for its kind."""
        call = _ACTION_CALLS[ask.kind]
        words = self.wire.values
        fields: dict[str, Any] = {}
        if ask.kind in (TOOL, PLAN):
            word = words["approved" if reply.yes else "rejected"]
            fields = {"approved": word, "feedback": reply.feedback or None}
        elif ask.kind == QUESTION:
            form = reply.content
            if isinstance(form, str):
                form = {self.wire.send["free_text"]: form}
            fields = {"action": words["accept" if reply.yes else "decline"], "form": form}
        await self.http.post(
            call,
            body=self.wire.body(call, action_id=ask.id, **fields),
            chat_id=chat_id,
            action_id=ask.id,
            message_id=message_id,
        )

    async def cancel(self, chat_id: str, message_id: MessageId | None) -> None:
        body = self.wire.body("cancel", message_id=message_id)
        await self.http.post("cancel", body=body, chat_id=chat_id, message_id=message_id)

    def message(self, row: dict[str, Any]) -> Message:
        """Return a row of the history, with its key and, for an answer, its steps and its end."""
        message = super().message(row)
        renamed = {name: self.wire.get(row, name) for name in _RENAMED_IN_ROWS}
        row = events.in_milliseconds({**row, **renamed}, self.wire)
        metadata = payloads.mapping(row.get("metadata"))
        (usual, spare) = self.wire.key_fields
        message = replace(
            message, key=payloads.text(metadata.get(spare, metadata.get(usual))) or None
        )
        if message.role == "user":
            return message
        ended = None
        if events.is_final(row):
            try:
                ended = events.stored_result(row, self.wire)
            except ServiceError as error:  # one odd row must not hide the others
                ended = Ended("failed", error=error)
        return replace(message, ended=ended, running=not ended, steps=events.steps(row))
