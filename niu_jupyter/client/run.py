"""The life of one turn on the background loop: its state, its actions, its stop and its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..core.actions import Ask, Reply
from ..core.errors import ServiceError, described
from ..core.events import Delta, Ended, Event, Notice, Started
from ..core.state import TurnState
from . import loop, policy
from .action import Action, Pending
from .connection import Conversation
from .dialect import Request
from .resending import resending

# Called on the loop after each change, with whether it only needs painting, as more text does.
Watcher = Callable[[bool], None]

_MAY_STILL_RUN = "Stopped here, but the server did not confirm it: the turn may still be running."


class Run:
    def __init__(self, conversation: Conversation, request: Request, rules: policy.Policy) -> None:
        self.conversation, self.request, self.policy = conversation, request, rules
        self.dialect = conversation.connection.dialect
        self.state = TurnState(chat_id=conversation.id, sandbox=self.dialect.http.sandbox)
        self.log: list[Event | Action] = []
        self.actions: dict[str, Pending] = {}
        self.finished: Future[None] = Future()
        self.watchers: tuple[Watcher, ...] = ()
        self.label = ""  # which prompt this is, in a batch
        self.replays: Run | None = None
        self.has_cards = False  # a view shows them
        self.has_output = False  # a view shows its notices
        self.unattended = False
        self.sent = False  # the request has reached the server, or may have
        self.stopping = False
        self.nudge = asyncio.Event()  # wakes whatever waits for a start, a decision or a stop
        self._server_ended = False
        self._stop_error: ServiceError | None = None
        self._task: asyncio.Task[object] | None = None

    def start(self, work: Callable[["Run"], Awaitable[Ended]]) -> None:
        self.conversation.unfinished.append(self)
        loop.submit(self._drive(work))

    def runs(self) -> list["Run"]:
        """This turn and those ahead of it in its chat: all whose actions can hold it up."""
        queue = list(self.conversation.unfinished)
        return queue[: queue.index(self) + 1] if self in queue else []

    @property
    def abandoned(self) -> bool:
        """Whether the turn has ended here but may go on at the server."""
        return self.state.ended and self.sent and not self._server_ended

    def stop(self, error: ServiceError | None = None) -> None:
        """Cancel the turn, from any thread. From this moment nothing more can be approved."""
        if self.stopping or self.state.ended:
            return
        self.stopping, self._stop_error = True, error
        self._retire_actions()
        loop.submit(self._stop())

    def leave_unattended(self) -> None:
        async def decide_the_waiting() -> None:
            for pending in list(self.actions.values()):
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
        self.state.apply(event)
        self.log.append(event)
        if isinstance(event, Started):
            self.conversation.identify(event.chat_id)
            self.nudge.set()
        self._notify(isinstance(event, Delta))

    def actions_changed(self) -> None:
        if not self.state.ended:
            waiting = any(pending.unsettled for pending in self.actions.values())
            self.state.status = "waiting" if waiting else "running"
        self.state.decisions = [p.decision for p in self.actions.values() if p.decision]
        self.nudge.set()
        self._notify(False)

    def _notify(self, only_text: bool) -> None:
        for watcher in self.watchers:
            watcher(only_text)

    def _open_action(self, ask: Ask) -> None:
        if repr(ask.id) in self.actions:
            return
        pending = Pending(ask, partial(self._post_decision, ask), self.actions_changed)
        self.actions[repr(ask.id)] = pending
        if self.stopping:
            pending.retire()
        self.log.append(Action(pending))
        self.actions_changed()
        if not self.stopping:
            loop.submit(policy.screen(self, pending))

    async def _post_decision(self, ask: Ask, reply: Reply) -> None:
        try:
            await resending(
                self, partial(self.dialect.decide, self.conversation.id or "", ask, reply)
            )
        except asyncio.CancelledError:
            raise ServiceError("cancelled", "The turn ended first.").before_any_effect() from None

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
        own = (self.dialect.wire.send.get("metadata_key"), self.request.random_key)
        ended = replace(ended, metadata=dict(i for i in ended.metadata.items() if i != own))
        self.state.sandbox = self.dialect.http.sandbox
        self.state.notices.pop("progress", None)
        self.actions_changed()
        try:
            self.emit(ended)
        except ServiceError as error:  # the terminal event itself is past a limit
            self.emit(Ended("failed", error=error))
        self.conversation.unfinished.remove(self)
        self.watchers = ()
        self.finished.set_result(None)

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
