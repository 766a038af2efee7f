"""The two sources that send a turn to its server: for the first time, and as a replay."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from ..backends.base import Post
from ..backends.http.http_errors import BROKEN_OFF
from ..core.errors import ServiceError
from ..core.turn.actions import Ask, Reply
from ..core.turn.events import Ended, Event, Notice, Original, Placed, Sent, Started
from ..core.turn.request import Request
from . import recovery
from .connection import Conversation
from .resending import resending
from .source import TurnIO
from .throttle import Throttle


async def live(
    conversation: Conversation, request: Request, io: TurnIO, throttle: Throttle | None = None
) -> Ended:
    """Send the request at most once. A key that its chat has seen gives the stored turn."""
    return await _deliver(conversation, request, io, bool(request.chosen_key), throttle)


async def replay(conversation: Conversation, request: Request, io: TurnIO) -> Ended:
    """Send a request again under its key, which should only read the stored result."""
    original = io.state.opened.original or Original()
    # Without the first turn's id, nothing would show that a server ignored the key.
    look_first = original.message_id is None or original.found_key not in (None, request.key)
    try:
        return await _deliver(conversation, request, io, look_first)
    except ServiceError as error:
        if error.retryable or not error.may_have_landed:
            # This request did nothing, but the turn that it repeats may have.
            error.retryable, error.next_step = False, "replay"
        raise


async def _deliver(
    conversation: Conversation,
    request: Request,
    io: TurnIO,
    look_first: bool,
    throttle: Throttle | None = None,
) -> Ended:
    backend = conversation.connection.backend
    try:
        if stored := await _prepare_chat(conversation, request, io, look_first, throttle):
            ended = await recovery.take_over(conversation, stored, request, io)
        else:
            ended = await _send_or_recover(conversation, request, io, throttle)
    finally:
        _place(conversation, io)
    metadata = backend.users_metadata(ended.metadata, request, io.state.sought_key)
    return replace(ended, metadata=metadata)


async def _prepare_chat(
    conversation: Conversation,
    request: Request,
    io: TurnIO,
    look_first: bool,
    throttle: Throttle | None,
) -> recovery.StoredPair | None:
    """Make the chat, or else look in it for an earlier turn with this key."""
    connection, stored = conversation.connection, None
    try:
        if conversation.id is None:
            conversation.identify(await resending(io, connection.backend.new_chat, throttle))
            connection.approvals.known_chats.add(conversation.id)
        elif look_first:
            stored = await recovery.find_by_key(conversation, request.key, io)
    except ServiceError as error:
        raise error.before_any_effect() from None
    _place(conversation, io)
    return stored


async def _send_or_recover(
    conversation: Conversation, request: Request, io: TurnIO, throttle: Throttle | None
) -> Ended:
    features = conversation.connection.backend.features
    if not request.stream and "approvals" in features:
        io.emit(Notice("stream", "no_approvals"))
    try:
        ended = await resending(io, partial(_send, conversation, request, io), throttle)
    except ServiceError as error:
        if "lookup" not in features or error.code not in BROKEN_OFF:
            raise
        return await recovery.follow(conversation, error.message, request, io)
    _greet(conversation, io)
    if (ignored := _ignored_key(io, ended)) and not io.stopping:
        raise ignored
    if (original := io.state.opened.original) and original.message_id is not None:
        io.emit(Notice("stored", "replayed"))
    if conversation.id is None and ended.status == "completed":
        io.emit(Notice("chat", "no_chat"))
    return ended


async def _send(conversation: Conversation, request: Request, io: TurnIO) -> Ended:
    def first_heard(event: Event | None) -> None:
        _greet(conversation, io)
        if isinstance(event, Started) and (error := _ignored_key(io, event)):
            io.stop(error)

    try:
        io.emit(Sent())
        sink = _FirstHeard(io, first_heard)
        return await conversation.connection.backend.send(conversation.id, request, sink)
    except ServiceError as error:
        io.emit(Sent(error.may_have_landed))
        raise


class _FirstHeard:
    """Passes all on to the turn, and reports the first thing that the server says."""

    def __init__(self, io: TurnIO, report: Callable[[Event | None], None]) -> None:
        self._io, self._report, self._heard = io, report, False
        self.toolbox = io.toolbox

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


def _place(conversation: Conversation, io: TurnIO) -> None:
    placed = Placed(conversation.id, conversation.connection.http.sandbox)
    if placed != Placed(io.state.chat_id, io.state.sandbox):
        io.emit(placed)


def _greet(conversation: Conversation, io: TurnIO) -> None:
    """Say what kind of server this is, which is known once it has answered."""
    connection = conversation.connection
    _place(conversation, io)
    is_known = connection.profile.confirmed or connection.http.sandbox
    if connection.backend.is_guessed and not (connection.warned or is_known):
        connection.warned = True
        backend = connection.backend
        code = "unconfirmed" if "approvals" in backend.features else "unconfirmed_never_asks"
        io.emit(Notice("unconfirmed", code, {"protocol": backend.title}))


def _ignored_key(io: TurnIO, event: Started | Ended) -> ServiceError | None:
    original = io.state.opened.original
    first_id = original.message_id if original else None
    if None in (first_id, event.message_id) or str(first_id) == str(event.message_id):
        return None
    return ServiceError(
        "key_ignored",
        "The server started a new turn in place of a replay.",
        "Check headers.idempotency in the profile.",
    )
