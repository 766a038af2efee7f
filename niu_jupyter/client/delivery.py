"""Gets a turn to the server at most once, and its result back."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from ..core.actions import Ask
from ..core.errors import ServiceError
from ..core.events import Ended, Event, Notice, Started
from . import recovery
from .run import Run
from .throttle import Throttle

T = TypeVar("T")

REFUSED_DELAYS = (0.25, 0.5, 1.0)
RATE_LIMITED_RESENDS = 8
LONGEST_RETRY_AFTER = 60

_NO_APPROVALS = "Sent without streaming, so no approval could be asked."
_NO_CHAT = "The server named no chat, so the next turn starts another. Check read.chat_id."


async def deliver(run: Run, throttle: Throttle | None = None) -> Ended:
    conversation, request = run.conversation, run.request
    if conversation.queue.locked():
        run.emit(Notice("progress", "Queued behind an earlier turn in this chat."))
    async with conversation.queue:
        _clear_progress(run)
        stored = None
        try:
            if conversation.id is None:
                conversation.identify(await _resending(run, run.dialect.new_chat, throttle))
            elif request.chosen_key and not run.replays:
                stored = await recovery.find_by_key(run)
        except ServiceError as error:
            raise error.before_any_effect() from None
        run.state.chat_id = conversation.id
        if stored:
            return await recovery.resume(run, *stored)
        if not request.stream and run.dialect.tracks_turns:
            run.emit(Notice("stream", _NO_APPROVALS))
        try:
            ended = await _resending(run, partial(_send, run), throttle)
        except ServiceError as error:
            if not run.dialect.tracks_turns or error.code not in recovery.RECOVERABLE:
                raise
            return await recovery.follow(run, error.message)
        _greet(run)
        _check_replay(run, ended)
        if run.replays and run.replays.sent:
            run.emit(Notice("stored", "A replay: this is the stored result of the same turn."))
        if conversation.id is None and ended.status == "completed":
            run.emit(Notice("chat", _NO_CHAT))
        return ended


async def _send(run: Run) -> Ended:
    greeted = False

    def emit(event: Event | Ask) -> None:
        nonlocal greeted
        run.emit(event)
        if not greeted:
            greeted = True
            _greet(run)
            if isinstance(event, Started):
                _check_replay(run, event)

    run.sent = True
    try:
        return await run.dialect.send(run.conversation.id, run.request, emit)
    except ServiceError as error:
        run.sent = error.may_have_landed
        if run.replays and not error.may_have_landed:
            # This request did nothing, but the turn that it repeats may have.
            error.retryable, error.next_step = False, "replay"
        raise


def _greet(run: Run) -> None:
    """Say what kind of server this is, which is known once it has answered."""
    connection = run.conversation.connection
    run.state.sandbox = connection.http.sandbox
    if not (connection.warned or connection.profile.confirmed or connection.http.sandbox):
        connection.warned = True
        run.emit(Notice("unconfirmed", run.dialect.unconfirmed_warning))


def _check_replay(run: Run, event: Started | Ended) -> None:
    original = run.replays.state.message_id if run.replays else None
    if None in (original, event.message_id) or str(original) == str(event.message_id):
        return
    error = ServiceError(
        "key_ignored",
        "The server started a new turn in place of a replay.",
        "Check headers.idempotency in the profile.",
    )
    if isinstance(event, Ended) and not run.stopping:
        raise error
    run.stop(error)


async def _resending(run: Run, call: Callable[[], Awaitable[T]], throttle: Throttle | None) -> T:
    """Repeat a call only while the server has certainly not acted on it."""
    refusals, throttled = iter(REFUSED_DELAYS), 0
    while True:
        try:
            return await call()
        except ServiceError as error:
            delay = next(refusals, None) if error.code == "connection_refused" else None
            if error.code == "rate_limited":
                throttled += 1
                patient = (error.retry_after or 0) <= LONGEST_RETRY_AFTER
                if patient and throttled <= RATE_LIMITED_RESENDS:
                    delay = error.retry_after
                if throttle:
                    throttle.slow_down(run, 1 if delay is None else delay)
            if delay is None:
                raise
            run.emit(Notice("progress", f"{error.message} Trying again in {delay:.2g} s."))
        await asyncio.sleep(delay)
        if throttle and throttled:
            await throttle.admit(run)
        if run.stopping:
            raise asyncio.CancelledError
        _clear_progress(run)


def _clear_progress(run: Run) -> None:
    if "progress" in run.state.notices:
        run.emit(Notice("progress", ""))
