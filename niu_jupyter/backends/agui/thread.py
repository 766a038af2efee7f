"""What the client holds of one chat."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from ...code.analysis import Analysis
from ...core.calls.steps import Step
from ...core.chat.history import Message, turn_as_rows
from ...core.jsons import JsonObject
from ...core.turn.events import Ended
from ...core.turn.request import Attachment, Request
from ...core.turn.state import TurnState
from ..calling.functions import NOT_RUN, REJECTED, UNKNOWN
from ..payloads import mapping, records, text
from .reading.messages import with_results_in_place

# A journal may come from anyone, so it gives the agent no instructions.
_RESTORED_ROLES = ("user", "assistant", "tool", "reasoning")


@dataclass
class Thread:
    """One chat as the client holds it: the messages and the state that go with each run."""

    id: str
    messages: list[JsonObject] = field(default_factory=list)
    state: Any = None  # None until the first turn
    rows: list[Message] = field(default_factory=list)  # the history, as the user is shown it
    keys: list[str] = field(default_factory=list)  # of the turns in it
    analysis: Analysis = field(default_factory=Analysis, repr=False)
    has_moved: bool = False  # the server has yet to hear of its id

    def leave_behind(self) -> None:
        """Take a new id, because the server may still wait for answers under the old one.

        Answering would set the agent going again after a stop, or repeat a resume that arrived.
        """
        self.id = new_id()
        self.has_moved = True

    def add_rows(self, request: Request, ended: Ended, steps: tuple[Step, ...]) -> None:
        """Add a turn's prompt and answer to the history that the user is shown."""
        self.keys.append(request.key)
        self.rows += turn_as_rows(request.prompt, ended, steps, self.analysis.end_turn())

    def restore(self, request: Request, state: TurnState) -> None:
        """Append a recorded turn, and give a result to each of its calls that has none."""
        snapshot = state.held
        written = records(snapshot.messages) if snapshot else []
        asked = written.pop(0) if written and written[0].get("role") == "user" else {}
        files = tuple(each.whole() for each in request.files) or _files_in(asked)
        prompt = prompt_message(replace(request, files=files))
        prompt["id"] = text(asked.get("id")) or prompt["id"]  # the request says what was asked
        restored = restored_messages(written)
        reasons = {} if state.ended else _catch_up(restored, state)
        if state.status == "deferred":
            reasons = {
                call["id"]: NOT_RUN for each in restored for call in each.get("toolCalls", ())
            }
        self.messages += with_results_in_place([prompt, *restored, *_closing(restored, reasons)])
        self.state = snapshot.state if snapshot else self.state
        status = state.status if state.ended else "cancelled"
        ended = Ended(status, state.text, state.error, None, state.message_id, usage=state.usage)
        self.analysis.restore(state)
        self.add_rows(request, ended, tuple(state.steps.rows))


def _files_in(prompt: JsonObject) -> tuple[Attachment, ...]:
    """Return the files that are embedded in a message.

    Those given by address are left out, since a journal must not make a server fetch one.
    """
    sources = (mapping(part.get("source")) for part in records(prompt.get("content")))
    whole = (each for each in sources if each.get("type") == "data")
    return tuple(
        Attachment("", text(each.get("mimeType")), text(each.get("value"))) for each in whole
    )


def _catch_up(messages: list[JsonObject], state: TurnState) -> dict[str, str]:
    """Add what was decided after a cut-off turn's messages were written.

    Returns why each call that cannot have run did not.
    """
    calls_by_id = {
        call["id"]: call for message in messages for call in message.get("toolCalls", ())
    }
    reasons = {}
    for asking in state.askings.values():
        approved = asking.ask.approved_by(asking.reply) if asking.reply else ()
        for call in approved or asking.ask.tools:
            call_id = call.id or new_id()
            function = {"name": call.name, "arguments": text(call.input)}
            if call_id not in calls_by_id:
                calls_by_id[call_id] = {"id": call_id, "type": "function"}
                messages.append(
                    {"id": new_id(), "role": "assistant", "toolCalls": [calls_by_id[call_id]]}
                )
            calls_by_id[call_id]["function"] = function
            reasons[call_id] = UNKNOWN if approved else REJECTED if asking.reply else NOT_RUN
    return reasons


def restored_messages(written: list[JsonObject]) -> list[JsonObject]:
    """Return a journal's messages with only the roles and fields that are safe to send."""
    return [_restored(each) for each in written if each.get("role") in _RESTORED_ROLES]


def _restored(written: JsonObject) -> JsonObject:
    """Rebuild a message, so that a journal can add no field, such as an approval or a URL."""
    role = written["role"]
    message: JsonObject = {"id": text(written.get("id")) or new_id(), "role": role}
    message |= _texts(written, "name", "encryptedValue", "subagentRunId")
    if role != "assistant" or written.get("content") is not None:
        message["content"] = text(written.get("content"))
    if role == "tool" and (files := _files_in(written)):
        words = "".join(text(part.get("text")) for part in records(written["content"]))
        message["content"] = with_files(words, files)
    if role == "tool":
        message |= {"toolCallId": text(written.get("toolCallId")), **_texts(written, "error")}
    if role == "assistant" and (calls := records(written.get("toolCalls"))):
        message["toolCalls"] = list(map(_restored_call, calls))
    return message


def _restored_call(written: JsonObject) -> JsonObject:
    given = mapping(written.get("function"))
    function = {name: text(given.get(name)) for name in ("name", "arguments")}
    call = {"id": text(written.get("id")), "type": "function", "function": function}
    return call | _texts(written, "encryptedValue")


def _texts(written: JsonObject, *names: str) -> JsonObject:
    return {name: written[name] for name in names if isinstance(written.get(name), str)}


def new_id() -> str:
    """Return a random id for a thread, a run or a message."""
    return str(uuid4())


def prompt_message(request: Request) -> JsonObject:
    """Return the user's message for a request, with its files."""
    return {"id": new_id(), "role": "user", "content": with_files(request.message, request.files)}


def with_files(words: str, files: Sequence[Attachment]) -> Any:
    """Return a message's content: plain text, or a list of parts if there are files."""
    parts: list[JsonObject] = [{"type": "text", "text": words}]
    for file in files:
        kind = file.media_type.partition("/")[0]
        source = {"type": "data", "value": file.base64, "mimeType": file.media_type}
        parts.append(
            {"type": kind if kind in ("image", "audio", "video") else "document", "source": source}
        )
    return parts if files else words


def tool_message(call_id: str, content: str, is_error: bool) -> JsonObject:
    """Return the message that gives a call its result."""
    error = {"error": content} if is_error else {}
    return {"id": new_id(), "role": "tool", "toolCallId": call_id, "content": content, **error}


def _closing(messages: list[JsonObject], reasons: dict[str, str]) -> list[JsonObject]:
    """Return an error result for each call that has none, or the next run could execute it."""
    unanswered: dict[str, None] = {}
    for message in messages:
        unanswered |= dict.fromkeys(text(c.get("id")) for c in records(message.get("toolCalls")))
        if message.get("role") == "tool":
            unanswered.pop(text(message.get("toolCallId")), None)
    return [tool_message(each, reasons.get(each, UNKNOWN), True) for each in unanswered]
