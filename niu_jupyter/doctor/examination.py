"""The checks of `%niu doctor`, which run in a chat of their own."""

import time
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from ..backends import tapes
from ..backends.registry import NO_PROTOCOL_ANSWERS, under_other_protocols
from ..core.calls.actions import TOOL
from ..core.chat.history import Message
from ..core.errors import ServiceError
from ..core.text import one_line
from ..core.turn import effects
from ..core.turn.events import Delta
from ..core.turn.request import Request
from ..core.turn.state import TurnState
from ..engine.connection import Connection
from ..engine.conversation import Attempt, Conversation
from ..engine.turn.options import TurnOptions
from ..engine.turn.recovery import answer_with_id
from ..runtime import loop
from . import clues
from .findings import Finding, failed, judged, of_error, of_server

T = TypeVar("T")

QUOTED = 400  # how many characters of a reply a finding quotes
READ_BYTES = 100_000  # how much of each end of a reply is recorded
AT_ONCE = 0.015  # seconds; events this close together count as arriving at once
LONG_WAIT = 3  # seconds of silence before such a burst that suggest buffering
PROMPT = "This is a connection test. Use no tool. Count to 3."
MANUAL_ASKS = "manual mode asks"
REJECT_REJECTS = "Reject rejects"

_GIVE_A_PROMPT = "Give a prompt that calls a harmless tool which needs approval: %niu doctor PROMPT"
_METADATA = {"niu_doctor": "echo"}
_DID_NOT_RUN = {"rejected", "denied", "declined", "cancelled", "canceled", "skipped"}
_CHECKS_WITH_KEYS = ("auth", "chat creation", "streaming", "metadata", "history", "idempotency key")
_CHECKS_WITHOUT = ("auth", "streaming", "chat creation", "history", "follow-up")


