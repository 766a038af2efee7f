"""Tries our assumptions about the wire against a server, in a chat of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..client.dialects.dialect import Request
from ..client.engine.connection import Connection
from ..client.engine.policy import Policy
from ..client.engine.recovery import answer_with_id
from ..client.transport import loop
from ..core.errors import ServiceError
from ..core.text import one_line
from ..core.turn.actions import TOOL
from ..core.turn.events import Message
from .chat import Chat
from .turn import Turn

PROMPT = "This is a connection test. Use no tool. Count to 3."
MANUAL_ASKS, REJECT_REJECTS = "manual mode asks", "Reject rejects"

_METADATA = {"niu_doctor": "echo"}
_DID_NOT_RUN = {"rejected", "denied", "declined", "cancelled", "canceled", "skipped"}
_SSE_CHECKS = ("auth", "chat creation", "streaming", "metadata", "history", "idempotency key")
_NDJSON_CHECKS = ("auth", "streaming", "chat creation", "history", "follow-up")
_NEVER_TRIED = {
    "sse": "cancel, plans, questions, connectors, paging and the synchronous call",
    "ndjson": "tool, thinking and image lines, paging and the call without streaming",
}


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["ok", "FAILED", "unchecked"]
    detail: str = ""


class Doctor:
    def __init__(self, connection: Connection, tool_prompt: str) -> None:
        self._connection, self._tool_prompt = connection, tool_prompt
        self._chat = Chat._of(connection.conversation(None))
        self._approvals = connection.dialect.tracks_turns
        self._outcomes: dict[str, str] = {}

    def examine(self) -> Iterator[Finding]:
        warned = self._connection.warned
        try:
            for finding in self._sse() if self._approvals else self._ndjson():
                self._outcomes[finding.check] = finding.outcome
                yield finding
        finally:
            self._connection.warned = warned  # the user's own first turn must still say it
        checks = (*_SSE_CHECKS, MANUAL_ASKS, REJECT_REJECTS) if self._approvals else _NDJSON_CHECKS
        for check in checks:
            if check not in self._outcomes:
                yield Finding(check, "unchecked", "It needs an earlier check to pass.")
        yield Finding(_NEVER_TRIED[self._connection.profile.protocol], "unchecked")

    def verdict(self) -> str:
        if "FAILED" in self._outcomes.values():
            return "Do not set confirmed = true yet. Fix what failed, and run this again."
        if not self._approvals:
            return "confirmed = true is safe to set, but NDJSON never asks before a tool runs."
        if self._outcomes.get(REJECT_REJECTS) == "ok":
            return "confirmed = true is safe to set in this server's profile."
        return "Do not set confirmed = true yet: the approvals are unchecked."

    def _sse(self) -> Iterator[Finding]:
        try:
            self._chat._conversation.identify(loop.run(self._connection.dialect.new_chat()))
        except ServiceError as error:
            yield _first_failure(error, "chat creation", "paths.new_chat or read.new_chat_id")
            return
        yield from (Finding("auth", "ok"), Finding("chat creation", "ok"))
        turn = self._ask(Request(PROMPT, metadata=_METADATA))
        yield (streaming := _streaming(turn, "paths.stream or the send table"))
        if streaming.outcome != "ok":
            return
        echoed = _METADATA.items() <= turn.metadata.items()
        yield _judged(
            "metadata", echoed, "It did not come back, so --key is unsafe.", "send.metadata"
        )
        history, rows = self._history(turn)
        yield history
        yield self._replay(turn, rows)
        yield from self._decision()

    def _ndjson(self) -> Iterator[Finding]:
        turn, settings = (
            self._ask(Request(PROMPT)),
            "agent, paths.turn, or the send and read tables",
        )
        if turn.error and turn.error.code not in ("no_answer", "bad_reply"):
            yield _first_failure(turn.error, "streaming", settings)
            return
        yield from (Finding("auth", "ok"), _streaming(turn, settings))
        yield _judged("chat creation", bool(turn.chat_id), "No chat id came.", "read.chat_id")
        if turn.status != "completed" or not turn.chat_id:
            return
        history, before = self._history(turn)
        yield history
        if history.outcome == "ok":
            after = self._history(self._ask(Request(PROMPT)))[1]
            problem = "The second turn is not in the same chat."
            yield _judged("follow-up", len(after) > len(before), problem, "send.chat_id")

    def _history(self, turn: Turn) -> tuple[Finding, list[Message]]:
        try:
            rows = self._chat._messages()
        except ServiceError as error:
            return _failed("history", str(error), "paths.history"), []
        answer = answer_with_id(rows, turn.message_id)
        for holds, problem, settings in (
            (answer, "The answer is not in it.", "paths.history, read.id or read.role"),
            (
                PROMPT in [r.content for r in rows],
                "The prompt is not in it.",
                "send.content or read.content",
            ),
            (
                not self._approvals or (answer and answer.ended),
                "The answer has no usage, so a cut stream cannot recover.",
                "paths.history",
            ),
            (
                not self._approvals or turn.key in [r.key for r in rows],
                "The metadata is not in it, so --key is unsafe.",
                "send.metadata",
            ),
        ):
            if not holds:
                return _failed("history", problem, settings), rows
        return Finding("history", "ok"), rows

    def _replay(self, turn: Turn, before: list[Message]) -> Finding:
        replay = self._finish(turn._replay())
        same = replay.status == "completed" and len(self._history(turn)[1]) == len(before)
        problem = replay.error.message if replay.error else "The same key started another turn."
        return _judged("idempotency key", same, problem, "headers.idempotency")

    def _decision(self) -> Iterator[Finding]:
        how = "Give a prompt that calls a harmless tool which needs approval: %niu doctor PROMPT"
        turn = self._ask(Request(self._tool_prompt)) if self._tool_prompt else None
        calls = [(call, s.status) for s in (turn.steps if turn else ()) for call in s.tool_calls]
        asked = [a for a in turn.actions if a.kind == TOOL] if turn else []
        if not turn or not asked:
            if calls:
                problem = f"{calls[-1][0].name} ran unasked. Unless it needs no approval:"
                yield _failed(MANUAL_ASKS, problem, "send.permission_mode")
            else:
                yield Finding(
                    MANUAL_ASKS, "unchecked", f"{'No tool was called. ' * bool(turn)}{how}"
                )
            return
        yield Finding(MANUAL_ASKS, "ok")
        rejected = {tool.id for action in asked for tool in action.tools}
        states = {status for call, status in calls if call.id in rejected}
        if turn.status != "completed":
            problem = str(turn.error or "The turn did not go on after the decision.")
            yield _failed(
                REJECT_REJECTS, problem, "paths.approve_tool, send.action_id or send.approved"
            )
        elif "completed" in states:
            yield _failed(REJECT_REJECTS, "The rejected tool shows as completed.", "send.approved")
        elif states and states <= _DID_NOT_RUN:
            yield Finding(REJECT_REJECTS, "ok")
        else:
            said = f"The agent said: {one_line(turn.text[-200:], 200)}"
            yield Finding(
                REJECT_REJECTS,
                "unchecked",
                f"No step says whether the tool ran. See for yourself. {said}",
            )

    def _ask(self, request: Request) -> Turn:
        return self._finish(self._chat._prepare(request, Policy()))

    def _finish(self, turn: Turn) -> Turn:
        turn._run.unattended = True  # which rejects whatever is asked
        turn._run.has_output = True
        try:
            turn._start(wait=False).wait(self._connection.profile.recovery_timeout)
        except TimeoutError:
            turn.cancel()
        return turn


def _streaming(turn: Turn, settings: str) -> Finding:
    streamed = any(event.type == "delta" for event in turn._run.log)
    problem = "No text streamed." if turn.status == "completed" else "The turn did not end in time."
    passed = streamed and turn.status == "completed"
    return _judged("streaming", passed, str(turn.error or problem), settings)


def _first_failure(error: ServiceError, check: str, settings: str) -> Finding:
    if error.status in (401, 403):
        return _failed("auth", error.message, "the key, headers.auth or headers.auth_scheme")
    if error.status is None and not error.may_have_landed:
        return _failed("connection", str(error), "base_url")
    return _failed(check, error.message, f"base_url, {settings}")


def _judged(check: str, passed: bool, problem: str, settings: str) -> Finding:
    return Finding(check, "ok") if passed else _failed(check, problem, settings)


def _failed(check: str, problem: str, settings: str) -> Finding:
    return Finding(check, "FAILED", f"{problem} Change {settings}.")
