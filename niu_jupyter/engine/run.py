"""The life of one turn on the background loop: its log, its stop and its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..backends.base import Post, Toolbox
from ..backends.http import exchanges
from ..core import limits
from ..core.errors import ServiceError, client_error
from ..core.turn.actions import Ask, Reply
from ..core.turn.events import Closed, Delta, Ended, Event, Notice, Opened, Placed, Started, Steps
from ..core.turn.log import Log
from ..core.turn.masking import Masking
from ..core.turn.request import Request
from ..core.turn.state import TurnState
from ..runtime import host, loop
from ..runtime.interrupts import Finish
from .connection import Conversation
from .decisions import Decisions, Policy
from .source import Recording, Source
from .watchers import Watchers

# Looks at a turn that its server has completed, and gives the end that counts.
Review = Callable[["Run", Ended], Awaitable[Ended]]


class Run:
    """`start` and `stop` work from any thread and in any order. The rest is for the loop."""

    def __init__(
        self,
        conversation: Conversation,
        opened: Opened,
        policy: Policy,
        source: Source,
        recording: Recording | None = None,
        review: Review | None = None,
    ) -> None:
        self.conversation, self.recording, self.review = conversation, recording, review
        self.value: Any = None  # what the review has read from the answer
        self._follower: Run | None = None
        self._follows = False
        self._source = partial(recording.run, source) if recording else source
        self.state, self.log = TurnState(), Log()
        self._masking = Masking(conversation.passwords, self.state)
        self.tapes = exchanges.Tapes(conversation.passwords)
        self.decisions = Decisions(self, conversation, policy, recording, self.tapes)
        self.watchers, self.finished = Watchers(), Finish()
        self.milestone = asyncio.Event()
        self._stops: list[ServiceError | None] = []  # the first one counts
        self._begun = self._left = False
        self._task: asyncio.Task[object] | None = None
        self._cancelling: object = None
        self.emit(opened)
        self.emit(Placed(conversation.id, conversation.connection.http.sandbox))

    @property
    def request(self) -> Request:
        return self.state.opened.request

    @property
    def stopping(self) -> bool:
        return bool(self._stops)

    @property
    def toolbox(self) -> Toolbox | None:
        return self.decisions.policy.toolbox

    @property
    def is_new(self) -> bool:
        """Whether starting it sends a turn, where another is read from a journal or looked up."""
        return not self.recording or self.recording.is_new

    @property
    def needs_person(self) -> bool:
        return any(asking.needs_person for asking in list(self.state.unsettled.values()))

    def start(self) -> None:
        self.conversation.unfinished.append(self)
        loop.call(self._begin)

    def stop(self, error: ServiceError | None = None) -> None:
        """Cancel the turn. From this moment nothing more can be approved."""
        if not self.state.ended and not self._left:
            self._stops.append(error)
            loop.call(self._halt)

    @property
    def can_be_left(self) -> bool:
        """Whether it waits at a card that another process could show again from the journal."""
        server_stays = not self.conversation.connection.sandbox
        return server_stays and self.state.opened.journaled and self.needs_person

    def leave(self) -> None:
        """This process is ending, and does not take the turn with it."""
        self._left = True

    def runs(self) -> list["Run"]:
        """This turn and those ahead of it in its chat: all whose actions can hold it up."""
        queue = list(self.conversation.unfinished)
        return queue[: queue.index(self) + 1] if self in queue else []

    def emit(self, event: Event) -> None:
        for each in self._masking(event):
            self._take(each)

    def _take(self, event: Event) -> None:
        state, asks = self.state, len(self.state.unsettled)
        if state.ended:
            return
        state.apply(event)
        self.log.append(event)
        if isinstance(event, Delta):
            if len(state.unsettled) == asks:
                self.watchers.notify_of_text()
            else:  # text can close a sign-in
                self.watchers.notify(False)
            return
        if self.recording:
            self.recording.note(event, state)
        if isinstance(event, Started):
            self.conversation.identify(event.chat_id)
        if state.sent and state.chat_id:
            first_prompts = self.conversation.connection.first_prompts
            first_prompts.setdefault(state.chat_id, self.request.prompt[:200])
        if not isinstance(event, Steps | Notice):
            self.milestone.set()
        self.watchers.notify(False)
        if isinstance(event, Steps) and state.steps.overflowed:
            raise limits.too_large("The step tree", limits.STEPS, "steps")

    def ask(self, ask: Ask, post: Post | None = None) -> Awaitable[Reply]:
        return self.decisions.open(ask, post)

    async def follow_with(self, other: "Run") -> None:
        """Run another turn in this one's place in the queue, with nobody to decide for it."""
        self._follower, other._follows = other, True  # noqa: SLF001
        other.tapes = other.decisions.tapes = self.tapes
        other.decisions.leave_unattended()
        if self.stopping:
            other.stop()
        else:
            other.start()
        await asyncio.shield(asyncio.wrap_future(other.finished))

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            loop.submit(self._drive())
        elif self.state.ended:
            self._leave_queue()

    def _halt(self) -> None:
        self.emit(Closed())
        self._begin()
        self._cancelling = self._cancelling or loop.submit(self._cancel())

    async def _drive(self) -> None:
        began = time.monotonic()
        self._task = asyncio.current_task()
        exchanges.current.set(self.tapes)
        try:
            ended = await self._in_its_turn()
        except asyncio.CancelledError:
            ended = Ended("cancelled", by_server=False)
            if self.state.sent:
                self.emit(Notice("stop", "stop_unconfirmed"))
        except ServiceError as error:
            ended = Ended("failed", error=error.with_traceback(None), by_server=False)
        except Exception as bug:  # it must still end the cell and keep the text
            ended = Ended("failed", error=client_error(bug), by_server=False)
        self._task = None
        self.emit(Closed())
        # The end of the stream can overtake the reply to the decision that brought it about.
        await self.decisions.settle(2)
        if self._stops and self._stops[0]:
            ended = replace(ended, status="failed", error=self._stops[0])
        if self.state.recorded_at is None:
            ended = replace(ended, seconds=time.monotonic() - began)
        self._end(ended)

    async def _in_its_turn(self) -> Ended:
        queue = self.conversation.queue
        if self.stopping:
            raise asyncio.CancelledError
        if self._follows:
            return await self._from_its_source()
        if queued := queue.locked():
            self.emit(Notice("progress", "queued"))
        async with queue:
            if queued:
                self.emit(Notice("progress"))
            began = time.monotonic()
            ended = await self._from_its_source()
            if not self.review or ended.status != "completed":
                return ended
            self.emit(Closed())
            await self.decisions.settle(2)
            if self.recording:
                whole = self.conversation.passwords.in_end(ended)
                self.recording.end(replace(whole, seconds=time.monotonic() - began), self.state)
            return await self.review(self, ended)

    async def _from_its_source(self) -> Ended:
        # A kernel that is restarting may still run a queued cell, whose output nobody would see.
        if host.is_ending():
            raise asyncio.CancelledError
        return await self._source(self.request, self)

    def _end(self, ended: Ended) -> None:
        try:
            if len(ended.steps) > limits.STEPS:
                raise limits.too_large("The step tree", limits.STEPS, "steps")
            self.emit(ended)
        except ServiceError as error:  # the terminal event itself is past a limit
            self.emit(Ended("failed", error=error, seconds=ended.seconds))
        self._leave_queue()
        self.watchers.clear()
        self.finished.set_result(None)

    def _leave_queue(self) -> None:
        with suppress(ValueError):
            self.conversation.unfinished.remove(self)

    async def _cancel(self) -> None:
        if self._follower:
            self._follower.stop()
            return
        exchanges.current.set(self.tapes)
        connection = self.conversation.connection
        if self.state.sent and self.request.stream and "cancel" in connection.backend.features:
            with suppress(TimeoutError, ServiceError):
                async with asyncio.timeout(connection.profile.cancel_timeout):
                    await self._cancel_on_server()
        if self._task:
            self._task.cancel()

    async def _cancel_on_server(self) -> None:
        while self.state.message_id is None and self._task:
            self.milestone.clear()
            await self.milestone.wait()
        if self._task:
            await self.conversation.cancel(self.state.message_id)
            self.milestone.set()
            # The call is a guess, so only the turn's own end counts as confirmation.
            await asyncio.shield(asyncio.wrap_future(self.finished))
