"""A chat as Pydantic AI's own messages, and those messages as JSON for the journal."""

import base64
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
    sanitize_messages,
)

from ...core import released
from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.turn.events import HistorySnapshot
from ...core.turn.request import Attachment, Request
from ..calling.functions import UNKNOWN
from ..in_kernel import files
from ..in_kernel.chats import KernelChat, PastTurn

LIBRARY = "pydantic_ai"
_LEFT_OUT = "(A file was here. It is left out.)"


def prompt_of(request: Request) -> Any:
    """Return the prompt with its files, each under its name."""
    parts: list[Any] = [request.message]
    for file in (each.whole() for each in request.files):
        text = files.as_text(file)
        parts += [files.heading(file), as_content(file)] if text is None else [text]
    return parts if request.files else request.message


def as_content(file: Attachment) -> BinaryContent:
    """Return a picture or a document as Pydantic AI takes it."""
    return BinaryContent(base64.b64decode(file.base64), media_type=file.media_type)


def of(chat: KernelChat) -> list[ModelMessage]:
    """Return the chat's history. Each call that has no result gets one, which says why."""
    return [message for turn in chat.in_effect() for message in _of_turn(turn)]


def capabilities_for(chat: KernelChat, request: Request) -> list[Any]:
    """Return what puts the agent's own system prompt back, since a journal's is never trusted."""
    is_from_a_file = request.resumes or any(turn.is_from_a_file for turn in chat.turns)
    return [ReinjectSystemPrompt()] if is_from_a_file else []


def dumped(messages: Iterable[ModelMessage]) -> list[JsonObject]:
    """Return the messages as JSON."""
    written: list[JsonObject] = ModelMessagesTypeAdapter.dump_python(
        list(messages), mode="json", fallback=repr
    )
    return written


def from_a_file(snapshot: HistorySnapshot) -> list[ModelMessage]:
    """Return a journal's messages, with no instructions and no address that would be fetched."""
    stored = snapshot.messages
    try:
        messages = ModelMessagesTypeAdapter.validate_python(
            stored if snapshot.library else released.as_pydantic_ai_messages(stored)
        )
    except ValidationError:
        said = "The journal holds messages that this Pydantic AI cannot read."
        raise ServiceError(
            "journal_damaged", said, "Start a new chat."
        ).before_any_effect() from None
    with warnings.catch_warnings(action="ignore"):
        return sanitize_messages(
            messages,
            strip_system_prompts=True,
            allowed_file_url_schemes=(),
            resolved_tool_call_ids=unanswered(messages),
        )


def unanswered(messages: Iterable[ModelMessage]) -> dict[str, Any]:
    """Return the calls that have no result, by their ids."""
    calls: dict[str, Any] = {}
    for message in messages:
        if isinstance(message, ModelResponse):
            calls |= {call.tool_call_id: call for call in message.tool_calls}
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart | RetryPromptPart):
                calls.pop(part.tool_call_id, None)
    return calls


def without_files(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    """Return the messages with a note in place of each file."""

    def plain(content: Any) -> Any:
        if isinstance(content, list):
            return list(map(plain, content))
        return _LEFT_OUT if isinstance(content, BinaryContent) else content

    def part_without(part: Any) -> Any:
        holds_files = isinstance(part, UserPromptPart | ToolReturnPart)
        return replace(part, content=plain(part.content)) if holds_files else part

    def without(message: Any) -> Any:
        return replace(message, parts=list(map(part_without, message.parts)))

    return list(map(without, messages))


def _of_turn(turn: PastTurn) -> list[ModelMessage]:
    snapshot = turn.snapshot
    if not snapshot or snapshot.library not in (LIBRARY, ""):  # another library's, or cut off
        answer = [ModelResponse([TextPart(turn.text)])] if turn.text else []
        prompt = prompt_of(Request(turn.prompt, files=turn.files))
        return [ModelRequest([UserPromptPart(prompt)]), *answer]
    if turn.is_from_a_file:
        messages = from_a_file(snapshot)
    else:
        messages = ModelMessagesTypeAdapter.validate_python(snapshot.messages)
    closing = [
        ToolReturnPart(
            call.tool_name, turn.reasons.get(call_id, UNKNOWN), call_id, outcome="failed"
        )
        for call_id, call in unanswered(messages).items()
    ]
    return [*messages, ModelRequest(closing)] if closing else messages
