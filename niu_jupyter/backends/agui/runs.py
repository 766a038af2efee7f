"""One turn as its runs: each is posted once, whatever becomes of it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from ...core import limits
from ...core.chat import usage
from ...core.errors import Deferral, ServiceError
from ...core.jsons import JsonObject
from ...core.text import one_line
from ...core.turn.events import Ended, HistorySnapshot, Notice, Started
from ...core.turn.request import Request
from .. import payloads
from ..base import Sink, ended_early
from ..calling.functions import NOT_RUN, REJECTED, UNKNOWN
from ..payloads import mapping, records, text
from . import frameworks
from .asking.deciding import Settler
from .asking.deferred import Pause, resume_deferred
from .reading.reader import Reader
from .thread import Thread, new_id

StartRun = Callable[[JsonObject], AbstractAsyncContextManager[AsyncIterator[JsonObject]]]
_COUNTS = {
    "inputTokens": "prompt_tokens",
    "outputTokens": "completion_tokens",
    "reasoningTokens": "reasoning_tokens",
    "cachedInputTokens": "cached_tokens",
    "totalTokens": "total_tokens",
}


def run_input(
    extras: JsonObject, thread_id: str, request: Request, messages: list[JsonObject], state: Any
) -> JsonObject:
    """Return the body of one run's request. `extras` are the fields that the profile adds."""
    return {
        "context": [],
        "forwardedProps": {},
        **extras,
        "threadId": thread_id,
        "runId": new_id(),
        "protocolVersion": "1.0",
        "messages": [message for message in messages if message.get("role") != "activity"],
        "tools": [
            {
                "name": each.name,
                "description": each.description,
                "parameters": each.sent_parameters,
            }
            for each in request.tools
        ],
        "state": extras.get("state", {}) if state is None else state,
    }


