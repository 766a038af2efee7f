"""Assembles a streamed chat completion from its chunks. A bad stream raises ValueError."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

LONGEST = 4_000_000  # characters of text, reasoning and arguments together
MOST_CALLS = 50

_GOOD_FINISHES = {"stop", "tool_calls", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use"}
_CUT_SHORT = {
    "length": "it reached its length limit. Ask for less, or give its server a larger context",
    "content_filter": "the provider's content filter stopped it",
    "error": "its server ended the answer with an error",
}


@dataclass
class ModelCall:
    id: str
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)

    def is_followed_by(self, call_id: str) -> bool:
        return call_id != self.id if call_id else self.fragments[-1].rstrip().endswith("}")


@dataclass
class Detail:
    """A block of OpenRouter's reasoning_details. It comes in pieces, and must go back whole."""

    fields: dict[str, Any] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)

    def goes_on_in(self, piece: dict[str, Any]) -> bool:
        same = all(piece.get(name) == self.fields.get(name) for name in ("type", "index"))
        return same and bool(self.texts) and not self.fields.get("signature")

    def whole(self) -> dict[str, Any]:
        return self.fields | {name: "".join(parts) for name, parts in self.texts.items()}


class Completion:
    def __init__(self, say: Callable[[str], None], think: Callable[[str], None]) -> None:
        self.calls: list[ModelCall] = []
        self.usage: dict[str, int] = {}
        self._reasoning: dict[str, list[str]] = {}  # keyed by the server's field name
        self._details: list[Detail] = []
        self._ends_with_usage = False
        self._say = say
        self._think = think
        self._by_index: dict[str, ModelCall] = {}
        self._finish_reason = ""
        self._length = 0

    def add(self, data: str, event: str) -> None:
        if not data.strip() or event not in ("message", "error"):
            return
        try:
            chunk = _object(json.loads(data))
        except (ValueError, RecursionError):
            raise ValueError(data if event == "error" else "its stream is not JSON") from None
        if said := error_in(chunk, refused=event == "error"):
            raise ValueError(said)
        if usage := _object(chunk.get("usage")):  # a running total, so the latest wins
            usage |= _object(usage.get("completion_tokens_details"))
            names = ("prompt_tokens", "completion_tokens", "reasoning_tokens")
            self.usage = {name: usage[name] for name in names if isinstance(usage.get(name), int)}
        if usage or chunk.get("choices"):
            self._ends_with_usage = bool(usage)
        for choice in _objects(chunk.get("choices"))[:1]:
            reason = str(choice.get("finish_reason") or "").lower()
            if reason and self._finish_reason in ("", *_GOOD_FINISHES):  # keep a bad reason
                self._finish_reason = reason
            self._delta(_object(choice.get("delta")))

    def check_whole(self, done: bool) -> None:
        """Raise ValueError unless the stream ended with a complete answer.

        `done` is whether [DONE] arrived. That alone is not enough: servers also send it after
        errors.
        """
        reason = self._finish_reason
        if not reason and not (done and self._ends_with_usage):
            raise ValueError("its stream ended before the answer did. See its server's log")
        if reason and reason not in _GOOD_FINISHES:
            unknown = f"it stopped with finish_reason {reason!r}, so the answer may not be whole"
            raise ValueError(_CUT_SHORT.get(reason, unknown))

    def reasoning_to_return(self) -> dict[str, Any]:
        """Return the reasoning fields that servers expect to be resent with the tool calls."""
        fields: dict[str, Any] = {name: "".join(parts) for name, parts in self._reasoning.items()}
        if self._details:
            fields["reasoning_details"] = [detail.whole() for detail in self._details]
        return fields

    def _delta(self, delta: dict[str, Any]) -> None:
        name = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if thought := self._text(delta.get(name)):
            self._reasoning.setdefault(name, []).append(thought)
            self._think(thought)
        for piece in _objects(delta.get("reasoning_details")):
            self._detail(piece, shown=bool(thought))
        self._content(delta.get("content") or delta.get("refusal"), self._say)
        for fragment in _objects(delta.get("tool_calls")):
            self._tool_call(fragment)

    def _content(self, content: Any, write: Callable[[str], None]) -> None:
        match content:
            case None | "":
                pass
            case str():
                write(self._text(content))
            case list():
                for part in content:
                    self._content(part, write)
            case {"type": "thinking" | "reasoning" as kind}:
                self._content(content.get(kind) or content.get("text"), self._think)
            case {"text": text} | {"refusal": text}:
                self._content(text, write)
            case _:
                kind = _object(content).get("type", type(content).__name__)
                raise ValueError(f"its answer has a part of type {kind!r}, which is not text")

    def _detail(self, piece: dict[str, Any], shown: bool) -> None:
        if not (self._details and self._details[-1].goes_on_in(piece)):
            self._details.append(Detail())
        detail = self._details[-1]
        for name, value in piece.items():
            if name in ("text", "summary"):
                detail.texts.setdefault(name, []).append(text := self._text(value))
                if text and not shown:
                    self._think(text)
            elif not detail.fields.get(name):
                self._text(value)  # counts towards the limit
                detail.fields[name] = value

    def _tool_call(self, fragment: dict[str, Any]) -> None:
        function = _object(fragment.get("function"))
        index = str(fragment.get("index"))
        call_id = self._text(fragment.get("id"))
        name = self._text(function.get("name"))
        call = self._by_index.get(index)
        # Some servers give every call the index 0, or none, so a new id also starts a new call.
        if call is None or (name and call.name and call.is_followed_by(call_id)):
            if len(self.calls) == MOST_CALLS:
                raise ValueError(f"it made more than {MOST_CALLS} tool calls at once")
            self.calls.append(call := ModelCall(call_id or f"call_{secrets.token_hex(4)}"))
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
    """Return the error message in a reply, in any of the shapes that servers use, or ""."""
    reply = _object(reply[0] if isinstance(reply, list) and reply else reply)
    error = reply.get("error") or (reply if refused or reply.get("object") == "error" else None)
    if isinstance(error, dict):
        return str(error.get("message") or error.get("detail") or json.dumps(error))
    return str(error or "")


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return list(map(_object, value)) if isinstance(value, list) else []
