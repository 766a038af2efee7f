"""Runs one turn of an agent in the kernel.

The agent is the user's code and may block, so it runs on the users' loop. All that it shows or asks
crosses over to the engine's loop, which can therefore end the turn at any moment.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar
from uuid import uuid4

from ...core.errors import Deferral, ServiceError
from ...core.jsons import JsonObject
from ...core.secrets import scrubbed
from ...core.turn.events import Ended, HistorySnapshot, Started
from ...core.turn.request import Request
from ...runtime import users_loop
from ..base import Sink
from . import failures
from .chats import KernelChat, PastTurn
from .progress import Progress

T = TypeVar("T")


class KernelTurn(ABC):
    """One turn. A subclass drives its library, and says what that library's messages are."""

    def __init__(self, chat: KernelChat, request: Request, sink: Sink) -> None:
        self.chat = chat
        self.request = request
        self.sink = sink
        self.progress = Progress(request, sink, chat.analysis)
        self.may_have_acted = bool(request.resumes)  # so the turn cannot simply be sent again
        self._id = str(uuid4())
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[None] = self._loop.create_future()
        self._waits: set[asyncio.Task[Any]] = set()
        self._is_announced = False
        self._is_deferred = False

    @abstractmethod
    async def drive(self) -> None:
        """Run the agent to its answer, on the users' loop."""

    @abstractmethod
    def snapshot(self, ended: Ended | None) -> HistorySnapshot:
        """Return the turn's messages: so far, or as the chat keeps them after this end."""

    def completed(self, ended: Ended) -> Ended:
        """Return the end with whatever only the subclass knows."""
        return ended

    def show(self, change: Callable[..., None], *arguments: Any) -> None:
        """Have the engine's loop call a method of `progress`, without waiting for it."""
        self._loop.call_soon_threadsafe(self._apply, change, arguments)

    async def ask_the_engine(self, work: Callable[[], Awaitable[T]]) -> T:
        """Await work on the engine's loop. If it raises, the turn ends, and this is cancelled."""

        async def on_the_loop() -> T:
            if self._outcome.done():
                raise asyncio.CancelledError
            self._waits.add(task := asyncio.ensure_future(work()))
            try:
                return await task
            except asyncio.CancelledError:
                self._outcome.cancel()
                raise
            except Exception as error:
                self._fail(error)
                raise asyncio.CancelledError from None
            finally:
                self._waits.discard(task)

        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(on_the_loop(), self._loop)
        )

    def store_so_far(self) -> None:
        """Give the journal the messages before a card, so that a lost kernel loses none."""
        self.show(self.sink.emit, scrubbed_snapshot(self.snapshot(None)))

    async def to_the_end(self) -> Ended:
        """Run the turn. Raise ServiceError if it failed before the agent could do anything."""
        work = users_loop.start(self._drive_and_report())
        try:
            await self._outcome
            ended = Ended("completed")
        except asyncio.CancelledError:
            ended = await self._after_a_stop()
        except Deferral:
            ended = Ended("deferred")
        except ServiceError as error:
            if not (self.may_have_acted or error.may_have_landed):
                raise
            known: JsonObject = {"may_have_landed": True, "next_step": None}
            if error.next_step == "new_chat":
                del known["next_step"]
            ended = Ended("failed", error=ServiceError(**error.parts() | known))
        finally:
            work.cancel()
            for task in self._waits:
                task.cancel()
        return self._close(ended)

    async def _after_a_stop(self) -> Ended:
        """End what the turn waits for. A row that waits for its slot is deferred instead."""
        waits = list(self._waits)
        for task in waits:
            task.cancel()
        outcomes = await asyncio.gather(*waits, return_exceptions=True)
        if self._is_deferred or any(isinstance(each, Deferral) for each in outcomes):
            return Ended("deferred")
        return Ended("cancelled", could_not_decline=self.progress.rounds.could_not_decline)

    async def _drive_and_report(self) -> None:
        try:
            await self.drive()
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(self._outcome.cancel)
            raise
        except BaseException as raised:  # even a library's panic must not leave the turn waiting
            self._loop.call_soon_threadsafe(self._fail, failures.error_for(raised))
        else:
            self._loop.call_soon_threadsafe(self._succeed)

    def _apply(self, change: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        if self._outcome.done():
            return
        try:
            self._announce()
            change(*arguments)
        except Exception as error:  # such as an answer past its limit
            self._fail(error)

    def _announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            self.sink.emit(Started(message_id=self._id))

    def _succeed(self) -> None:
        if not self._outcome.done():
            self._outcome.set_result(None)

    def _fail(self, error: Exception) -> None:
        self._is_deferred |= isinstance(error, Deferral)
        if not self._outcome.done():
            self._outcome.set_exception(error)

    def _close(self, ended: Ended) -> Ended:
        """Leave the chat ready for its next prompt, however the turn has ended."""
        progress = self.progress
        self._announce()
        reasons = progress.close(ended.status)
        ended = replace(
            self.completed(ended),
            text=progress.text,
            message_id=self._id,
            usage=progress.usage,
            sources=progress.sources,
        )
        snapshot = scrubbed_snapshot(self.snapshot(ended))
        if ended.status == "deferred":
            snapshot = replace(snapshot, pause={**(snapshot.pause or {}), **progress.as_paused()})
        turn = PastTurn(
            self.request.prompt,
            progress.text,
            snapshot,
            reasons,
            ended.has_unseen_effects,
            progress.rounds.had_a_yes,
        )
        self.chat.add(self.request, turn, ended, progress.call_steps())
        self.sink.emit(snapshot)
        return ended

    def is_left_out(self, ended: Ended | None) -> bool:
        """Say whether the chat goes on as if this turn had not been.

        That holds for a failure with nothing to go on from. A provider that has refused a prompt
        would otherwise refuse every later one too.
        """
        if not (ended and ended.error) or self.progress.calls:
            return False
        return ended.error.cause == "refusal" or not self.progress.text


def scrubbed_snapshot(snapshot: HistorySnapshot) -> HistorySnapshot:
    """Return the snapshot with no key in it."""
    return replace(snapshot, messages=scrubbed(snapshot.messages), state=scrubbed(snapshot.state))
