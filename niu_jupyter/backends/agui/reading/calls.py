"""The tool calls of one turn: what each one is, what became of it, and its place in the messages.

Some models use one id for several calls. So each call has an `id` of ours, which is unique in its
turn, beside the `given_id` that the server knows it by.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from ....core.jsons import JsonObject
from ....core.turn.request import Attachment
from ...calling.steps import StepBoard, StreamedCall, without_keys
from ...payloads import cleaned, misshapen, records, text
from .. import frameworks
from ..thread import new_id, tool_message, with_files
from .messages import TurnMessages


class Calls:
    """The tool calls of one turn, kept in step with its messages and its steps."""

    def __init__(self, messages: TurnMessages, steps: StepBoard, offered: Collection[str]) -> None:
        self._messages = messages
        self._steps = steps
        self._offered = offered
        self._all: list[StreamedCall] = []
        self._namesakes: defaultdict[str, list[StreamedCall]] = defaultdict(list)  # by given id
        self._by_result: dict[str, StreamedCall] = {}  # by the id of the result's message
        self._since_text: list[StreamedCall] = []

    def __iter__(self) -> Iterator[StreamedCall]:
        return iter(list(self._all))

    def open(self) -> list[StreamedCall]:
        """Return the calls that have no result and were not rejected."""
        return [call for call in self if not call.answered and call.status != "rejected"]

    def named(self, given_id: str) -> StreamedCall | None:
        """Return the call that an interrupt means by this id."""
        namesakes = self._namesakes.get(given_id, [])
        if sum(not (call.answered or call.is_past) for call in namesakes) > 1:
            raise misshapen("The agent", "asks about an id that two different calls have")
        return namesakes[-1] if namesakes else None

    def with_result(self, message_id: str) -> StreamedCall | None:
        return self._by_result.get(message_id)

    def note_text(self) -> None:
        """Note that the agent has written text after the calls so far."""
        while self._since_text:
            self._since_text.pop().has_text_after = True

    def take(self, kind: str, given_id: str, event: JsonObject, branch: str, delta: str) -> None:
        """Read one TOOL_CALL event, which begins, extends, ends or answers a call."""
        name = cleaned(text(event.get("toolCallName")))
        parent = text(cleaned(event.get("parentMessageId")))
        call = next(reversed(self._namesakes[given_id]), None)
        if not call and not name and kind != "TOOL_CALL_RESULT":
            raise misshapen(f"A {kind} event", "is about a call that never began")
        if not call or (name and call.answered):
            call = self._begin(given_id, name or "a tool", branch, parent if name else None)
        elif name and call.is_whole and (kind == "TOOL_CALL_START" or not call.again):
            self._tell_apart(call)
            call = self._namesakes[given_id][-1]
            call.again = StreamedCall(call.id, given_id, name, branch, False)
        if kind == "TOOL_CALL_RESULT":
            self._tell_apart(call)
            self._take_result(given_id, cleaned(event))
        elif kind == "TOOL_CALL_END":
            call.is_whole = True
            self._tell_apart(call)
            self._steps.call(call)
        elif growing := call.again if call.is_whole else call:
            growing.pieces.append(delta)

    def end_run(self) -> None:
        for call in self:
            self._tell_apart(call)
        self.write_arguments()
        for call in self:
            call.is_whole = True

    def begin_run(self) -> None:
        for call in self:
            call.is_past = True
            call.twins = 0

    def write_arguments(self) -> None:
        """Copy each call's input, as streamed or as edited, into its message."""
        for call in self:
            if call.held and call.edited is not None:  # the agent must see what ran
                call.held["function"]["arguments"] = json.dumps(call.edited, ensure_ascii=False)
            elif call.held and not call.is_past:
                call.held["function"]["arguments"] = without_keys("".join(call.pieces)) or "{}"

    def answer(
        self, call: StreamedCall, result: str, status: str, pictures: Sequence[Attachment] = ()
    ) -> None:
        """Give a call a result from this side, and its final status."""
        self.reply_to(call, result, is_error=status != "completed")
        self._messages.by_id[call.result_id]["content"] = with_files(result, pictures)
        call.answered = True
        call.result = result
        self.mark(call, status)

    def reply_to(self, call: StreamedCall, content: str, is_error: bool) -> None:
        """Put a tool message in the history. The server's own result would take its place."""
        if not call.held:  # a snapshot has left it out
            self._hold(call, "")
        self._put_result(call, tool_message(call.given_id, content, is_error))

    def reopen(self, call: StreamedCall) -> None:
        """Drop a call's result, which was only a placeholder."""
        self._messages.by_id.pop(call.result_id, None)
        call.result_id = ""
        call.result = None
        call.answered = False
        call.has_placeholder = False

    def mark(self, call: StreamedCall, status: str) -> None:
        call.status = status
        call.has_placeholder = False
        self._steps.call(call)

    def take_snapshot(self, messages: list[JsonObject]) -> None:
        """Match the calls to those in a snapshot's messages, and take their results."""
        for call in self:
            call.held = None
        seen: Counter[str] = Counter()
        awaiting: defaultdict[str, list[StreamedCall]] = defaultdict(list)
        self._since_text = []
        for message in messages:
            if message["role"] == "assistant" and message.get("content"):
                self.note_text()
            for held in records(message.get("toolCalls")):
                if isinstance(held.get("function"), dict):
                    given_id = text(held.get("id"))
                    call = self._from_snapshot(held, seen[given_id], message)
                    seen[given_id] += 1
                    awaiting[given_id].append(call)
                    self._since_text.append(call)
            if callers := awaiting[text(message.get("toolCallId"))]:
                call = callers.pop()
                is_our_reply = call.result_id == message["id"] and not call.answered
                call.result_id = message["id"]
                if not is_our_reply and (not call.answered or message.get("error")):
                    self._settle(call, message)

    def _begin(self, given_id: str, name: str, branch: str, parent: str | None) -> StreamedCall:
        """Add a call under the message `parent`. With None, it gets no place in the messages."""
        namesakes = self._namesakes[given_id]
        own_id = f"{given_id} ({len(namesakes) + 1})" if namesakes else given_id
        call = StreamedCall(own_id, given_id, name, branch, name in self._offered)
        for each in (namesakes, self._all, self._since_text):
            each.append(call)
        if parent is not None:
            self._hold(call, parent)
        self._steps.call(call, with_input=False)
        return call

    def _tell_apart(self, call: StreamedCall) -> None:
        """Settle a call that was announced again: with another input, that is a new call."""
        again = call.again
        call.again = None
        if again and any(again.pieces) and call.differs_from(again):
            self._begin_as(again)
        elif again and not call.is_past:
            call.twins += 1

    def _begin_as(self, model: StreamedCall) -> StreamedCall:
        call = self._begin(model.given_id, model.name, model.branch, "")
        call.pieces = list(model.pieces)
        call.is_whole = True
        self._steps.call(call)
        return call

    def _hold(self, call: StreamedCall, parent: str) -> None:
        """Put a call into an assistant's message: `parent`, the last one, or a new one."""
        known = self._messages.by_id
        last = next(reversed(known.values()))
        goes_on = last["role"] == "assistant" and last.get("subagentRunId", "") == call.branch
        if not parent and goes_on:
            parent = last["id"]
        elif parent in known and known[parent]["role"] != "assistant":
            parent = ""
        function = {"name": call.name, "arguments": cleaned("".join(call.pieces)) or "{}"}
        call.held = {"id": call.given_id, "type": "function", "function": function}
        message = self._messages.begin(parent or new_id(), "assistant", call.branch)
        message["toolCalls"] = [*records(message.get("toolCalls")), call.held]

    def _take_result(self, given_id: str, event: JsonObject) -> None:
        namesakes = self._namesakes[given_id]
        unanswered = [call for call in namesakes if not call.answered]
        call = min(unanswered, key=lambda each: each.is_past, default=None)
        if not call and namesakes[-1].twins:  # each has its own result, so both were made
            namesakes[-1].twins -= 1
            call = self._begin_as(namesakes[-1])
        if not call:
            return
        message = tool_message(given_id, text(event.get("content")), is_error=False)
        if isinstance(event.get("content"), list):
            message["content"] = event["content"]
        if (given := text(event.get("messageId"))) and given not in self._messages.by_id:
            message["id"] = given
        if call.held:
            self._put_result(
                call, message | ({"subagentRunId": call.branch} if call.branch else {})
            )
        self._settle(call, message)

    def _put_result(self, call: StreamedCall, message: JsonObject) -> None:
        self._messages.by_id.pop(call.result_id, None)
        self._messages.add(message)
        call.result_id = message["id"]
        self._by_result[message["id"]] = call

    def _settle(self, call: StreamedCall, result: JsonObject) -> None:
        """Set a call's result and status from the server's tool message."""
        is_unrun = call.is_local and not call.answered
        call.answered = True
        call.result = result.get("content")
        has_failed = result.get("error") or frameworks.is_an_error(text(call.result))
        if is_unrun and call.status != "rejected":
            call.status = "skipped"
            call.has_placeholder = not has_failed
        elif call.status not in ("rejected", "skipped"):  # a refusal comes back as a result too
            call.status = "failed" if has_failed else "completed"
        self._steps.call(call)

    def _from_snapshot(self, held: JsonObject, nth: int, message: JsonObject) -> StreamedCall:
        """Return our call for one in a snapshot, updated or else marked as changed.

        The snapshot's version is what the server would run, so it is what a card must show.
        """
        given_id = text(held.get("id"))
        name = text(held["function"].get("name"))
        pieces = [text(held["function"].get("arguments"))]
        branch = text(message.get("subagentRunId"))
        if nth < len(self._namesakes[given_id]):
            call = self._namesakes[given_id][nth]
        else:
            call = self._begin(given_id, name, branch, None)
            call.is_whole = True
        call.held = held
        if call.is_past:
            theirs = StreamedCall(call.id, given_id, name, branch, False, pieces)
            call.has_changed = call.differs_from(theirs)
        else:
            call.name = name
            call.is_local = name in self._offered
            call.pieces = pieces
            self._steps.call(call)
        return call