class Doctor:
    """Tests a connection with real turns, and finds the profile settings that need changing.

    `tool_prompt` should make the agent call a tool that needs approval, which the doctor then
    rejects. Without it, approvals stay unchecked. Suggested settings collect in `lines`.
    """

    def __init__(self, connection: Connection, tool_prompt: str) -> None:
        self._connection = connection
        self._tool_prompt = tool_prompt
        self._conversation = Conversation(connection)
        self._backend = connection.backend
        self._chat = self._conversation.chat
        self._outcomes: dict[str, str] = {}
        self._wire = connection.profile.wire
        self._tapes = tapes.Tapes(end_bytes=READ_BYTES)
        self._times: list[float] = []  # when the last turn began, and when each of its events came
        self.lines: list[str] = []  # suggested lines for the profile

    def examine(self) -> Iterator[Finding]:
        """Run the checks that suit the backend, and yield each finding as it is made."""
        warned = self._connection.warned
        if not self._backend.is_guessed:
            findings = self._documented()
            checks = ["auth", "streaming"]
        elif "keys" in self._backend.features:
            findings = self._with_keys()
            checks = [*_CHECKS_WITH_KEYS]
        else:
            findings = self._without_keys()
            checks = [*_CHECKS_WITHOUT]
        try:
            for finding in findings:
                self._outcomes[finding.check] = finding.outcome
                yield finding
            if self._may_be_another_protocol():
                yield self._other_protocol()
        finally:
            self._connection.warned = warned  # the user's first turn must still show the warning
        if "approvals" in self._backend.features:
            checks += [MANUAL_ASKS, REJECT_REJECTS]
        for check in checks:
            if check not in self._outcomes:
                yield Finding(check, "unchecked", "It needs an earlier check to pass.")
        yield Finding(self._backend.untried, "unchecked")

    def verdict(self) -> str:
        """Return the conclusion after `examine`: whether `confirmed = true` is safe to set."""
        if not self._backend.is_guessed:
            works = not {"FAILED", "SERVER"} & {*self._outcomes.values()}
            return "It works, and needs no confirmed = true." if works else "It does not work yet."
        if "FAILED" in self._outcomes.values():
            return "Do not set confirmed = true yet. Fix what failed, and run this again."
        if "SERVER" in self._outcomes.values():
            return "Do not set confirmed = true yet. Run this again once the server works."
        if "approvals" not in self._backend.features:
            never_asks = f"{self._backend.title} never asks before a tool runs"
            return f"confirmed = true is safe to set, but {never_asks}."
        if self._outcomes.get(REJECT_REJECTS) == "ok":
            return "confirmed = true is safe to set in this server's profile."
        return "Do not set confirmed = true yet: the approvals are unchecked."

    def _may_be_another_protocol(self) -> bool:
        """Return whether to try other protocols: only if all was refused, so nothing has run."""
        statuses = {tape.status for tape in self._tapes}
        return bool(statuses) and statuses <= {400, 404, 405, 422} and not self._backend.is_sandbox

    def _other_protocol(self) -> Finding:
        if name := self._protocol_that_answers():
            self.lines = [f'protocol = "{name}"']
            return Finding("protocol", "FAILED", f"This address answers in {name}. Set that.")
        return Finding("protocol", "unchecked", NO_PROTOCOL_ANSWERS)

    def _protocol_that_answers(self) -> str:
        for connection in map(Connection, under_other_protocols(self._connection.profile)):
            attempt = Conversation(connection).plan(Request(PROMPT), TurnOptions())
            state = self._finish(attempt).record.state
            loop.run(connection.backend.close())
            if state.status == "completed":
                return connection.profile.protocol
        return ""

    def _with_keys(self) -> Iterator[Finding]:
        """Check a backend with a guessed protocol that has idempotency keys."""
        try:
            self._chat.identify(self._call(self._backend.new_chat()))
        except ServiceError as error:
            if error.code == "bad_reply":
                for reply in self._documents("new_chat")[:1]:
                    self._offer(clues.of_new_chat(reply, self._wire))
            finding = of_error("chat creation", error, "new_chat", "read.new_chat_id")
            yield self._quoting("new_chat", finding)
            return
        yield from (Finding("auth", "ok"), Finding("chat creation", "ok"))
        attempt = self._ask(Request(PROMPT, metadata=_METADATA))
        yield (streaming := self._streaming(attempt, "stream", "read.delta or read.content"))
        if streaming.outcome != "ok":
            return
        echoed = _METADATA.items() <= attempt.record.state.metadata.items()
        problem = "It did not come back, so --key is unsafe."
        yield judged("metadata", echoed, problem, "send.metadata")
        history, rows = self._history(attempt)
        yield history
        yield self._replay(attempt, rows)
        yield from self._decision()

    def _documented(self) -> Iterator[Finding]:
        """Check a backend whose protocol is documented.

        Its history and a rejected call's step are made by this client, so they would prove nothing
        about the server and are not checked.
        """
        streaming = self._streaming(self._ask(Request(PROMPT)), "turn", "base_url or protocol")
        if any(tape.status and tape.status < 300 for tape in self._tapes):
            yield Finding("auth", "ok")
        yield streaming
        if streaming.outcome == "ok":
            yield from self._decision()

    def _without_keys(self) -> Iterator[Finding]:
        """Check a backend with a guessed protocol that has no idempotency keys."""
        attempt = self._ask(Request(PROMPT))
        state = attempt.record.state
        streaming = self._streaming(attempt, "turn", "the read table")
        if not any(tape.status and tape.status < 300 for tape in self._tapes):
            yield streaming
            return
        if streaming.outcome == "FAILED" or not state.chat_id:
            self._offer(clues.of_lines(self._documents("turn"), self._wire, PROMPT))
        yield from (Finding("auth", "ok"), streaming)
        if state.status != "completed":
            return
        made = judged("chat creation", bool(state.chat_id), "No chat id came.", "read.chat_id")
        yield self._quoting("turn", made)
        if not state.chat_id:
            return
        history, before = self._history(attempt)
        yield history
        if history.outcome == "ok":
            second = self._ask(Request(PROMPT))
            if error := second.record.state.error:
                yield self._turn_failure(
                    "follow-up", second.record.state, error, "turn", "send.chat_id"
                )
                return
            problem = "The second turn is not in the same chat."
            grew = len(self._history(second)[1]) > len(before)
            yield judged("follow-up", grew, problem, "send.chat_id")

    def _streaming(self, attempt: Attempt, call: str, reading: str) -> Finding:
        state = attempt.record.state
        if state.error:
            return self._turn_failure("streaming", state, state.error, call, reading)
        if state.status != "completed":
            return of_server("streaming", "The turn did not end in time (recovery_timeout).")
        # An AG-UI run ends at its card, so buffering can only delay its text.
        if self._was_buffered(call) and not self._backend.holds_history:
            said = "It all came at once, so a proxy seems to buffer it, and no card would come."
            return Finding("streaming", "SERVER", f"{said} In nginx, set proxy_buffering off.")
        if strange := self._strange_events(call):
            return strange
        streamed = any(isinstance(event, Delta) for event in attempt.record.log)
        return self._quoting(call, judged("streaming", streamed, "No text streamed.", reading))

    def _strange_events(self, call: str) -> Finding | None:
        """Return a failure if the stream had unknown events, and lacked one that every turn has."""
        names = clues.event_names(self._last_reply(call))
        known = {key: word for key, word in self._wire.values.items() if key.startswith("event_")}
        needed = ("event_start", "event_delta", "event_completed")
        lacking = [f"values.{key}" for key in needed if key in known and known[key] not in names]
        if not (lacking and (unknown := [each for each in names if each not in known.values()])):
            return None
        said = f"The stream has events that this client does not know: {', '.join(unknown)}."
        return self._quoting(call, failed("streaming", said, f"{', '.join(lacking)} to match"))

    def _was_buffered(self, call: str) -> bool:
        if len(self._times) < 3:
            return False
        began, first, *_, last = self._times
        replies = [tape.shown().response_headers for tape in self._tapes if tape.call == call]
        has_a_proxy = any("nginx" in each.get("server", "") or "via" in each for each in replies)
        return last - first < AT_ONCE and first - began > (AT_ONCE if has_a_proxy else LONG_WAIT)

    def _turn_failure(
        self, check: str, state: TurnState, error: ServiceError, call: str, reading: str
    ) -> Finding:
        if error.code not in ("bad_reply", "redirect") and (
            state.ended_by_server or error.code == "no_answer"
        ):
            return of_server(check, f"{error.code}: {error.message}")
        if error.code == "turn_lost" and (strange := self._strange_events(call)):
            return strange
        if error.code == "turn_lost" and state.message_id is None:
            said = "The stream held no event that this client knows."
            return self._quoting(call, failed(check, said, f"protocol or paths.{call}"))
        return self._quoting(call, of_error(check, error, call, reading))

    def _history(self, attempt: Attempt) -> tuple[Finding, list[Message]]:
        rows: list[Message] = []
        try:
            rows = self._call(self._chat.history())
            finding = self._judge_history(attempt, rows)
        except ServiceError as error:
            finding = of_error("history", error, "history", "read.messages")
        if finding.outcome == "FAILED":
            for page in self._documents("history")[:1]:
                ids = attempt.record.state.message_id, attempt.record.request.key
                self._offer(clues.of_rows(page, self._wire, PROMPT, *ids))
        return self._quoting("history", finding), rows

    def _judge_history(self, attempt: Attempt, rows: list[Message]) -> Finding:
        answer = answer_with_id(rows, attempt.record.state.message_id)
        features = self._backend.features
        prompt = next((row for row in rows if row.content == PROMPT), None)
        if not answer:
            fault = "The answer is not in it.", "paths.history, read.id or read.role"
        elif not prompt:
            fault = "The prompt is not in it.", "send.content or read.content"
        elif prompt.role != "user":
            fault = "The prompt is not marked as the user's.", "read.role or values.user"
        elif rows.index(answer) < rows.index(prompt):
            fault = "The answer comes before its prompt.", "values.history_order"
        elif "lookup" in features and not answer.ended:
            said = "The answer has no usage or status, so a cut stream cannot recover."
            fault = said, "read.usage or read.status"
        elif "keys" in features and attempt.record.request.key not in [row.key for row in rows]:
            said = "The metadata is not in it, so --key is unsafe."
            fault = said, "send.metadata or read.metadata"
        else:
            return Finding("history", "ok")
        return failed("history", *fault)

    def _offer(self, corrections: clues.Corrections) -> None:
        lines = (f'{name} = "{value}"' for name, value in corrections.items())
        self.lines += [line for line in lines if line not in self.lines]

    def _last_reply(self, call: str) -> str:
        taped = [tape for tape in self._tapes if tape.call == call]
        return taped[-1].shown().response_body if taped else ""

    def _documents(self, call: str) -> list[Any]:
        return clues.documents(self._last_reply(call))

    def _quoting(self, call: str, finding: Finding) -> Finding:
        """Add the start of the server's last reply to `call` to a failed finding."""
        if finding.outcome != "FAILED":
            return finding
        hint = self._connection.profile.unused_agent if call == "new_chat" else ""
        detail = f"{finding.detail} {hint}".strip()
        return replace(finding, detail=detail, reply=one_line(self._last_reply(call), QUOTED))

    def _call(self, work: Awaitable[T]) -> T:
        async def taped() -> T:
            tapes.current.set(self._tapes)
            return await work

        return loop.run(taped())

    def _replay(self, attempt: Attempt, before: list[Message]) -> Finding:
        replay = self._finish(self._conversation.plan_replay(attempt)).record.state
        if replay.error and replay.error.code in ("server_error", "rate_limited"):
            return of_server("idempotency key", replay.error.message)
        same = replay.status == "completed" and len(self._history(attempt)[1]) == len(before)
        problem = replay.error.message if replay.error else "The same key started another turn."
        return judged("idempotency key", same, problem, "headers.idempotency")

    def _decision(self) -> Iterator[Finding]:
        if not self._tool_prompt:
            yield Finding(MANUAL_ASKS, "unchecked", _GIVE_A_PROMPT)
            return
        state = self._ask(Request(self._tool_prompt)).record.state
        called = [call.name for step in state.steps.rows for call in step.tool_calls]
        if any(ask.kind == TOOL for ask in state.asks):
            yield Finding(MANUAL_ASKS, "ok")
            if self._backend.is_guessed:
                yield self._quoting("approve_tool", _rejection(state))
            else:
                yield _unknown_rejection(state)
        elif state.error and not called:
            yield self._turn_failure(MANUAL_ASKS, state, state.error, "stream", "paths.stream")
        elif called and not self._backend.is_guessed:
            said = f"{called[-1]} ran unasked. Only its server can make it need approval."
            yield Finding(MANUAL_ASKS, "FAILED", said)
        elif called:
            problem = f"{called[-1]} ran unasked. If that is fine, try another prompt. If not:"
            yield failed(MANUAL_ASKS, problem, "send.permission_mode or values.manual")
        else:
            yield Finding(MANUAL_ASKS, "unchecked", f"No tool was called. {_GIVE_A_PROMPT}")

    def _ask(self, request: Request) -> Attempt:
        return self._finish(self._conversation.plan(request, TurnOptions(tapes=self._tapes)))

    def _finish(self, attempt: Attempt) -> Attempt:
        run = attempt.run
        assert run, "the doctor has no journal"
        run.decisions.leave_unattended()  # which rejects whatever is asked
        self._times = [time.monotonic()]

        def note_time(_: bool) -> None:
            if run.state.length or run.state.message_id is not None:
                self._times.append(time.monotonic())

        run.watchers.add(note_time)
        try:
            run.start()
            with suppress(TimeoutError):
                run.finished.wait(self._connection.profile.recovery_timeout)
        finally:
            run.stop()
        run.finished.wait()
        return attempt


