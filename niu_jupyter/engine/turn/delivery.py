"""The two sources that send a turn to its server: for the first time, and as a replay."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from ...backends.base import BROKEN_OFF, Post
from ...core.calls.actions import Ask, Reply
from ...core.errors import ServiceError, UsageError
from ...core.turn import go_on
from ...core.turn.events import Ended, Event, Notice, Original, Placed, Sent, Started
from ...core.turn.request import Request
from ...runtime.threads import in_own_thread
from ..batches.throttle import Throttle
from ..checks import check_files
from ..shared_chat import SharedChat
from . import recovery
from .resending import resending, wait_to_retry
from .source import TurnIO


async def live(
    chat: SharedChat, request: Request, io: TurnIO, throttle: Throttle | None = None
) -> Ended:
    """Send the request at most once. A key that its chat has seen gives the stored turn."""
    if any(each.read for each in request.files):
        request = await in_own_thread(_with_its_own_files, chat, request)
    return await _deliver(chat, request, io, bool(request.chosen_key), throttle)


def _with_its_own_files(chat: SharedChat, request: Request) -> Request:
    """Read a row's files, now that it is sent. One that cannot go fails only this row."""
    try:
        request = replace(request, files=tuple(each.whole() for each in request.files))
        check_files(chat.connection.backend, request.files)
    except UsageError as error:
        raise ServiceError("bad_file", str(error)).before_any_effect() from None
    return request


async def replay(chat: SharedChat, request: Request, io: TurnIO) -> Ended:
    """Send a request again under its key, which should only read the stored result."""
    original = io.state.opened.original or Original()
    # Without the first turn's id, nothing would show that a server ignored the key.
    look_first = original.message_id is None or original.found_key not in (None, request.key)
    try:
        return await _deliver(chat, request, io, look_first)
    except ServiceError as error:
        if error.retryable or not error.may_have_landed:
            # This request did nothing, but the turn that it repeats may have.
            error.retryable = False
            error.next_step = "replay"
        raise


async def _deliver(
    chat: SharedChat,
    request: Request,
    io: TurnIO,
    look_first: bool,
    throttle: Throttle | None = None,
) -> Ended:
    """Send the request, unless `look_first` finds its key in the chat's history."""
    backend = chat.connection.backend
    is_an_old_chat = chat.id is not None and not backend.holds_history
    try:
        if stored := await _prepare_chat(chat, request, io, look_first, throttle):
            ended = await recovery.take_over(chat, stored, request, io)
        else:
            ended = await _send_or_recover(chat, request, io, throttle)
    except ServiceError as error:
        if error.status == 404 and is_an_old_chat and not io.state.sent:
            error.advice = f"{_for_an_unknown_chat(chat)} {error.advice}"
            error.next_step = "new_chat"  # a retry would go to the same one
        raise
    finally:
        _place(chat, io)
    metadata = backend.users_metadata(ended.metadata, request, io.state.sought_key)
    return replace(ended, metadata=metadata)


def _for_an_unknown_chat(chat: SharedChat) -> str:
    if chat.pinned:
        return "%niu chats lists the ids that are known here, and --new starts another chat."
    return "The server may have forgotten this chat: start another with --new, or a new Chat()."


def _require_history(chat: SharedChat) -> None:
    """Refuse a "Go on" in an empty chat, where the agent would act on a part of the request."""
    backend = chat.connection.backend
    if chat.id is None or (backend.holds_history and not backend.held_keys(chat.id)):
        raise ServiceError(
            "expired",
            "This chat has no earlier request to go on with, so nothing was sent.",
            "Check what that request has done, then ask for the rest in your own words.",
            may_have_landed=False,
            next_step="new_chat",
        )


async def _prepare_chat(
    chat: SharedChat,
    request: Request,
    io: TurnIO,
    look_first: bool,
    throttle: Throttle | None,
) -> recovery.StoredPair | None:
    """Make the chat, or else look in it for an earlier turn with this key."""
    connection = chat.connection
    stored = None
    connection.restore(chat.id)
    if go_on.is_one(request.prompt):
        _require_history(chat)
    try:
        if chat.id is None:
            chat.identify(await resending(io, connection.backend.new_chat, throttle))
            connection.ledger.known_chats.add(chat.id)
        elif look_first:
            stored = await recovery.find_by_key(chat, request.key, io)
    except ServiceError as error:
        raise error.before_any_effect() from None
    _place(chat, io)
    return stored


