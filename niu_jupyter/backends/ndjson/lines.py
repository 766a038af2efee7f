"""Reads the agent API's lines into our events."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ...config.profile import Profile
from ...core import limits
from ...core.calls.steps import Step, ToolCall
from ...core.errors import ServiceError
from ...core.text import one_line
from ...core.turn.events import Ended, Event, Image, Notice, Started, Steps
from ..deltas import TextJoiner
from ..payloads import cleaned, identifier, mapping, misshapen, records, text, unreadable

# A step carries its whole text, so reasoning is reported only when it has grown by this factor.
REASONING_GROWTH = 1.05

_KINDS = (
    "chat",
    "message",
    "message_start",
    "message_end",
    "delta",
    "thinking",
    "tool_call",
    "tool",
    "image",
    "done",
    "error",
)


class Lines:
    """The reader of one turn's lines, which emits their text, reasoning, calls and pictures."""

    def __init__(self, profile: Profile, emit: Callable[[Event], None]) -> None:
        self.tool_called = False
        self._profile = profile
        self._get = profile.wire.get
        self._emit = emit
        self._joiner = TextJoiner()
        self._last_text = ""
        self._new_message = False
        self._thought: list[str] = []
        self._thought_length = 0
        self._reported_length = 0
        self._thought_began = 0.0
        self._open_calls: dict[str, tuple[ToolCall, float]] = {}
        self._calls = 0
        self._pictured = False
        self._understood: bool | None = None  # None before the first line

    def take(self, line: dict[str, Any]) -> Ended | None:
        """Read one line. Return the turn's end if this line ends it."""
        kind = self._get(line, "type")
        if kind in _KINDS:
            self._understood = True
        elif self._understood is None:
            if isinstance(self._messages_in(reply := self._profile.wire.unwrapped(line)), list):
                return self.whole_reply(cleaned(reply))  # the server did not stream
            self._understood = False
        if kind == "thinking":
            self._think(self._get(line, "thinking"))
            return None
        if kind in ("delta", "tool_call", "image", "message_end", "done", "error"):
            self._end_thought()
        if kind == "delta":
            self._write(self._get(line, "delta"))
            return None
        line = cleaned(line)
        match kind:
            case "chat":
                self._join_chat(line)
            case "message_start":
                self._new_message = True
            case "tool_call":
                self._call(line)
            case "tool":
                self._result(line)
            case "image":
                self._image(text(self._get(line, "image")))
            case "done":
                return self._done(line)
            case "error":
                said = one_line(text(self._get(line, "error")), 2000).rstrip(".")
                return Ended("failed", error=self.no_answer(f"{said or 'The agent failed'}."))
        return None

    def close(self) -> None:
        """Emit any text that was held back."""
        if rest := self._joiner.rest():
            self._emit(rest)

    def whole_reply(self, reply: dict[str, Any]) -> Ended:
        """Return the turn's end from a reply that was not streamed."""
        if not isinstance(self._messages_in(reply), list):
            raise unreadable("The reply holds no messages.", "Check read.messages in the profile.")
        self._join_chat(reply)
        return replace(self._done(reply), synthetic_ids=True)

    def no_answer(self, cause: str, cut: bool = False) -> ServiceError:
        """Return the error for a turn with no answer. It is retryable if no tool can have run."""
        if self._understood is False:  # so the turn may well have run, tools and all
            return unreadable("No line had a known type.", "Check read.type in the profile.")
        advice = "A tool may have run whose line never arrived." if cut else ""
        if self.tool_called:
            advice = "A tool had already been called."
        message = f"No answer arrived. {cause}"
        return ServiceError("no_answer", message, advice, retryable=not (cut or self.tool_called))

    def _join_chat(self, line: dict[str, Any]) -> None:
        self._emit(Started(chat_id=text(identifier(self._get(line, "chat_id"))) or None))

    def _write(self, words: Any) -> None:
        if not isinstance(words, str):
            raise misshapen("A delta line", "has no text", "read.delta")
        if words:
            if self._new_message and self._last_text and not self._last_text.endswith("\n\n"):
                words = "\n\n" + words
            self._last_text = words
            self._new_message = False
            self._emit(self._joiner.delta(words))

    def _think(self, words: Any) -> None:
        if not isinstance(words, str):
            self._leave_out("thinking")
        if not isinstance(words, str) or not words:
            return
        if not self._thought:
            self._thought_began = time.monotonic()
            self._thought_length = 0
            self._reported_length = 0
        self._thought.append(words)
        self._thought_length += len(words)
        if self._thought_length > limits.ANSWER_CHARACTERS:
            raise limits.too_large("The reasoning", limits.ANSWER_CHARACTERS, "characters")
        if self._thought_length > self._reported_length * REASONING_GROWTH:
            self._reported_length = self._thought_length
            self._report_thought("running", None)

    def _leave_out(self, kind: str) -> None:
        """Tell the user that a malformed side line was skipped, rather than lose the answer."""
        self._emit(Notice(kind, "left_out", {"kind": kind}))

    def _end_thought(self) -> None:
        if self._thought:
            self._report_thought("completed", _milliseconds_since(self._thought_began))
            self._thought = []

    def _report_thought(self, status: str, duration: float | None) -> None:
        thought = cleaned("".join(self._thought))
        self._emit(Steps((Step("thinking", "Thinking", status, duration, text=thought),)))

    def _call(self, line: dict[str, Any]) -> None:
        self.tool_called = True
        self._calls = self._calls + 1
        call_id = text(self._get(line, "call_id")) or f"call {self._calls}"
        name = text(self._get(line, "call_name")) or "a tool"
        call = ToolCall(call_id, name, input=self._get(line, "call_input"))
        self._open_calls[call_id] = call, time.monotonic()
        self._report_call(call, "running", None)

    def _result(self, line: dict[str, Any]) -> None:
        call_id = text(self._get(line, "result_id")) or next(iter(self._open_calls), "")
        self.tool_called = True
        call, began = self._open_calls.pop(call_id, (ToolCall(call_id or None, "a tool"), None))
        result = self._get(line, "result")
        call = replace(call, withheld=True) if result == {} else replace(call, result=result)
        self._report_call(call, "completed", None if began is None else _milliseconds_since(began))

    def _report_call(self, call: ToolCall, status: str, duration: float | None) -> None:
        self._emit(Steps((Step(call.name, f"Calling {call.name}", status, duration, (call,)),)))

    def _image(self, url: str) -> None:
        if url.startswith("/") and not url.startswith("//"):
            url = f"{self._profile.base_url.partition(':')[0]}://{self._profile.host}{url}"
        if url:
            self._emit(Image(url, self._profile.trusts_image(url)))
            self._pictured = True
        else:
            self._leave_out("image")

    def _messages_in(self, reply: Any) -> Any:
        """Return a reply's messages, under the profile's name for them or the usual one.

        The profile's read.messages may have been set for the history alone.
        """
        found = self._get(reply, "messages")
        return reply.get("messages") if found is None and isinstance(reply, dict) else found

    def _done(self, line: dict[str, Any]) -> Ended:
        role = self._profile.wire.role
        messages = self._messages_in(line)
        streamed = self._joiner.has_text or self._pictured
        if not (isinstance(messages, list) or (messages is None and streamed)):
            raise misshapen("The done line", "has no list of messages", "read.messages")
        rows = reversed(records(messages))
        since_prompt = list(takewhile(lambda row: role(row) != "user", rows))[::-1]
        answers = [row for row in since_prompt if role(row) not in ("tool", "system")]
        contents = [c for row in answers if (c := self._get(row, "content")) is not None]
        unread = answers and not contents and not streamed
        if unread or not all(isinstance(content, str) for content in contents):
            raise misshapen("The final message", "has no text", "read.content")
        last = answers[-1] if answers else {}
        return Ended(
            "completed",
            text="\n\n".join(filter(None, contents)) if contents else None,
            message_id=identifier(self._get(last, "id")),
            usage=mapping(self._get(last, "usage") or self._get(line, "usage")),
            sources=records(self._get(last, "sources") or self._get(line, "sources")),
        )


def _milliseconds_since(moment: float) -> int:
    return round((time.monotonic() - moment) * 1000)
