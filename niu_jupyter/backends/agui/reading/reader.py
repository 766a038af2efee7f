"""Reads the events of one turn's runs into its text, its steps and its messages."""

import json
from collections.abc import Callable
from typing import Any

from ....core import limits
from ....core.jsons import JsonObject
from ....core.patches import patched
from ....core.text import fenced
from ....core.turn.events import Event, Notice
from ....core.turn.request import Request
from ...calling.steps import StepBoard, without_keys
from ...deltas import TextJoiner
from ...payloads import cleaned, mapping, misshapen, records, text
from .. import frameworks
from ..thread import Thread, new_id, prompt_message
from .calls import Calls
from .messages import TurnMessages
from .snapshots import restore_encrypted_reasoning

_TEXT = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")
_THOUGHT = ("REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_CHUNK")


class Reader:
    """Builds one turn's text, steps, calls, messages and state from the events of its runs."""

    def __init__(self, thread: Thread, request: Request, emit: Callable[[Event], None]) -> None:
        self.earlier = thread.messages
        self.state = thread.state
        self.server_keeps_history = False  # a snapshot of it has come
        self.pauses: list[JsonObject] = []  # LangGraph's own way to ask
        self.steps = StepBoard(emit)
        self._emit = emit
        prompt = prompt_message(request)
        self._prompt_id = prompt["id"]
        self._messages = TurnMessages(prompt)
        self.calls = Calls(self._messages, self.steps, {tool.name for tool in request.tools})
        self._begun: dict[str, str] = {}  # each text message's branch, from its start
        self._activities: dict[str, Any] = {}
        self._latest: dict[tuple[str, str], str] = {}  # what a chunk with no id goes on with
        self._joiner = TextJoiner()
        self._answer = list[str]()
        self._speaking = ""
        self._size = 0

    @property
    def text(self) -> str:
        return str(cleaned("".join(self._answer)))

    def messages(self) -> list[JsonObject]:
        """Return this turn's own messages, from its prompt on."""
        self.calls.write_arguments()
        return self._messages.so_far()

    def show_typed_output(self) -> None:
        """Show an answer that the agent handed over in a last call or event, and not as text."""
        outputs = [c for c in self.calls if frameworks.is_the_output(c) and not c.branch]
        if outputs and not outputs[-1].has_text_after and outputs[-1].status == "completed":
            written = json.dumps(outputs[-1].arguments, indent=2, ensure_ascii=False)
            self._answer.append("\n\n" * bool(self._answer) + fenced(written, "json"))
            self._emit(self._joiner.delta(self.text, replace=True))

    def resume_from(self, messages: list[JsonObject], state: Any) -> None:
        """Load the messages that a deferred turn had after its prompt, and its state."""
        self._take_snapshot([*self.earlier, *self.messages(), *messages])
        self.server_keeps_history = False
        self.state = state

    def break_off(self) -> None:
        """Mask the end of an unfinished turn's text, which may stop in the middle of a key."""
        self._answer = [without_keys(self.text)]
        for message in self.messages()[1:]:
            if isinstance(content := message.get("content"), str):
                self._messages.by_id[message["id"]]["content"] = without_keys(content)

    def end_run(self) -> None:
        """Complete the run's calls, and emit any text that was held back."""
        self.calls.end_run()
        self._latest.clear()
        if rest := self._joiner.rest():
            self._emit(rest)
            self._joiner = TextJoiner()
            self._emit(self._joiner.delta(self.text, replace=True))

    def take(self, kind: str, event: JsonObject) -> None:
        """Read one event of the given type. Unknown types are ignored."""
        branch = text(cleaned(event.get("subagentRunId")))
        if kind in _TEXT:
            self._say(self._id(event, "messageId", "text"), self._delta(kind, event), event, branch)
        elif kind in _THOUGHT:
            self._think(self._id(event, "messageId", "thought"), self._delta(kind, event), branch)
        elif kind.startswith("TOOL_CALL_"):
            delta = self._delta(kind, event) if kind.endswith(("_ARGS", "_CHUNK")) else ""
            self.calls.take(kind, self._id(event, "toolCallId", "call"), event, branch, delta)
        elif kind != "RAW":
            self._other(kind, cleaned(event), branch)

    def _other(self, kind: str, event: JsonObject, branch: str) -> None:
        steps = self.steps
        message_id = text(event.get("messageId"))
        match kind:
            case "TEXT_MESSAGE_START":
                self._begun[self._id(event, "messageId", "text")] = branch
                if event.get("role") not in (None, "assistant"):
                    self._messages.begin(message_id, text(event["role"]), branch).setdefault(
                        "content", ""
                    )
            case "REASONING_MESSAGE_END" | "REASONING_END":
                steps.end(("thought", message_id))
            case "REASONING_ENCRYPTED_VALUE":
                self._keep_encrypted(event, branch)
            case "STEP_STARTED":
                steps.begin(
                    (branch, text(event.get("stepName"))), text(event.get("stepName")), branch
                )
            case "STEP_FINISHED":
                steps.end((branch, text(event.get("stepName"))))
            case "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA":
                self._activity(kind, message_id, event, branch)
            case "SUBAGENT_STARTED":
                steps.branch(
                    branch, text(event.get("name")), text(event.get("parentSubagentRunId"))
                )
            case "SUBAGENT_FINISHED" if mapping(event.get("outcome")).get("type") == "suspended":
                steps.mark(("agent", branch), "waiting")
            case "SUBAGENT_FINISHED":
                steps.end(("agent", branch))
            case "SUBAGENT_ERROR":
                steps.write(("agent", branch), text(event.get("message")))
                steps.end(("agent", branch), "failed")
            case "STATE_SNAPSHOT":
                self.state = event.get("snapshot")
            case "STATE_DELTA":
                self.state = self._patched(self.state, event.get("delta"))
            case "MESSAGES_SNAPSHOT":
                self._take_snapshot(records(event.get("messages")))
            case "CUSTOM" if event.get("name") == "on_interrupt":
                self.pauses.append(event)

    def _say(self, message_id: str, words: str, event: JsonObject, branch: str) -> None:
        """Add text to a message, and show it in the answer or in its sub-agent's step."""
        role = text(event.get("role"))
        branch = branch or self._begun.get(message_id, "")
        if not words and role in ("", "assistant"):
            return
        if self._messages.by_id.get(message_id, {}).get("role") == "reasoning":
            message_id += ":text"  # one id for a thought and its answer
        message = self._messages.begin(message_id, cleaned(role) or "assistant", branch)
        self._messages.write(message_id, words)
        if branch or "subagentRunId" in message:
            self.steps.write(("agent", message.get("subagentRunId", branch)), words)
        elif message["role"] == "assistant":
            if self._answer and message_id != self._speaking:
                words = f"\n\n{words}"
            self._speaking = message_id
            self.calls.note_text()
            self._answer.append(words)
            self._emit(self._joiner.delta(words))

    def _think(self, message_id: str, words: str, branch: str) -> None:
        self._messages.begin(message_id, "reasoning", branch).setdefault("content", "")
        self._messages.write(message_id, words)
        self.steps.begin(("thought", message_id), "Thinking", branch)
        self.steps.write(("thought", message_id), words)

    def _patched(self, document: Any, patch: Any) -> Any:
        try:
            return cleaned(patched(document, patch))
        except ValueError:
            self._emit(Notice("state", "patch_skipped"))
            return document

    def _keep_encrypted(self, event: JsonObject, branch: str) -> None:
        entity = text(event.get("entityId"))
        if event.get("subtype") == "tool-call":
            call = self.calls.named(entity)
            holder = call.held if call and call.held else {}
        else:
            role = "assistant" if entity in self._begun else "reasoning"
            holder = self._messages.begin(entity, role, branch)
            holder.setdefault("content", "")
        holder["encryptedValue"] = event.get("encryptedValue")
        answered = self.calls.with_result(entity)
        status = frameworks.status_in(holder["encryptedValue"])
        if answered and status and answered.status != "rejected":
            self.calls.mark(answered, status)

    def _activity(self, kind: str, message_id: str, event: JsonObject, branch: str) -> None:
        known = self._activities.get(message_id)
        if kind == "ACTIVITY_DELTA":
            known = self._patched(known or {}, event.get("patch"))
        elif known is None or event.get("replace") is not False:
            known = event.get("content")
        self._activities[message_id] = known
        self.steps.begin(("activity", message_id), text(event.get("activityType")), branch)
        self.steps.rewrite(("activity", message_id), known)

    def _take_snapshot(self, theirs: list[JsonObject]) -> None:
        """Adopt the server's version of the history.

        A node that does not stream gives its answer only in such a snapshot.
        """
        own = self.messages()
        self.server_keeps_history = True
        theirs = [{**m, "id": text(m.get("id")) or new_id()} for m in theirs if m.get("role")]
        ids = [m["id"] for m in theirs]
        earlier_ids = {m.get("id") for m in self.earlier}
        prompts = [
            at for at, m in enumerate(theirs) if m["role"] == "user" and ids[at] not in earlier_ids
        ]
        if self._prompt_id in ids or prompts:
            start = ids.index(self._prompt_id) if self._prompt_id in ids else prompts[-1]
            self.earlier = restore_encrypted_reasoning(theirs[:start], self.earlier)
            own = restore_encrypted_reasoning(theirs[start:], own)
        else:  # it holds only a part
            fresh = {m["id"]: m for m in theirs if m["id"] not in earlier_ids}
            own = list(({m["id"]: m for m in own} | fresh).values())
        self._messages.by_id = {m["id"]: m for m in own}
        self._prompt_id = own[0]["id"]
        self.calls.take_snapshot(own)
        said = [m for m in own if m["role"] == "assistant" and not m.get("subagentRunId")]
        answer = "\n\n".join(filter(None, (text(m.get("content")) for m in said)))
        if answer and answer != self.text:
            self._answer = [answer]
            self._speaking = said[-1]["id"]
            self._emit(self._joiner.delta(answer, replace=True))

    def _id(self, event: JsonObject, field: str, stream: str) -> str:
        """Return the event's id, or for a chunk without one, the last id of the same stream."""
        key = stream, text(event.get("subagentRunId"))
        if (given := event.get(field)) and given != self._latest.get(key):
            self._latest[key] = cleaned(text(given))
        return self._latest.get(key) or self._latest.setdefault(key, new_id())

    def _delta(self, kind: str, event: JsonObject) -> str:
        delta = event.get("delta")
        if delta is None and kind.endswith("_CHUNK"):
            return ""
        if not isinstance(delta, str):
            raise misshapen(f"A {kind} event", "has no text in delta")
        self._size += len(delta)
        if self._size > limits.EVENT_BYTES:
            raise limits.too_large(
                "The text of the turn's messages", limits.EVENT_BYTES, "characters"
            )
        return delta
