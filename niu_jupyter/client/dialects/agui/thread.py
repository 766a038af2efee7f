"""What the client holds of one chat."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from ....core import moments
from ....core.turn.events import Ended, Held
from ....core.turn.history import Message
from ....core.turn.request import Request
from ...transport.payloads import records, text

Record = dict[str, Any]

NOT_RUN = "This call was not run."
UNKNOWN = "The turn ended before this call's result came. It may or may not have run."
# A journal may come from anyone, so it gives the agent no instructions.
_RESTORED_ROLES = ("user", "assistant", "tool", "reasoning")


@dataclass
class Thread:
    id: str
    messages: list[Record] = field(default_factory=list)
    state: Any = field(default_factory=dict)
    rows: list[Message] = field(default_factory=list)  # the history, as the user is shown it
    keys: set[str] = field(default_factory=set)  # of the turns in it

    def leave_behind(self) -> None:
        """Go on under a new id, where the server may still wait for answers under the old one.

        Answering would set the agent going again after a stop, or repeat a resume that arrived.
        """
        self.id = new_id()

    def add_rows(self, request: Request, ended: Ended) -> None:
        self.keys.add(request.key)
        at = moments.now()
        self.rows += [
            Message(f"{ended.message_id}:prompt", "user", request.prompt, at),
            Message(ended.message_id, "assistant", ended.text or "", at, None, ended, ended.usage),
        ]

    def restore(self, request: Request, held: Held | None, ended: Ended) -> None:
        if request.key in self.keys:
            return
        known = {message.get("id") for message in self.messages}
        kept = held.messages if held else [prompt_message(request)]
        kept = [
            m for m in kept if m.get("role") in _RESTORED_ROLES and text(m.get("id")) not in known
        ]
        self.messages += kept + closing(kept, {})
        self.state = held.state if held else self.state
        self.add_rows(request, ended)
        self.leave_behind()  # a later turn, which is not restored, may have left it waiting


def new_id() -> str:
    return str(uuid4())


def prompt_message(request: Request) -> Record:
    content: Any = request.prompt
    if request.files:
        content = [{"type": "text", "text": request.prompt}]
    for file in request.files:
        kind = file.media_type.partition("/")[0]
        source = {"type": "data", "value": file.base64, "mimeType": file.media_type}
        content.append(
            {"type": kind if kind in ("image", "audio", "video") else "document", "source": source}
        )
    return {"id": new_id(), "role": "user", "content": content}


def tool_message(call_id: str, content: str, is_error: bool) -> Record:
    error = {"error": content} if is_error else {}
    return {"id": new_id(), "role": "tool", "toolCallId": call_id, "content": content, **error}


def closing(messages: list[Record], reasons: dict[str, str]) -> list[Record]:
    """A result for each call that has none, or the next run could take it up and run it."""
    answered = {text(message.get("toolCallId")) for message in messages}
    calls = (text(c.get("id")) for message in messages for c in records(message.get("toolCalls")))
    unanswered = [call_id for call_id in dict.fromkeys(calls) if call_id not in answered]
    return [tool_message(each, reasons.get(each, UNKNOWN), True) for each in unanswered]