def _rejection(state: TurnState) -> Finding:
    arrived = all(asking.stage == "decided" for asking in state.askings.values())
    ran = any(call_ran is not False for _, call_ran, key in effects.calls(state) if key)
    if state.error and state.ended_by_server and arrived and not ran:
        return of_server(REJECT_REJECTS, f"{state.error.code}: {state.error.message}")
    if state.status != "completed":
        problem = state.error.message if state.error else "The turn did not go on after Reject."
        settings = (
            "paths.approve_tool, send.action_id, send.approved, "
            "or values.approved and values.rejected"
        )
        return failed(REJECT_REJECTS, problem, settings)
    rejected = {tool.id for ask in state.asks for tool in ask.tools}
    steps = state.steps.rows
    statuses = {step.status for step in steps for call in step.tool_calls if call.id in rejected}
    if "completed" in statuses:
        return failed(
            REJECT_REJECTS,
            "The rejected tool shows as completed.",
            "send.approved or values.rejected",
        )
    if statuses and statuses <= _DID_NOT_RUN:
        return Finding(REJECT_REJECTS, "ok")
    return _unknown_rejection(state)


def _unknown_rejection(state: TurnState) -> Finding:
    said = f"The agent said: {one_line(state.text[-200:], 200)}"
    unknown = f"No step says whether the tool ran. See for yourself. {said}"
    return Finding(REJECT_REJECTS, "unchecked", unknown)
