"""Drives one live turn on the background loop, from its place in the queue to its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...backends import tapes
from ...backends.base import Post, Toolbox
from ...core import limits
from ...core.calls.actions import Ask, Reply
from ...core.calls.reads import Reading
from ...core.chat import usage
from ...core.errors import ServiceError, client_error
from ...core.secrets import current_redactor
from ...core.turn.events import Closed, Delta, Ended, Event, Notice, Started, Steps
from ...core.turn.masking import Masking
from ...core.turn.record import TurnRecord
from ...core.turn.request import Attachment
from ...runtime import host, loop
from ...runtime.interrupts import Finish
from ..shared_chat import SharedChat
from .cancelling import cancel_on_server
from .decisions import Decisions
from .options import Policy
from .resending import T, resending, wait_to_retry
from .source import Source
from .watchers import Watchers

if TYPE_CHECKING:
    from ..journaling.recording import Recording

# Looks at a turn that its server has completed, and returns the end that counts.
Review = Callable[["Run", Ended], Awaitable[Ended]]
REPLY_SECONDS = 2  # the end of a stream can overtake the reply to the decision that caused it


class Run:
    """Drives one turn on the background loop: it takes events from a source into the record.

    `start`, `stop` and `defer` work from any thread, and the first two in either order. The other
    methods are for the loop.
    """

    def __init__(
        self,
        record: TurnRecord,
        chat: SharedChat,
        source: Source,
        policy: Policy,
        recording: "Recording | None" = None,
        review: Review | None = None,
        shared_tapes: tapes.Tapes | None = None,
    ) -> None:
        self.record = record
        self.state = record.state
        self.request = record.request
        self.chat = chat
        self.recording = recording
        self.tapes = tapes.Tapes(chat.passwords) if shared_tapes is None else shared_tapes
        self.decisions = Decisions(self, chat, policy, recording, self.tapes)
        self.is_a_row = False  # of a batch
        self.handle: Any = None  # the public object for this turn, which `on_action` is shown
        self.readmit: Callable[[], Awaitable[None]] | None = None  # once it has given up its slot
        self.watchers = Watchers()
        self.finished = Finish()
        self._milestone: asyncio.Event | None = None  # few turns are ever asked for it
        # Under a journal the recording runs first, and calls the source only to send the turn.
        self._source = partial(recording.run, source) if recording else source
        self._review = review
        self._masking = Masking(chat.passwords, record.state)
        self._follower: Run | None = None
        self._skips_the_queue = False
        self._stops: list[ServiceError | None] = []  # the first one counts
        self._begun = False
        self._left = False
        self._task: asyncio.Task[object] | None = None
        self._cancelling: object = None

    @property
    def milestone(self) -> asyncio.Event:
        self._milestone = self._milestone or asyncio.Event()
        return self._milestone

    @property
    def stopping(self) -> bool:
        return bool(self._stops)

    @property
    def toolbox(self) -> Toolbox | None:
        return self.decisions.policy.toolbox

    @property
    def files(self) -> tuple[Attachment, ...]:
        return self.request.files

    @property
    def reading(self) -> Reading | None:
        return self.recording.reads if self.recording else None

    @property
    def is_new(self) -> bool:
        """Whether starting it sends a turn. If not, it is read from a journal or looked up."""
        return not self.recording or self.recording.plan.is_new

    @property
    def resumes(self) -> bool:
        """Whether it resumes a deferred turn."""
        return bool(self.recording and self.recording.plan.action == "resume")

    @property
    def needs_person(self) -> bool:
        return any(asking.needs_person for asking in list(self.state.unsettled.values()))

    @property
    def can_defer(self) -> bool:
        """Whether it can be deferred, which takes a journal and a backend that can resume."""
        return self.state.opened.journaled and "deferral" in self.state.opened.features

    @property
    def can_be_left(self) -> bool:
        """Whether it waits at a card that another process could show again from the journal."""
        server_stays = not self.chat.connection.sandbox
        return server_stays and self.state.opened.journaled and self.needs_person

    def start(self, skips_the_queue: bool = False) -> None:
        """Join the chat's queue and begin on the loop. It returns at once."""
        self._skips_the_queue = skips_the_queue
        self.chat.unfinished.append(self)
        loop.call(self._begin)

    def stop(self, error: ServiceError | None = None) -> None:
        """Cancel the turn. From this moment nothing more can be approved."""
        if not self.state.ended and not self._left:
            self._stops.append(error)
            loop.call(self._halt)

    def defer(self) -> None:
        """End a turn that waits at a card as deferred. The journal stores its open asks."""
        if self.can_defer:
            loop.call(self.decisions.defer)

    async def reacquire_batch_slot(self) -> None:
        """Wait for a slot in the batch, if this turn gave up its own while at a card."""
        if self.readmit:
            await self.readmit()

    def leave(self) -> None:
        """Let the turn go on at its server, though this process is ending."""
        self._left = True

    def runs(self) -> list["Run"]:
        """Return this turn and those ahead of it in its chat, whose cards can hold it up."""
        queue = list(self.chat.unfinished)
        return queue[: queue.index(self) + 1] if self in queue else []

    def emit(self, event: Event) -> None:
        """Mask an event's passwords and add it to the turn. After the end, it is ignored."""
        if self.state.ended:
            return
        if not self.chat.passwords.matter and isinstance(event, Delta):  # by far the most common
            self._take(event)
            return
        for each in self._masking(event):
            self._take(each)

    def resending(self, call: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return resending(self, call)

    async def wait_to_retry(self, errors: list[ServiceError]) -> bool:
        return await wait_to_retry(self, errors)

    def ask(self, ask: Ask, post: Post | None = None) -> Awaitable[Reply]:
        return self.decisions.open(ask, post)

    async def before_sending(self) -> None:
        if self.recording:
            await self.recording.commit_sending()

    async def follow_with(self, other: "Run") -> None:
        """Run a repair turn while this one holds its place in the queue. Its asks are rejected."""
        self._follower = other
        other.decisions.leave_unattended()
        if self.stopping:
            other.stop()
        else:
            other.start(skips_the_queue=True)
        await other.finished.wait_on_the_loop()

    def _take(self, event: Event) -> None:
        """Pass a masked event to the record, the journal and the watchers."""
        state = self.state
        open_asks = len(state.unsettled)
        self.record.add(event)
        if isinstance(event, Delta):
            if len(state.unsettled) == open_asks:
                self.watchers.notify_of_text()
            else:  # text can close a sign-in
                self.watchers.notify(False)
            return
        if self.recording:
            self.recording.note(event, state)
        if isinstance(event, Started):
            self.chat.identify(event.chat_id)
        if state.sent and state.chat_id:
            self.chat.connection.first_prompts.setdefault(state.chat_id, self.request.prompt[:200])
        if self._milestone and not isinstance(event, Steps | Notice):
            self._milestone.set()
        self.watchers.notify(False)
        if isinstance(event, Steps) and state.steps.overflowed:
            raise limits.too_large("The step tree", limits.STEPS, "steps")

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
        # It keeps its place in the queue until the journal has its end, which the next turn reads.
        async with AsyncExitStack() as place:
            await self._run_to_its_end(place)

    async def _run_to_its_end(self, place: AsyncExitStack) -> None:
        """Wait in the queue, get the answer, and end the turn whatever has happened."""
        began = time.monotonic()
        self._task = asyncio.current_task()
        current_redactor.set(self.chat.connection.redactor)
        tapes.current.set(self.tapes)
        try:
            if self.stopping:
                raise asyncio.CancelledError
            if not self._skips_the_queue:
                await place.enter_async_context(self.chat.after_earlier_turns(self))
            ended = await self._answer()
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
        await self.decisions.settle(REPLY_SECONDS)
        if self._stops and self._stops[0]:
            ended = replace(ended, status="failed", error=self._stops[0])
        was_held_back = ended.error.code == "not_sent" if ended.error else self.stopping
        # A batch's row that was stopped before it could resume stays deferred.
        if was_held_back and self.recording and self.is_a_row:
            ended = self.recording.leave_deferred(self) or ended
        if self.state.recorded_at is None:
            ended = replace(ended, seconds=time.monotonic() - began)
        await self._end(ended)

    async def _answer(self) -> Ended:
        """Run the source, and then the review if the turn has one and has completed."""
        # A kernel that is restarting may still run a queued cell, whose output nobody would see.
        if host.is_ending():
            raise asyncio.CancelledError
        began = time.monotonic()
        ended = await self._source(self.request, self)
        if price := self.chat.connection.profile.price:
            ended = replace(ended, usage=usage.priced(ended.usage, price))
        if not self._review or ended.status != "completed":
            return ended
        self.emit(Closed())
        await self.decisions.settle(REPLY_SECONDS)
        if self.recording:  # the journal stores the server's own end, not the review's
            whole = self.chat.passwords.in_end(ended) if self.chat.passwords else ended
            whole = replace(whole, seconds=time.monotonic() - began)
            self.recording.note(whole, TurnRecord([*self.record.log, whole]).state)
        return await self._review(self, ended)

    async def _end(self, ended: Ended) -> None:
        """Emit the final event, wait until the journal has it, and release the waiters."""
        try:
            if len(ended.steps) > limits.STEPS:
                raise limits.too_large("The step tree", limits.STEPS, "steps")
            self.emit(ended)
        except ServiceError as error:  # the terminal event itself is past a limit
            self.emit(Ended("failed", error=error, seconds=ended.seconds))
        self.decisions.take_back_the_deferred()
        self.chat.connection.note_cards(self.state)
        if self.recording:
            await self.recording.close()
            if shown := self.record.output_metadata.get("niu"):
                shown["turn"] = self.recording.last_seen
        self._leave_queue()
        self.watchers.clear()
        del self._source, self._review, self._masking  # a batch keeps thousands of ended runs
        self.finished.set()

    def _leave_queue(self) -> None:
        with suppress(ValueError):
            self.chat.unfinished.remove(self)

    async def _cancel(self) -> None:
        if self._follower:
            self._follower.stop()
            return
        tapes.current.set(self.tapes)
        if self._task:
            await cancel_on_server(self.chat, self, self._task)
        if self._task:
            self._task.cancel()
