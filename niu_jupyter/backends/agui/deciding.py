"""What happens between two runs: each interrupt and each local call is decided."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any

from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.text import as_text
from ...core.turn.actions import TOOL, Ask, Reply
from ...core.turn.events import Notice
from ..base import Sink, Toolbox
from ..payloads import misshapen, text
from . import interrupts
from .reader import Reader
from .steps import StreamedCall
from .thread import REJECTED

# For a server that goes by its own copy of the call, and would not see ours change.
EDITED = "The user edited this call. It ran with the input {} instead, and gave:"


class Settler:
    def __init__(self, reader: Reader, sink: Sink) -> None:
        self.held_back: dict[str, StreamedCall] = {}  # nothing has let these run
        self._reader = reader
        self._sink = sink
        self._ids: Counter[str] = Counter()

    async def settle(self, given: list[JsonObject]) -> list[JsonObject] | None:
        """The next run's resume, which may be empty. None if the turn needs no further run."""
        reader = self._reader
        toolbox = self._sink.toolbox
        paused = [interrupts.read(each, reader.calls, self._ask_id(each["id"])) for each in given]
        waiting = {
            each.call.id: each.call for each in paused if each.call and not each.call.answered
        }
        local = [
            call
            for call in reader.calls.values()
            if call.is_local
            and not (call.answered or call.id in waiting or call.status == "rejected")
        ]
        _require_unchanged([each.call for each in paused if each.call])
        _require_unchanged([call for call in reader.calls.values() if call.is_local])
        if not (paused or local):
            return None
        fitting = [call for call in local if toolbox and await self._fits(call, toolbox)]
        self.held_back = waiting | {call.id: call for call in fitting}
        self._mark(list(self.held_back.values()), "waiting")
        asks = [each.ask for each in paused] + [self._local_ask(call) for call in fitting]
        expires = min((each.expires for each in paused if each.expires), default=None)
        replies = await self._replies(asks, expires, [e.ask for e in paused if not e.refusal])
        for call, reply in zip(fitting, replies[len(paused) :], strict=True):
            if toolbox:
                await self._run(call, reply, toolbox)
        _require_in_time(expires)
        for each, reply in zip(paused, replies, strict=False):
            if each.call and each.call.id in waiting and each.call.status != "rejected":
                refused = each.ask.kind == TOOL and not reply.yes
                each.call.edited = reply.content if each.ask.kind == TOOL else each.call.edited
                self._mark([each.call], "rejected" if refused else "running")
        if not paused:  # the next run must not take up a call that nobody was asked about
            refusals = [call.id for call in reader.calls.values() if call.status == "rejected"]
            reader.close_calls(dict.fromkeys(refusals, REJECTED))
        return [each.entry(reply) for each, reply in zip(paused, replies, strict=False)]

    async def _replies(
        self, asks: list[Ask], expires: datetime | None, without_a_no: list[Ask]
    ) -> list[Reply]:
        _require_in_time(expires)
        futures = {asyncio.ensure_future(self._sink.ask(ask)): ask for ask in asks}
        undecided = set(futures)
        while undecided:
            patience = (expires - datetime.now(UTC)).total_seconds() if expires else None
            decided, undecided = await asyncio.wait(
                undecided, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not decided:
                raise _expired()
            if any(not each.result().yes and futures[each] in without_a_no for each in decided):
                self._sink.emit(Notice("no_way_to_decline", "no_way_to_decline"))
                raise asyncio.CancelledError  # as Stop at a card does
        return [future.result() for future in futures]

    async def _fits(self, call: StreamedCall, toolbox: Toolbox) -> bool:
        if problem := await _in_a_thread(toolbox.problem, call.name, call.arguments):
            self._reader.answer_call(call, problem, "skipped")
        return not problem

    async def _run(self, call: StreamedCall, reply: Reply, toolbox: Toolbox) -> None:
        call.edited = reply.content
        if not reply.yes:
            self._reader.answer_call(call, REJECTED, "rejected")
        elif reply.content is None or await self._fits(call, toolbox):
            del self.held_back[call.id]
            self._mark([call], "running")
            result, failed, cut = await _in_a_thread(toolbox.call, call.name, call.arguments)
            if call.edited is not None and self._reader.server_keeps_history:
                result = f"{EDITED.format(as_text(call.edited))}\n{result}"
            self._reader.answer_call(call, result, "failed" if failed else "completed")
            if cut:
                self._sink.emit(Notice(f"shortened {call.name}", "shortened", {"kept": cut}))

    def _local_ask(self, call: StreamedCall) -> Ask:
        shown = call.shown()
        payload = {"name": shown.name, "input": shown.input}
        return Ask(self._ask_id(call.id), TOOL, payload, (shown,), editable=True)

    def _ask_id(self, given: object) -> str:
        """A server may use one id for its next question too."""
        self._ids[name := text(given)] += 1
        return name if self._ids[name] == 1 else f"{name} ({self._ids[name]})"

    def _mark(self, calls: list[StreamedCall], status: str) -> None:
        for call in calls:
            call.status = status
            self._reader.steps.call(call)


def _require_unchanged(calls: list[StreamedCall]) -> None:
    if any(call.has_changed for call in calls):
        raise misshapen(
            "The agent", "used one id for two different calls, so the second is refused"
        )


def _require_in_time(expires: datetime | None) -> None:
    if expires and expires <= datetime.now(UTC):
        raise _expired()


def _expired() -> ServiceError:
    return ServiceError("expired", "The agent's question expired, so no answer to it was sent.")


async def _in_a_thread(function: Any, *arguments: object) -> Any:
    """One of its own, since the user's code may block for good."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="niu-tool", daemon=True).start()
    return await asyncio.wrap_future(outcome)
