"""Folds the chunks of one streamed chat completion. A stream that is wrong raises ValueError."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

LONGEST = 4_000_000  # characters of text, reasoning and arguments together
MOST_CALLS = 50

_CUT_SHORT = {
    "length": "it reached its length limit. Ask for less, or give its server a larger context",
    "content_filter": "the provider's content filter stopped it",
    "error": "its server ended the answer with an error",
}


@dataclass
class Call:
    id: str
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)

    def is_followed_by(self, call_id: str) -> bool:
        return call_id != self.id if call_id else self.fragments[-1].rstrip().endswith("}")


class Completion:
    def __init__(self, say: Callable[[str], None], think: Callable[[str], None]) -> None:
        self.calls: list[Call] = []
        self.usage: dict[str, int] = {}
        self.reasoning: dict[str, list[str]] = {}  # under the field that this server uses
        self._say, self._think = say, think
        self._by_index: dict[str, Call] = {}
        self._finish_reason, self._length = "", 0

    def add(self, data: str, event: str) -> None:
        if not data.strip() or event not in ("message", "error"):
            return
        try:
            chunk = _object(json.loads(data))
        except (ValueError, RecursionError):
            raise ValueError(data if event == "error" else "its stream is not JSON") from None
        if said := error_in(chunk, refused=event == "error"):
            raise ValueError(said)
        if usage := _object(chunk.get("usage")):  # a running total, where it comes more than once
            usage |= _object(usage.get("completion_tokens_details"))
            names = ("prompt_tokens", "completion_tokens", "reasoning_tokens")
            self.usage = {name: usage[name] for name in names if isinstance(usage.get(name), int)}
        for choice in _objects(chunk.get("choices"))[:1]:
            self._finish_reason = self._text(choice.get("finish_reason")) or self._finish_reason
            self._delta(_object(choice.get("delta")))

    def check_whole(self) -> None:
        # [DONE] proves nothing: older llama.cpp sends it after an error that SSE readers drop.
        if not self._finish_reason:
            raise ValueError("its stream ended before the answer did. See its server's log")
        if self._finish_reason in _CUT_SHORT:
            raise ValueError(_CUT_SHORT[self._finish_reason])

    def _delta(self, delta: dict[str, Any]) -> None:
        name = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if thought := self._text(delta.get(name)):
            self.reasoning.setdefault(name, []).append(thought)
            self._think(thought)
        if words := self._text(delta.get("content") or delta.get("refusal")):
            self._say(words)
        for fragment in _objects(delta.get("tool_calls")):
            self._tool_call(fragment)

    def _tool_call(self, fragment: dict[str, Any]) -> None:
        function, index = _object(fragment.get("function")), str(fragment.get("index"))
        call_id, name = self._text(fragment.get("id")), self._text(function.get("name"))
        call = self._by_index.get(index)
        # Some servers give every call the index 0, or none, so a new id also starts a new call.
        if call is None or (name and call.name and call.is_followed_by(call_id)):
            if len(self.calls) == MOST_CALLS:
                raise ValueError(f"it made more than {MOST_CALLS} tool calls at once")
            self.calls.append(call := Call(call_id or f"call_{secrets.token_hex(4)}"))
            self._by_index[index] = call
        call.name = name or call.name
        arguments = function.get("arguments")
        call.fragments.append(
            self._text(json.dumps(arguments) if isinstance(arguments, dict) else arguments)
        )
        if "extra_content" in fragment:  # Gemini signs its calls here, and wants that back
            call.extra["extra_content"] = fragment["extra_content"]

    def _text(self, value: Any) -> str:
        text = value if isinstance(value, str) else ""
        self._length += len(text)
        if self._length > LONGEST:
            raise ValueError(f"its answer is past the limit of {LONGEST:,} characters")
        return text


def error_in(reply: Any, refused: bool) -> str:
    """What a reply says went wrong, in any of the shapes that servers use."""
    reply = _object(reply[0] if isinstance(reply, list) and reply else reply)
    error = reply.get("error") or (reply if refused or reply.get("object") == "error" else None)
    if isinstance(error, dict):
        return str(error.get("message") or error.get("detail") or json.dumps(error))
    return str(error or "")


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return list(map(_object, value)) if isinstance(value, list) else []
