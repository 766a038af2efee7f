"""Pydantic AI's OpenAI model, adapted to servers that are only roughly compatible.

Pydantic AI assembles the answer. This module repairs each chunk before Pydantic AI reads it, and
refuses a stream that does not end with a whole answer.

Ollama has put every call at index 0, so a new id starts a new call. vLLM sends `reasoning` or
`reasoning_content`, and OpenRouter `reasoning_details`, which must go back with the tool results.
llama.cpp sends an `error` inside a 200 stream, and older ones then send [DONE], so [DONE] alone
proves nothing. `transformers serve` sends no [DONE] at all.
"""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionChunk
from pydantic_ai import ThinkingPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

LONGEST = 4_000_000  # characters of text, reasoning and arguments together
MOST_CALLS = 50

DONE_FIELD = "sandbox_saw_done"  # marks the chunk with which the transport announces [DONE]
REASONING_DETAILS = "reasoning_details"
ENDED_EARLY = "its stream ended before the answer did"

_GOOD_FINISHES = {"stop", "tool_calls", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use"}
_CUT_SHORT = {
    "length": "it reached its length limit. Ask for less, or give its server a larger context",
    "content_filter": "the provider's content filter stopped it",
    "error": "its server ended the answer with an error",
}

# Pydantic AI reads the text between these tags as reasoning. No model writes them, so an answer
# that mentions <think> stays whole, and we can use them for reasoning that comes in other forms.
_THINKING_TAGS = ("\0thinking\0", "\0/thinking\0")
_PROFILE = OpenAIModelProfile(
    thinking_tags=_THINKING_TAGS,
    openai_supports_strict_tool_definition=False,
    openai_chat_streaming_repeats_usage_totals=True,
)


class BadStream(Exception):
    """The model's stream cannot be read as a whole answer. The message says why."""


class CompatibleModel(OpenAIChatModel):
    """A chat model whose stream is repaired and checked.

    Every model gets the same profile, because a name says little about the server behind it.
    """

    def __init__(self, name: str, client: AsyncOpenAI) -> None:
        provider = OpenAICompatibleProvider(
            "sandbox", openai_client=client, profile=lambda _name: _PROFILE
        )
        super().__init__(name, provider=provider)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        """The class that Pydantic AI reads each stream with."""
        return _RepairedResponse


def is_only_for_display(part: object) -> bool:
    """Return whether this part of a response is reasoning that must not go back to the server."""
    return isinstance(part, ThinkingPart) and part.id == "content"


class _RepairedResponse(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        repairer = _Repairer()
        async for chunk in super().validate_chunks():
            is_object = isinstance(chunk, ChatCompletionChunk)
            yield repairer.repair(chunk.to_dict(warnings=False) if is_object else {})
        repairer.check_whole()
        yield repairer.closing_chunk()


@dataclass
class _Call:
    """What is known of a tool call, to tell its later fragments from the start of another call."""

    index: int  # its position among the response's calls
    server_id: str
    named: bool = False
    looks_finished: bool = False
    extra_content: Any = None  # Gemini signs its calls here

    def is_followed_by(self, server_id: str) -> bool:
        return server_id != self.server_id if server_id else self.looks_finished


class _Repairer:
    """Rewrites the chunks of one response into the form that OpenAI itself sends."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_server_index: dict[str, _Call] = {}
        self._details: list[dict[str, Any]] = []
        self._finish_reason = ""
        self._ends_with_usage = False
        self._saw_done = False
        self._length = 0

    def repair(self, chunk: dict[str, Any]) -> ChatCompletionChunk:
        choices = _objects(chunk.get("choices"))
        usage = _object(chunk.get("usage"))
        if chunk.get(DONE_FIELD):
            self._saw_done = True
        if choices or usage:
            self._ends_with_usage = bool(usage)
        elif chunk.get("message"):  # an error without the usual {"error": ...} around it
            raise BadStream(chunk["message"])

        choice = choices[0] if choices else {}
        reason = str(choice.get("finish_reason") or "").lower()
        if reason and self._finish_reason in ("", *_GOOD_FINISHES):  # a bad reason is final
            self._finish_reason = reason
        return _chunk(self._delta(_object(choice.get("delta"))), usage)

    def check_whole(self) -> None:
        """Raise BadStream unless the stream ended with a complete answer.

        [DONE] alone is not enough, because servers also send it after an error.
        """
        reason = self._finish_reason
        if not reason and not (self._saw_done and self._ends_with_usage):
            raise BadStream(f"{ENDED_EARLY}. See its server's log")
        if reason and reason not in _GOOD_FINISHES:
            unknown = f"it stopped with finish_reason {reason!r}, so the answer may not be whole"
            raise BadStream(_CUT_SHORT.get(reason, unknown))

    def closing_chunk(self) -> ChatCompletionChunk:
        """Return a last chunk, which adds to the tool calls what is only known at the end.

        OpenRouter wants its reasoning details back with the tool results. Pydantic AI sends back
        only a call's `extra_content`, so they travel there and the transport unpacks them.
        """
        fragments = []
        for call in self._calls:
            extra = call.extra_content
            if call.index == 0 and self._details:
                extra = _object(extra) | {REASONING_DETAILS: self._details}
            function = {} if call.named else {"name": "unnamed"}
            fragments.append({"index": call.index, "function": function, "extra_content": extra})
        return _chunk({"tool_calls": fragments}, usage={})

    def _delta(self, delta: dict[str, Any]) -> dict[str, Any]:
        reasoning_field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        reasoning = self._text(delta.get(reasoning_field))
        in_details = "".join(map(self._add_detail, _objects(delta.get(REASONING_DETAILS))))
        content = self._content(delta.get("content") or delta.get("refusal"))
        if not reasoning:  # where both are sent, they say the same
            content = _as_thinking(in_details) + content
        calls = [self._tool_call(fragment) for fragment in _objects(delta.get("tool_calls"))]
        return {reasoning_field: reasoning, "content": content, "tool_calls": calls}

    def _content(self, content: Any) -> str:
        """Return content as one string, even if it came as a list of parts."""
        match content:
            case None | str():
                return self._text(content)
            case list():
                return "".join(map(self._content, content))
            case {"type": "thinking" | "reasoning" as kind}:
                return _as_thinking(self._content(content.get(kind) or content.get("text")))
            case {"text": text} | {"refusal": text}:
                return self._content(text)
        kind = _object(content).get("type", type(content).__name__)
        raise BadStream(f"its answer has a part of type {kind!r}, which is not text")

    def _add_detail(self, piece: dict[str, Any]) -> str:
        """Join a piece of `reasoning_details` to its block, and return the piece's text."""
        if not (self._details and _continues(self._details[-1], piece)):
            self._details.append({})
        block = self._details[-1]
        readable = ""
        for name, value in piece.items():
            text = self._text(value)
            if name in ("text", "summary"):
                block[name] = block.get(name, "") + text
                readable += text
            elif not block.get(name):
                block[name] = value
        return readable

    def _tool_call(self, fragment: dict[str, Any]) -> dict[str, Any]:
        """Return a fragment of a call, with an index and an id that no other call has."""
        function = _object(fragment.get("function"))
        server_index = str(fragment.get("index"))
        server_id = self._text(fragment.get("id"))
        name = self._text(function.get("name"))
        arguments = function.get("arguments")
        arguments = self._text(json.dumps(arguments) if isinstance(arguments, dict) else arguments)

        call = self._by_server_index.get(server_index)
        new_id = None
        # Some servers give every call the index 0, or none, so a new id also starts a new call.
        if call is None or (name and call.named and call.is_followed_by(server_id)):
            if len(self._calls) == MOST_CALLS:
                raise BadStream(f"it made more than {MOST_CALLS} tool calls at once")
            is_unique = server_id and all(server_id != other.server_id for other in self._calls)
            new_id = server_id if is_unique else f"call_{secrets.token_hex(4)}"
            call = _Call(len(self._calls), server_id)
            self._calls.append(call)
            self._by_server_index[server_index] = call

        repaired = {"arguments": arguments}
        if name and not call.named:  # some servers repeat the name in every fragment
            repaired["name"] = name
            call.named = True
        call.looks_finished = arguments.rstrip().endswith("}")
        call.extra_content = fragment.get("extra_content", call.extra_content)
        return {"index": call.index, "id": new_id, "function": repaired}

    def _text(self, value: Any) -> str:
        """Return the value if it is text, and count it towards the limit on an answer's length."""
        text = value if isinstance(value, str) else ""
        self._length += len(text)
        if self._length > LONGEST:
            raise BadStream(f"its answer is past the limit of {LONGEST:,} characters")
        return text


def _continues(block: dict[str, Any], piece: dict[str, Any]) -> bool:
    """Return whether the piece belongs to this block of reasoning. A signature ends a block."""
    same_kind = all(piece.get(name) == block.get(name) for name in ("type", "index"))
    has_text = "text" in block or "summary" in block
    return same_kind and has_text and not block.get("signature")


def _as_thinking(text: str) -> str:
    start, end = _THINKING_TAGS
    return f"{start}{text}{end}" if text else ""


def _chunk(delta: dict[str, Any], usage: dict[str, Any]) -> ChatCompletionChunk:
    return ChatCompletionChunk.model_validate(
        {
            "id": "",
            "created": 0,
            "model": "",
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta}],
            "usage": _complete_usage(usage) if usage else None,
        }
    )


def _complete_usage(usage: dict[str, Any]) -> dict[str, Any]:
    """Return the token counts in OpenAI's form, with 0 for each that the server left out."""
    given = usage | _object(usage.get("completion_tokens_details"))
    counts = {name: value for name, value in given.items() if isinstance(value, int)}
    prompt = counts.get("prompt_tokens", 0)
    completion = counts.get("completion_tokens", 0)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "completion_tokens_details": {"reasoning_tokens": counts.get("reasoning_tokens", 0)},
    }


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return list(map(_object, value)) if isinstance(value, list) else []
