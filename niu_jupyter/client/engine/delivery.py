"""Gets a turn to the server at most once, and its result back."""

from functools import partial

from ...core.errors import ServiceError
from ...core.turn.actions import Ask
from ...core.turn.events import Ended, Event, Notice, Started
from ..transport import http_errors
from . import recovery
from .resending import clear_progress, resending
from .run import Run
from .throttle import Throttle

_NO_APPROVALS = "Sent without streaming, so no approval could be asked."
_NO_CHAT = "The server named no chat, so the next turn starts another. Check read.chat_id."


async def deliver(run: Run, throttle: Throttle | None = None) -> Ended:
    conversation, request = run.conversation, run.request
    if conversation.queue.locked():
        run.emit(Notice("progress", "Queued behind an earlier turn in this chat."))
    async with conversation.queue:
        clear_progress(run)
        stored = None
        try:
            if conversation.id is None:
                conversation.identify(await resending(run, run.dialect.new_chat, throttle))
                conversation.connection.approvals.known_chats.add(conversation.id)
            elif _looks_first(run):
                stored = await recovery.find_by_key(run)
        except ServiceError as error:
            raise _judged(run, error.before_any_effect()) from None
        run.state.chat_id = conversation.id
        if stored:
            return await recovery.resume(run, *stored)
        if not request.stream and run.dialect.tracks_turns:
            run.emit(Notice("stream", _NO_APPROVALS))
        try:
            ended = await resending(run, partial(_send, run), throttle)
        except ServiceError as error:
            if not run.dialect.tracks_turns or error.code not in http_errors.BROKEN_OFF:
                raise
            return await recovery.follow(run, error.message)
        _greet(run)
        _check_replay(run, ended)
        if run.replays and run.replays.state.message_id is not None:
            run.emit(Notice("stored", "A replay: this is the stored result of the same turn."))
        if conversation.id is None and ended.status == "completed":
            run.emit(Notice("chat", _NO_CHAT))
        return ended


def _looks_first(run: Run) -> bool:
    if not run.replays:
        return bool(run.request.chosen_key)
    # Without the first turn's id, nothing would show that a server ignored the key.
    return run.replays.state.message_id is None or run.replays.sought_key != run.request.key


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
        raise _judged(run, error) from None


def _judged(run: Run, error: ServiceError) -> ServiceError:
    if run.replays and (error.retryable or not error.may_have_landed):
        # This request did nothing, but the turn that it repeats may have.
        error.retryable, error.next_step = False, "replay"
    return error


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
