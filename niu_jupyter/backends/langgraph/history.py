"""A chat as LangChain's own messages, and those messages as JSON for the journal."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)
from pydantic_core import to_jsonable_python

from ...core import released
from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.turn.request import Attachment, Request
from ..calling.functions import UNKNOWN
from ..in_kernel import files
from ..in_kernel.chats import KernelChat, PastTurn
from ..payloads import mapping

LIBRARY = "langgraph"
_TRUSTED_TYPES = ("human", "ai", "tool")  # a journal gives the agent no instructions


def prompt_of(request: Request) -> HumanMessage:
    """Return the prompt with its files, each under its name."""
    blocks: list[Any] = [{"type": "text", "text": request.message}]
    for file in request.files:
        text = files.as_text(file)
        blocks.append({"type": "text", "text": files.heading(file) if text is None else text})
        blocks += [as_block(file)] if text is None else []
    return HumanMessage(blocks if request.files else request.message)


def as_block(file: Attachment) -> JsonObject:
    """Return a picture or a document as one of LangChain's content blocks."""
    kind = file.media_type.partition("/")[0]
    block = {"type": kind, "base64": file.base64, "mime_type": file.media_type}
    is_a_document = kind not in ("image", "audio", "video")
    return {**block, "type": "file", "filename": file.name} if is_a_document else block


def of(chat: KernelChat) -> list[BaseMessage]:
    """Return the chat's history, for a graph whose checkpointer does not have it."""
    messages: list[BaseMessage] = []
    for turn in chat.in_effect():
        own = _of_turn(turn)
        messages += [*own, *closing(own, turn.reasons)]
    return messages


def closing(messages: Iterable[Any], reasons: dict[str, str]) -> list[ToolMessage]:
    """Return a result for each call that has none, without which a provider takes no prompt."""
    return [
        ToolMessage(reasons.get(call_id, UNKNOWN), tool_call_id=call_id, status="error")
        for call_id in unanswered(messages)
    ]


def unanswered(messages: Iterable[Any]) -> dict[str, Any]:
    """Return the calls that have no result, by their ids."""
    calls: dict[str, Any] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            made = [*message.tool_calls, *message.invalid_tool_calls]
            calls |= {str(call["id"]): call for call in made}
        elif isinstance(message, ToolMessage):
            calls.pop(message.tool_call_id, None)
    return calls


def dumped(messages: Iterable[BaseMessage]) -> list[JsonObject]:
    """Return the messages as JSON."""
    return list(as_json([message_to_dict(each) for each in messages]))


def as_json(value: Any) -> Any:
    """Return a part of the graph's state as JSON."""
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64", inf_nan_mode="null")


def _of_turn(turn: PastTurn) -> list[BaseMessage]:
    snapshot = turn.snapshot
    if not snapshot or snapshot.library not in (LIBRARY, ""):  # another library's, or cut off
        return [HumanMessage(turn.prompt), *([AIMessage(turn.text)] if turn.text else [])]
    stored = snapshot.messages
    stored = stored if snapshot.library else released.as_langchain_messages(stored)
    if turn.is_from_a_file:
        stored = [_harmless(each) for each in stored if each.get("type") in _TRUSTED_TYPES]
    try:
        return messages_from_dict(stored)
    except (ValueError, LookupError, TypeError):
        said = "The journal holds messages that this LangChain cannot read."
        raise ServiceError(
            "journal_damaged", said, "Start a new chat."
        ).before_any_effect() from None


def _harmless(message: JsonObject) -> JsonObject:
    """Return it with no block that names an address, which a provider would fetch."""
    data = mapping(message.get("data"))
    content = data.get("content")
    if isinstance(content, list):
        content = [block for block in content if not _points_elsewhere(mapping(block))]
    extra = mapping(data.get("additional_kwargs"))
    extra = {name: each for name, each in extra.items() if "role" not in name}
    return {**message, "data": {**data, "content": content, "additional_kwargs": extra}}


def _points_elsewhere(block: JsonObject) -> bool:
    holders = [block, *(mapping(block.get(name)) for name in ("source", "image_url", "file"))]
    places = [block.get("image_url"), *(each.get(n) for each in holders for n in _POINTERS)]
    return any(isinstance(each, str) and not each.startswith("data:") for each in places)


_POINTERS = ("url", "file_url", "file_id", "file_uri")