class Runs:
    """The runs of one turn: it sends one, has its asks decided, and sends the next."""

    def __init__(
        self,
        start: StartRun,
        extras: JsonObject,
        thread: Thread,
        request: Request,
        sink: Sink,
    ) -> None:
        self._start = start
        self._extras = extras
        self._thread = thread
        self._request = request
        self._sink = sink
        self._reader = Reader(thread, request, sink.emit)
        if thread.state is None:  # the server's patches apply to the state that it was sent
            self._reader.state = extras.get("state", {})
        self._deciding = Settler(self._reader, thread, sink)
        self._id = new_id()
        self._heard = False  # the agent has accepted a run of this turn
        self._deferred_snapshot: HistorySnapshot | None = None  # once the turn is deferred
        self._server_gave_up = False
        self._used = list[JsonObject]()

    async def to_the_end(self) -> Ended:
        """Run the turn and return its end. Raise ServiceError only if nothing has arrived."""
        try:
            ended = await self._all_runs()
        except asyncio.CancelledError:  # closing the connection is this protocol's way to stop
            ended = Ended("cancelled", could_not_decline=self._deciding.rounds.could_not_decline)
        except ServiceError as error:
            if not self._heard and not error.may_have_landed:
                raise
            ended = Ended(
                "failed", error=_with_effects_unknown(error, not self._deciding.has_answered)
            )
        return self._close(ended)

    async def _all_runs(self) -> Ended:
        """Alternate between runs and decisions, until the turn ends or is deferred."""
        resume: list[JsonObject] | None = []
        for earlier_runs in range(limits.RUNS):
            if not earlier_runs and self._request.resumes:
                paused = self._resume(self._request.resumes)
            else:
                run = partial(self._run, resume or [])
                last = await (self._sink.resending(run) if earlier_runs else run())
                outcome = mapping(last.get("outcome"))
                if last["type"] == "RUN_ERROR":
                    self._server_gave_up = True
                    return Ended("failed", error=_failure(last, not self._deciding.has_answered))
                if outcome.get("type") == "cancelled":
                    return Ended("cancelled")
                paused = self._interrupts(outcome)
            prompt, *own = deepcopy(self._reader.messages())
            # The prompt's files would otherwise be stored again at every card.
            self._sink.emit(HistorySnapshot([{**prompt, "content": ""}, *own], self._reader.state))
            pause = Pause(self._thread.id, paused, self._used, self._deciding.rounds.ask_ids.copy())
            try:
                resume = await self._deciding.settle(paused)
            except Deferral:
                reader = self._reader
                self._deferred_snapshot = HistorySnapshot(
                    deepcopy(reader.messages()), reader.state, "", pause.kept(reader)
                )
                return Ended("deferred")
            if resume is None:
                self._reader.show_typed_output()
                return Ended("completed")
        raise limits.too_large("The turn", limits.RUNS, "runs")

    def _resume(self, snapshot: HistorySnapshot) -> list[JsonObject]:
        """Load a deferred turn from its history snapshot, and return its open interrupts."""
        pause = resume_deferred(snapshot, self._reader, self._thread)
        self._used = pause.used
        self._deciding.rounds.ask_ids = pause.ask_ids
        self._deciding.rounds.was_deferred = True
        self._heard = True
        self._sink.emit(Started(message_id=self._id))
        return [each for each in pause.interrupts if each.get("id")]

    def _interrupts(self, outcome: JsonObject) -> list[JsonObject]:
        """Return the interrupts that a run has ended on, in the protocol's form."""
        pauses = list(map(frameworks.of_pause, self._reader.pauses))
        self._reader.pauses = []
        if outcome.get("type", "success") == "success":
            return pauses
        listed = records(outcome.get("interrupts"))
        if (
            outcome["type"] != "interrupt"
            or not listed
            or not all(each.get("id") for each in listed)
            or len({text(each["id"]) for each in listed}) < len(listed)
        ):
            raise payloads.misshapen("The run's outcome", "is none that this client can read")
        # LangGraph may send both forms, and then only its own has the schema.
        schemas = {text(each["id"]): each.get("responseSchema") for each in pauses}
        for each in listed:
            if not each.get("responseSchema") and (schema := schemas.get(text(each["id"]))):
                each["responseSchema"] = schema
        return listed

    async def _run(self, resume: list[JsonObject]) -> JsonObject:
        """Send one run with the answers to the last one's interrupts, and return its last event."""
        reader = self._reader
        self._deciding.require_in_time()
        messages = frameworks.without_open_confirmations([*reader.earlier, *reader.messages()])
        reader.calls.begin_run()
        body = run_input(self._extras, self._thread.id, self._request, messages, reader.state)
        body = {name: each for name, each in body.items() if name != "resume"}
        held_back = self._deciding.held_back
        self._deciding.held_back = []
        answered = False
        try:
            async with self._start({**body, "resume": resume} if resume else body) as events:
                answered = True
                if not self._heard:
                    self._heard = True
                    self._thread.has_moved = False
                    self._sink.emit(Started(message_id=self._id))
                return await self._read(events)
        except ServiceError as error:
            if not (answered or error.may_have_landed):
                self._deciding.held_back = held_back
            raise
        finally:
            reader.end_run()

    async def _read(self, events: AsyncIterator[JsonObject]) -> JsonObject:
        """Pass a run's events to the reader, and return the one that ends the run."""
        async for event in events:
            if (kind := text(event.get("type"))) in ("RUN_FINISHED", "RUN_ERROR"):
                last: JsonObject = payloads.cleaned(event)
                self._used += records(last.get("usage"))
                return last
            if kind.startswith(("TEXT_MESSAGE", "TOOL_CALL_RESULT")):  # so it has taken the answers
                self._deciding.is_owed = False
            self._reader.take(kind, event)
        raise ended_early()

    def _close(self, ended: Ended) -> Ended:
        """Leave the chat ready for the next prompt, however the turn ended, and return its end.

        Each unanswered call gets a result, and the final history snapshot is emitted.
        """
        reader = self._reader
        thread = self._thread
        unanswered = [call for call in reader.calls if not call.answered]
        for call in unanswered:
            if (
                call.status != "rejected"
                and call in self._deciding.held_back
                and not self._deferred_snapshot
            ):
                call.status = "skipped"
            reader.steps.call(call)
            if not (call.result_id or call.is_hidden):  # or the next run could execute it
                reason = {"rejected": REJECTED, "skipped": NOT_RUN, "waiting": NOT_RUN}.get(
                    call.status, UNKNOWN
                )
                reader.calls.reply_to(call, reason, is_error=True)
        if ended.status == "completed":
            reader.steps.end_all("completed")
            if names := [call.name for call in reader.calls.open() if not call.was_asked_about]:
                self._sink.emit(Notice("tools", "not_offered", {"names": ", ".join(names)}))
            if names := [
                c.name for c in reader.calls.open() if c.was_asked_about and not c.is_hidden
            ]:
                self._sink.emit(Notice("result", "no_result", {"names": ", ".join(names)}))
        else:
            reader.break_off()
            is_owed = self._deciding.is_owed or (unanswered and not self._server_gave_up)
            if is_owed:
                thread.leave_behind()
        own = reader.messages()
        thread.messages = [*reader.earlier, *own]
        thread.state = reader.state
        ended = replace(ended, text=reader.text, message_id=self._id, usage=_usage(self._used))
        steps = tuple(reader.steps.of(call) for call in reader.calls if not call.is_hidden)
        thread.add_rows(self._request, ended, steps)
        self._sink.emit(
            self._deferred_snapshot
            or HistorySnapshot(own, reader.state, "" if thread.has_moved else thread.id)
        )
        return ended


def _with_effects_unknown(error: ServiceError, is_only_calls: bool) -> ServiceError:
    """Return the error marked as one after which the server may have acted.

    A run has been accepted, so nothing may take this for a request that can be sent again.
    """
    retryable = is_only_calls and not error.may_have_landed
    known: dict[str, Any] = {"may_have_landed": True, "retryable": retryable, "next_step": None}
    return ServiceError(**error.parts() | known)


def _failure(event: JsonObject, retryable: bool) -> ServiceError:
    """Return the error that a RUN_ERROR event reports."""
    said = one_line(text(event.get("message")), 2000).rstrip(".") or "The agent failed"
    code = one_line(text(event.get("code")), 80) or "run_error"
    return ServiceError(code, f"{said}.", retryable=retryable)


def _usage(entries: list[JsonObject]) -> dict[str, Any]:
    """Sum the usage of a turn's runs, under our names for the counts."""
    counts = []
    for entry in entries:
        own = {ours: entry[name] for name, ours in _COUNTS.items() if type(entry.get(name)) is int}
        if {"prompt_tokens", "completion_tokens"} <= own.keys():
            own.setdefault("total_tokens", own["prompt_tokens"] + own["completion_tokens"])
        counts.append(own | ({"cost": entry["cost"]} if type(entry.get("cost")) is float else {}))
    models = ", ".join(dict.fromkeys(filter(None, (text(each.get("model")) for each in entries))))
    return usage.summed(counts) | ({"model": models} if models else {})
