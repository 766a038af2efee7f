"""Tries our assumptions about the wire against a server, in a chat of its own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from ..core.errors import ServiceError
from ..core.text import one_line
from ..core.turn.actions import TOOL
from ..core.turn.events import Delta
from ..core.turn.history import Message
from ..core.turn.request import Request
from ..core.turn.state import TurnState
from .engine import planning
from .engine.connection import Connection
from .engine.decisions import Policy
from .engine.recovery import answer_with_id
from .engine.run import Run
from .transport import loop

PROMPT = "This is a connection test. Use no tool. Count to 3."
MANUAL_ASKS, REJECT_REJECTS = "manual mode asks", "Reject rejects"

_GIVE_A_PROMPT = "Give a prompt that calls a harmless tool which needs approval: %niu doctor PROMPT"
_METADATA = {"niu_doctor": "echo"}
_DID_NOT_RUN = {"rejected", "denied", "declined", "cancelled", "canceled", "skipped"}
_CHECKS_WITH_KEYS = ("auth", "chat creation", "streaming", "metadata", "history", "idempotency key")
_CHECKS_WITHOUT = ("auth", "streaming", "chat creation", "history", "follow-up")


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["ok", "FAILED", "unchecked"]
    detail: str = ""


class Doctor:
    def __init__(self, connection: Connection, tool_prompt: str) -> None:
        self._connection, self._tool_prompt = connection, tool_prompt
        self._dialect, self._chat = connection.dialect, connection.conversation(None)
        self._outcomes: dict[str, str] = {}

    def examine(self) -> Iterator[Finding]:
        has_keys, warned = "keys" in self._dialect.features, self._connection.warned
        try:
            for finding in self._with_keys() if has_keys else self._without_keys():
                self._outcomes[finding.check] = finding.outcome
                yield finding
        finally:
            self._connection.warned = warned  # the user's own first turn must still say it
        checks = [*(_CHECKS_WITH_KEYS if has_keys else _CHECKS_WITHOUT)]
        if "approvals" in self._dialect.features:
            checks += [MANUAL_ASKS, REJECT_REJECTS]
        for check in checks:
            if check not in self._outcomes:
                yield Finding(check, "unchecked", "It needs an earlier check to pass.")
        yield Finding(self._dialect.untried, "unchecked")

    def verdict(self) -> str:
        if "FAILED" in self._outcomes.values():
            return "Do not set confirmed = true yet. Fix what failed, and run this again."
        if "approvals" not in self._dialect.features:
            never_asks = f"{self._dialect.title} never asks before a tool runs"
            return f"confirmed = true is safe to set, but {never_asks}."
        if self._outcomes.get(REJECT_REJECTS) == "ok":
            return "confirmed = true is safe to set in this server's profile."
        return "Do not set confirmed = true yet: the approvals are unchecked."

    def _with_keys(self) -> Iterator[Finding]:
        try:
            self._chat.identify(loop.run(self._dialect.new_chat()))
        except ServiceError as error:
            yield _first_failure(error, "chat creation", "paths.new_chat or read.new_chat_id")
            return
        yield from (Finding("auth", "ok"), Finding("chat creation", "ok"))
        run = self._ask(Request(PROMPT, metadata=_METADATA))
        yield (streaming := _streaming(run, "paths.stream or the send table"))
        if streaming.outcome != "ok":
            return
        echoed = _METADATA.items() <= run.state.metadata.items()
        problem = "It did not come back, so --key is unsafe."
        yield _judged("metadata", echoed, problem, "send.metadata")
        history, rows = self._history(run)
        yield history
        yield self._replay(run, rows)
        yield from self._decision()

    def _without_keys(self) -> Iterator[Finding]:
        run = self._ask(Request(PROMPT))
        state, settings = run.state, "agent, paths.turn, or the send and read tables"
        if state.error and state.error.code not in ("no_answer", "bad_reply"):
            yield _first_failure(state.error, "streaming", settings)
            return
        yield from (Finding("auth", "ok"), _streaming(run, settings))
        yield _judged("chat creation", bool(state.chat_id), "No chat id came.", "read.chat_id")
        if state.status != "completed" or not state.chat_id:
            return
        history, before = self._history(run)
        yield history
        if history.outcome == "ok":
            after = self._history(self._ask(Request(PROMPT)))[1]
            problem = "The second turn is not in the same chat."
            yield _judged("follow-up", len(after) > len(before), problem, "send.chat_id")

    def _history(self, run: Run) -> tuple[Finding, list[Message]]:
        try:
            rows = self._chat.read_history()
        except ServiceError as error:
            return _failed("history", str(error), "paths.history"), []
        answer, features = answer_with_id(rows, run.state.message_id), self._dialect.features
        if not answer:
            fault = "The answer is not in it.", "paths.history, read.id or read.role"
        elif PROMPT not in [row.content for row in rows]:
            fault = "The prompt is not in it.", "send.content or read.content"
        elif "lookup" in features and not answer.ended:
            fault = "The answer has no usage, so a cut stream cannot recover.", "paths.history"
        elif "keys" in features and run.request.key not in [row.key for row in rows]:
            fault = "The metadata is not in it, so --key is unsafe.", "send.metadata"
        else:
            return Finding("history", "ok"), rows
        return _failed("history", *fault), rows

    def _replay(self, run: Run, before: list[Message]) -> Finding:
        replay = self._finish(planning.replay_of(run)).state
        same = replay.status == "completed" and len(self._history(run)[1]) == len(before)
        problem = replay.error.message if replay.error else "The same key started another turn."
        return _judged("idempotency key", same, problem, "headers.idempotency")

    def _decision(self) -> Iterator[Finding]:
        if not self._tool_prompt:
            yield Finding(MANUAL_ASKS, "unchecked", _GIVE_A_PROMPT)
            return
        state = self._ask(Request(self._tool_prompt)).state
        called = [call.name for step in state.steps.rows for call in step.tool_calls]
        if any(ask.kind == TOOL for ask in state.asks):
            yield from (Finding(MANUAL_ASKS, "ok"), _rejection(state))
        elif called:
            problem = f"{called[-1]} ran unasked. Unless it needs no approval:"
            yield _failed(MANUAL_ASKS, problem, "send.permission_mode")
        else:
            yield Finding(MANUAL_ASKS, "unchecked", f"No tool was called. {_GIVE_A_PROMPT}")

    def _ask(self, request: Request) -> Run:
        return self._finish(planning.new_turn(self._chat, request, Policy()))

    def _finish(self, run: Run) -> Run:
        run.decisions.leave_unattended()  # which rejects whatever is asked
        try:
            run.start()
            with suppress(TimeoutError):
                run.finished.result(self._connection.profile.recovery_timeout)
        finally:
            run.stop()
        run.finished.result()
        return run


def _rejection(state: TurnState) -> Finding:
    if state.status != "completed":
        problem = str(state.error or "The turn did not go on after the decision.")
        settings = "paths.approve_tool, send.action_id or send.approved"
        return _failed(REJECT_REJECTS, problem, settings)
    rejected = {tool.id for ask in state.asks for tool in ask.tools}
    steps = state.steps.rows
    statuses = {step.status for step in steps for call in step.tool_calls if call.id in rejected}
    if "completed" in statuses:
        return _failed(REJECT_REJECTS, "The rejected tool shows as completed.", "send.approved")
    if statuses and statuses <= _DID_NOT_RUN:
        return Finding(REJECT_REJECTS, "ok")
    said = f"The agent said: {one_line(state.text[-200:], 200)}"
    unknown = f"No step says whether the tool ran. See for yourself. {said}"
    return Finding(REJECT_REJECTS, "unchecked", unknown)


def _streaming(run: Run, settings: str) -> Finding:
    completed = run.state.status == "completed"
    streamed = any(isinstance(event, Delta) for event in run.log)
    problem = "No text streamed." if completed else "The turn did not end in time."
    return _judged("streaming", streamed and completed, str(run.state.error or problem), settings)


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