async def _send_or_recover(
    chat: SharedChat, request: Request, io: TurnIO, throttle: Throttle | None
) -> Ended:
    """Send the request. If the stream is cut, look for the answer in the history."""
    features = chat.connection.backend.features
    if not request.stream and "approvals" in features:
        io.emit(Notice("stream", "no_approvals"))
    try:
        ended = await resending(io, partial(_send, chat, request, io, throttle), throttle)
    except ServiceError as error:
        if "lookup" not in features or error.code not in BROKEN_OFF:
            raise
        return await recovery.follow(chat, recovery.Cause.of(error), request, io)
    _warn_if_unconfirmed(chat, io)
    if (ignored := _ignored_key(io, ended)) and not io.stopping:
        raise ignored
    if (original := io.state.opened.original) and original.message_id is not None:
        io.emit(Notice("stored", "replayed"))
    if chat.id is None and ended.status == "completed":
        io.emit(Notice("chat", "no_chat"))
    return ended


async def _send(chat: SharedChat, request: Request, io: TurnIO, throttle: Throttle | None) -> Ended:
    """Make one try at sending, and record whether the request may have arrived."""

    def first_heard(event: Event | None) -> None:
        _warn_if_unconfirmed(chat, io)
        if isinstance(event, Started) and (error := _ignored_key(io, event)):
            io.stop(error)

    await io.before_sending()
    try:
        io.emit(Sent())
        sink = _FirstHeard(io, first_heard, throttle)
        return await chat.connection.backend.send(chat.id, request, sink)
    except ServiceError as error:
        io.emit(Sent(error.may_have_landed))
        raise


class _FirstHeard:
    """A sink that forwards everything to the turn, and reports the server's first event."""

    def __init__(
        self, io: TurnIO, report: Callable[[Event | None], None], throttle: Throttle | None
    ) -> None:
        self._io = io
        self._report = report
        self._heard = False
        self.toolbox = io.toolbox
        self.resending = io.resending
        self.is_a_row = io.is_a_row
        self.reading = io.reading
        self.files = io.files
        self._throttle = throttle
        self.reacquire_batch_slot = io.reacquire_batch_slot

    async def wait_to_retry(self, errors: list[ServiceError]) -> bool:
        return await wait_to_retry(self._io, errors, self._throttle)

    def emit(self, event: Event) -> None:
        self._io.emit(event)
        if not self._heard:
            self._heard = True
            self._report(event)

    def ask(self, ask: Ask, post: Post | None = None) -> Awaitable[Reply]:
        if not self._heard:
            self._heard = True
            self._report(None)
        return self._io.ask(ask, post)


def _place(chat: SharedChat, io: TurnIO) -> None:
    """Emit the turn's chat id and whether it is the sandbox, if either has changed."""
    placed = Placed(chat.id, chat.connection.backend.is_sandbox)
    if placed != Placed(io.state.chat_id, io.state.sandbox):
        io.emit(placed)


def _warn_if_unconfirmed(chat: SharedChat, io: TurnIO) -> None:
    """Warn once per connection of an unconfirmed server, which is known once it has answered."""
    connection = chat.connection
    _place(chat, io)
    is_known = connection.profile.confirmed or connection.backend.is_sandbox
    if connection.backend.is_guessed and not (connection.warned or is_known):
        connection.warned = True
        backend = connection.backend
        code = "unconfirmed" if "approvals" in backend.features else "unconfirmed_never_asks"
        io.emit(Notice("unconfirmed", code, {"protocol": backend.title}))


def _ignored_key(io: TurnIO, event: Started | Ended) -> ServiceError | None:
    """Return an error if the server answered a replay with a new turn."""
    original = io.state.opened.original
    first_id = original.message_id if original else None
    if None in (first_id, event.message_id) or str(first_id) == str(event.message_id):
        return None
    return ServiceError(
        "key_ignored",
        "The server started a new turn in place of a replay.",
        "Check headers.idempotency in the profile.",
    )
