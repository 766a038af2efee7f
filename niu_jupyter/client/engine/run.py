"""The life of one turn on the background loop: its state, its actions, its stop and its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...api.action import Action, Pending
from ...core.errors import ServiceError, described
from ...core.turn.actions import AUTH, Ask, Reply
from ...core.turn.events import Delta, Ended, Event, Notice, Started
from ...core.turn.log import Log
from ...core.turn.state import TurnState
from ..dialects.dialect import Request
from ..transport import loop
from ..transport.interrupts import Finish
from . import policy
from .connection import Conversation
from .resending import resending

# Called on the loop after each change, with whether it only needs painting, as more text does.
Watcher = Callable[[bool], None]

_MAY_STILL_RUN = "Stopped here, but the server did not confirm it: the turn may still be running."


class Run:
    def __init__(self, conversation: Conversation, request: Request, rules: policy.Policy) -> None:
        self.conversation, self.request, self.policy = conversation, request, rules
        self.dialect = conversation.connection.dialect
        self.state = TurnState(chat_id=conversation.id, sandbox=self.dialect.http.sandbox)
        self.state.prompt, self.state.tracked = request.prompt, self.dialect.tracks_turns
        self.sought_key = request.key  # what finds the turn in the history
        self.log: Log[Event | Action] = Log()
        self.actions: dict[str, Pending] = {}
        self.unsettled: dict[Pending, None] = {}  # in order
        self.finished: Future[None] = Finish()
        self.watchers: tuple[Watcher, ...] = ()
        self.label = ""  # which prompt this is, in a batch
        self.replays: Run | None = None
        self.has_cards = False  # a view shows them
        self.has_output = False  # a view shows its notices
        self.unattended = False
        self.sent = False  # the request has reached the server, or may have
        self.stopping = False
        self.nudge = asyncio.Event()  # wakes whatever waits for a start, a decision or a stop
        self._begun = self._halted = self._server_ended = False
        self._sign_ins: list[Pending] = []
        self._stop_error: ServiceError | None = None
        self._task: asyncio.Task[object] | None = None

    def start(self, work: Callable[["Run"], Awaitable[Ended]]) -> None:
        self.conversation.unfinished.append(self)
        loop.call(self._begin, work)

    def runs(self) -> list["Run"]:
        """This turn and those ahead of it in its chat: all whose actions can hold it up."""
        queue = list(self.conversation.unfinished)
        return queue[: queue.index(self) + 1] if self in queue else []

    @property
    def abandoned(self) -> bool:
        """Whether the turn has ended here but may go on at the server."""
        return self.state.ended and self.sent and not self._server_ended

    def stop(self, error: ServiceError | None = None) -> None:
        """Cancel the turn, from any thread. From this moment nothing more can be approved.

        The turn finishes even if it was never started, or an earlier stop was interrupted.
        """
        if self.state.ended:
            return
        if not self.stopping:
            self._stop_error, self.stopping = error, True
        self._retire_actions()
        loop.call(self._halt)

    def leave_unattended(self) -> None:
        async def decide_the_waiting() -> None:
            for pending in list(self.unsettled):
                if pending.for_person and pending.stage == "open":
                    await policy.decide_unattended(self, pending)

        if not self.unattended:
            self.unattended = True
            loop.submit(decide_the_waiting())

    def emit(self, event: Event | Ask) -> None:
        if isinstance(event, Ask):
            self._open_action(event)
            return
        if self.state.ended:
            return
        changes = len(self.state.steps.changes)
        self.state.apply(event)
        self.log.append(event)
        if self._sign_ins and self._is_progress(event, changes):
            self._retire_sign_ins()
        if isinstance(event, Started):
            self.conversation.identify(event.chat_id)
            self.nudge.set()
        self._notify(isinstance(event, Delta))

    def actions_changed(self) -> None:
        for pending in [pending for pending in self.unsettled if not pending.unsettled]:
            del self.unsettled[pending]
            self.state.decisions += filter(None, [pending.decision])
        if self._task is None:  # the last word: in the order asked, with those still in doubt
            self.state.decisions = [p.decision for p in self.actions.values() if p.decision]
        if not self.state.ended:
            self.state.status = "waiting" if self.unsettled else "running"
        self.nudge.set()
        self._notify(False)

    def _begin(self, work: Callable[["Run"], Awaitable[Ended]]) -> None:
        if not self._begun:
            self._begun = True
            loop.submit(self._drive(work))
        elif self.state.ended:
            self._leave_queue()

    def _halt(self) -> None:
        if not self._begun:
            self._begun, self.state.seconds = True, 0
            self._end(Ended("cancelled"))
        elif not self._halted:
            loop.submit(self._stop())
        self._halted = True

    def _leave_queue(self) -> None:
        with suppress(ValueError):
            self.conversation.unfinished.remove(self)

    def _is_progress(self, event: Event, earlier_changes: int) -> bool:
        if isinstance(event, Delta):
            return bool(event.text)
        steps = self.state.steps
        changed = [steps.rows[index] for index in steps.changes[earlier_changes:]]
        return any(step.status not in ("waiting", "pending") for step in changed)

    def _retire_sign_ins(self) -> None:
        """A connector is connected in the service's UI. The only sign is that the turn goes on."""
        while self._sign_ins:
            self._sign_ins.pop().retire()
        self.actions_changed()

    def _notify(self, only_text: bool) -> None:
        for watcher in self.watchers:
            watcher(only_text)

    def _open_action(self, ask: Ask) -> None:
        if repr(ask.id) in self.actions:
            return
        if self._sign_ins:
            self._retire_sign_ins()
        ask = self.conversation.connection.approvals.marked(self.conversation.id, ask)
        pending = Pending(ask, partial(self._post_decision, ask), self.actions_changed)
        self.actions[repr(ask.id)], self.unsettled[pending] = pending, None
        self.state.asks.append(ask)
        if ask.kind == AUTH:
            self._sign_ins.append(pending)
        if self.stopping:
            pending.retire()
        self.log.append(Action(pending))
        self.actions_changed()
        if not self.stopping:
            loop.submit(policy.screen(self, pending))

    async def _post_decision(self, ask: Ask, reply: Reply) -> None:
        chat_id, approvals = self.conversation.id, self.conversation.connection.approvals
        too_late = ServiceError("cancelled", "The turn ended first.").before_any_effect()
        if self.stopping:
            raise too_late
        # Noted first, because the agent's next request can overtake the reply to this one.
        approved = ask.tools if reply.yes else ()
        approvals.add(chat_id, approved)
        try:
            await resending(self, partial(self.dialect.decide, chat_id or "", ask, reply))
        except asyncio.CancelledError:
            approvals.take_back(chat_id, approved)
            raise too_late from None
        except ServiceError as error:
            if not error.may_have_landed:
                approvals.take_back(chat_id, approved)
            raise

    def _retire_actions(self) -> None:
        for pending in list(self.actions.values()):
            pending.retire()

    async def _drive(self, work: Callable[["Run"], Awaitable[Ended]]) -> None:
        began = time.monotonic()
        self._task = asyncio.current_task()
        try:
            ended = Ended("cancelled") if self.stopping else await work(self)
            self._server_ended = True
        except asyncio.CancelledError:
            ended = Ended("cancelled")
            if self.sent:
                self.emit(Notice("stop", _MAY_STILL_RUN))
        except ServiceError as error:
            ended = Ended("failed", error=error.with_traceback(None))
        except Exception as error:  # a bug of ours must still end the cell and keep the text
            bug = ServiceError("client_error", described(error), "Please report it.")
            ended = Ended("failed", error=bug)
        self._task = None
        self._retire_actions()
        # The end of the stream can overtake the reply to the decision that brought it about.
        await asyncio.gather(*(pending.settle(2) for pending in self.actions.values()))
        self.state.seconds = time.monotonic() - began
        self._end(ended)

    def _end(self, ended: Ended) -> None:
        if self._stop_error:
            ended = replace(ended, status="failed", error=self._stop_error)
        if self.replays and ended.status != "completed" and not (ended.text or self.state.text):
            # A replay that brings nothing must not lose what there was.
            earlier = self.replays.state
            ended = replace(
                ended, text=earlier.text, steps=ended.steps or tuple(earlier.steps.rows)
            )
        ended = replace(ended, metadata=self._without_our_key(ended.metadata))
        self.state.sent = self.sent or bool(self.replays and self.replays.sent)
        self.state.abandoned = self.sent and not self._server_ended
        self.state.replayed = bool(self.replays) and self._server_ended
        if self.replays and self.state.message_id is None and ended.message_id is None:
            ended = replace(ended, message_id=self.replays.state.message_id)
        self.state.sandbox = self.dialect.http.sandbox
        self.state.notices.pop("progress", None)
        self.actions_changed()
        try:
            self.emit(ended)
        except ServiceError as error:  # the terminal event itself is past a limit
            self.emit(Ended("failed", error=error))
        self._leave_queue()
        self.watchers = ()
        self.finished.set_result(None)

    def _without_our_key(self, metadata: dict[str, Any]) -> dict[str, Any]:
        usual, spare = self.dialect.wire.key_fields
        ours = {spare}
        if spare not in metadata and self.sought_key != self.request.chosen_key:
            ours.add(usual)
        return {n: v for n, v in metadata.items() if n not in ours or v != self.sought_key}

    async def _stop(self) -> None:
        self.actions_changed()
        if self.sent and self.dialect.tracks_turns and self.request.stream:
            with suppress(TimeoutError, ServiceError):
                async with asyncio.timeout(self.conversation.connection.profile.cancel_timeout):
                    await self._cancel_on_server()
        if self._task:
            self._task.cancel()

    async def _cancel_on_server(self) -> None:
        while self.state.message_id is None and self._task:
            self.nudge.clear()
            await self.nudge.wait()
        if self._task:
            await self.dialect.cancel(self.conversation.id or "", self.state.message_id)
            self.nudge.set()
            # The call is a guess, so only the turn's own end counts as confirmation.
            await asyncio.shield(asyncio.wrap_future(self.finished))
