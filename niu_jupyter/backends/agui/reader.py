"""Reads the events of one turn's runs into its text, its steps and its messages."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ...core import limits
from ...core.jsons import JsonObject
from ...core.turn.events import Event
from ...core.turn.request import Request
from ..deltas import TextJoiner
from ..payloads import cleaned, misshapen, records, text
from .patches import patched
from .snapshots import with_our_secrets
from .steps import StepBoard, StreamedCall, without_keys
from .thread import Thread, closing, new_id, prompt_message, tool_message

_TEXT = ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")
_THOUGHT = ("REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_CHUNK")


class Reader:
    def __init__(self, thread: Thread, request: Request, emit: Callable[[Event], None]) -> None:
        self.earlier = thread.messages
        self.state = thread.state
        self.calls: dict[str, StreamedCall] = {}
        self.server_keeps_history = False  # a snapshot of it has come
        self.pauses: list[JsonObject] = []  # LangGraph's own way to ask
        self.steps = StepBoard(emit)
        self._emit = emit
        self._offered = {tool.name for tool in request.tools}
        prompt = prompt_message(request)
        self._prompt_id = prompt["id"]
        self._messages = {prompt["id"]: prompt}
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # not yet in their message
        self._functions: dict[str, JsonObject] = {}  # each call, as its message holds it
        self._whole: set[str] = set()  # calls whose arguments have all come
        self._past: set[str] = set()  # calls of earlier runs, which a card may have shown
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
        """This turn's own, from its prompt on."""
        for message_id, pieces in self._pieces.items():
            if message := self._messages.get(message_id):
                message["content"] = cleaned(text(message.get("content")) + "".join(pieces))
        self._pieces.clear()
        for call_id, held in self._functions.items():
            if (edited := self.calls[call_id].edited) is not None:  # the agent must see what ran
                held["function"]["arguments"] = json.dumps(edited, ensure_ascii=False)
            elif call_id not in self._past:
                arguments = without_keys("".join(self.calls[call_id].pieces))
                held["function"]["arguments"] = arguments or "{}"
        return [dict(message) for message in self._messages.values()]

    def answer_call(self, call: StreamedCall, result: str, status: str) -> None:
        if call.id not in self._functions:  # a snapshot has left it out
            self._hold_call(call, "")
        self._add(tool_message(call.id, result, is_error=status != "completed"))
        call.answered = True
        call.result = result
        call.status = status
        self.steps.call(call)

    def close_calls(self, reasons: dict[str, str]) -> None:
        for message in closing(self.messages(), reasons):
            self._add(message)

    def break_off(self) -> None:
        """The text may end in the middle of a key."""
        self._answer = [without_keys(self.text)]
        for message in self.messages()[1:]:
            if isinstance(content := message.get("content"), str):
                self._messages[message["id"]]["content"] = without_keys(content)

    def end_run(self) -> None:
        self.messages()
        self._past.update(self.calls)
        self._whole.update(self.calls)
        self._latest.clear()
        if rest := self._joiner.rest():
            self._emit(rest)
            self._joiner = TextJoiner()
            self._emit(self._joiner.delta(self.text, replace=True))

    def take(self, kind: str, event: JsonObject) -> None:
        branch = text(cleaned(event.get("subagentRunId")))
        if kind in _TEXT:
            self._say(self._id(event, "messageId", "text"), self._delta(kind, event), event, branch)
        elif kind in _THOUGHT:
            self._think(self._id(event, "messageId", "thought"), self._delta(kind, event), branch)
        elif kind.startswith("TOOL_CALL_"):
            self._about_a_call(kind, event, branch)
        elif kind != "RAW":
            self._other(kind, cleaned(event), branch)

    def _other(self, kind: str, event: JsonObject, branch: str) -> None:
        steps = self.steps
        message_id = text(event.get("messageId"))
        match kind:
            case "TEXT_MESSAGE_START":
                self._begun[self._id(event, "messageId", "text")] = branch
                if event.get("role") not in (None, "assistant"):
                    self._message(message_id, text(event["role"]), branch).setdefault("content", "")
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
            case "SUBAGENT_FINISHED":
                steps.end(("agent", branch))
            case "SUBAGENT_ERROR":
                steps.write(("agent", branch), text(event.get("message")))
                steps.end(("agent", branch), "failed")
            case "STATE_SNAPSHOT":
                self.state = event.get("snapshot")
            case "STATE_DELTA":
                self.state = patched(self.state, event.get("delta"), kind)
            case "MESSAGES_SNAPSHOT":
                self._take_snapshot(records(event.get("messages")))
            case "CUSTOM" if event.get("name") == "on_interrupt":
                self.pauses.append(event)

    def _say(self, message_id: str, words: str, event: JsonObject, branch: str) -> None:
        role = text(event.get("role"))
        branch = branch or self._begun.get(message_id, "")
        if not words and role in ("", "assistant"):
            return
        if self._messages.get(message_id, {}).get("role") == "reasoning":
            message_id += ":text"  # one id for a thought and its answer
        message = self._message(message_id, cleaned(role) or "assistant", branch)
        self._pieces[message_id].append(words)
        if branch or "subagentRunId" in message:
            self.steps.write(("agent", message.get("subagentRunId", branch)), words)
        elif message["role"] == "assistant":
            if self._answer and message_id != self._speaking:
                words = f"\n\n{words}"
            self._speaking = message_id
            self._answer.append(words)
            self._emit(self._joiner.delta(words))

    def _think(self, message_id: str, words: str, branch: str) -> None:
        self._message(message_id, "reasoning", branch).setdefault("content", "")
        self._pieces[message_id].append(words)
        self.steps.begin(("thought", message_id), "Thinking", branch)
        self.steps.write(("thought", message_id), words)

    def _about_a_call(self, kind: str, event: JsonObject, branch: str) -> None:
        call_id = self._id(event, "toolCallId", "call")
        if not (call := self.calls.get(call_id)):
            name = cleaned(text(event.get("toolCallName")))
            if not name and kind != "TOOL_CALL_RESULT":
                raise misshapen(f"A {kind} event", "is about a call that never began")
            call = self._note_call(call_id, name or "a tool", branch)
            if name:
                self._hold_call(call, text(cleaned(event.get("parentMessageId"))))
            self.steps.call(call, with_input=False)
        elif call_id in self._whole and event.get("toolCallName"):
            call.again = StreamedCall(call_id, cleaned(text(event["toolCallName"])), branch, False)
        if kind == "TOOL_CALL_RESULT":
            self._result(call, cleaned(event))
        elif kind == "TOOL_CALL_END":
            self._whole.add(call_id)
            self.steps.call(call)
        elif kind in ("TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            growing = call.again if call_id in self._whole else call
            if growing:
                growing.pieces.append(self._delta(kind, event))

    def _note_call(self, call_id: str, name: str, branch: str) -> StreamedCall:
        call = StreamedCall(call_id, name, branch, name in self._offered)
        self.calls[call_id] = call
        return call

    def _hold_call(self, call: StreamedCall, parent: str) -> None:
        last = next(reversed(self._messages.values()))
        if (
            not parent
            and last["role"] == "assistant"
            and last.get("subagentRunId", "") == call.branch
        ):
            parent = last["id"]
        elif parent in self._messages and self._messages[parent]["role"] != "assistant":
            parent = ""
        function = {"name": call.name, "arguments": cleaned("".join(call.pieces)) or "{}"}
        held = {"id": call.id, "type": "function", "function": function}
        message = self._message(parent or new_id(), "assistant", call.branch)
        message["toolCalls"] = [*records(message.get("toolCalls")), held]
        self._functions[call.id] = held

    def _result(self, call: StreamedCall, event: JsonObject) -> None:
        if call.answered:
            return
        message = tool_message(call.id, text(event.get("content")), is_error=False)
        if isinstance(event.get("content"), list):
            message["content"] = event["content"]
        if (given := text(event.get("messageId"))) and given not in self._messages:
            message["id"] = given
        if call.id in self._functions:
            self._add(message | ({"subagentRunId": call.branch} if call.branch else {}))
        self._settle(call, message)

    def _settle(self, call: StreamedCall, result: JsonObject) -> None:
        call.answered = True
        call.result = result.get("content")
        if call.status != "rejected":  # a refusal comes back as a result too
            call.status = "failed" if result.get("error") else "completed"
        self.steps.call(call)

    def _keep_encrypted(self, event: JsonObject, branch: str) -> None:
        entity = text(event.get("entityId"))
        if event.get("subtype") == "tool-call":
            holder = self._functions.get(entity, {})
        else:
            role = "assistant" if entity in self._begun else "reasoning"
            holder = self._message(entity, role, branch)
            holder.setdefault("content", "")
        holder["encryptedValue"] = event.get("encryptedValue")

    def _activity(self, kind: str, message_id: str, event: JsonObject, branch: str) -> None:
        known = self._activities.get(message_id)
        if kind == "ACTIVITY_DELTA":
            known = patched(known or {}, event.get("patch"), kind)
        elif known is None or event.get("replace") is not False:
            known = event.get("content")
        self._activities[message_id] = known
        self.steps.begin(("activity", message_id), text(event.get("activityType")), branch)
        self.steps.rewrite(("activity", message_id), known)

    def _take_snapshot(self, theirs: list[JsonObject]) -> None:
        """The server's version of the history. A node that does not stream answers only here."""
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
            self.earlier = with_our_secrets(theirs[:start], self.earlier)
            own = with_our_secrets(theirs[start:], own)
        else:  # it holds only a part
            fresh = {m["id"]: m for m in theirs if m["id"] not in earlier_ids}
            own = list(({m["id"]: m for m in own} | fresh).values())
        self._messages = {m["id"]: m for m in own}
        self._prompt_id = own[0]["id"]
        self._find_calls(own)
        said = [m for m in own if m["role"] == "assistant" and not m.get("subagentRunId")]
        answer = "\n\n".join(filter(None, (text(m.get("content")) for m in said)))
        if answer and answer != self.text:
            self._answer = [answer]
            self._speaking = said[-1]["id"]
            self._emit(self._joiner.delta(answer, replace=True))

    def _find_calls(self, messages: list[JsonObject]) -> None:
        self._functions = {}
        for message in messages:
            for held in records(message.get("toolCalls")):
                function = held.get("function")
                call_id = text(held.get("id"))
                if isinstance(function, dict):
                    self._functions[call_id] = held
                    self._take_call(call_id, function, text(message.get("subagentRunId")))
            answered = self.calls.get(text(message.get("toolCallId")))
            if answered and not answered.answered:
                self._settle(answered, message)

    def _take_call(self, call_id: str, function: JsonObject, branch: str) -> None:
        """The snapshot's version is what the server would run, so it is what a card must show."""
        name = text(function.get("name"))
        pieces = [text(function.get("arguments"))]
        call = self.calls.get(call_id)
        if call and call_id in self._past:
            call.again = StreamedCall(call_id, name, branch, False, pieces)
            return
        if not call:
            call = self._note_call(call_id, name, branch)
            self._whole.add(call_id)
        call.name = name
        call.is_local = name in self._offered
        call.pieces = pieces
        self.steps.call(call)

    def _message(self, message_id: str, role: str, branch: str) -> JsonObject:
        if message_id not in self._messages:
            self._add(
                {"id": message_id, "role": role} | ({"subagentRunId": branch} if branch else {})
            )
        return self._messages[message_id]

    def _add(self, message: JsonObject) -> None:
        self._messages[message["id"]] = message

    def _id(self, event: JsonObject, field: str, stream: str) -> str:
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
