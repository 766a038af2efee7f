"""Finds out how a turn ended whose kernel was lost. Nothing is sent again."""

from dataclasses import replace

from ...core.errors import ServiceError
from ...core.turn import events
from ...core.turn.events import Ended, Event
from ...core.turn.replies import NOT_SAVED
from ...core.turn.request import Request
from ...journal import playback
from ..shared_chat import SharedChat
from ..turn import recovery
from ..turn.source import TurnIO

_LOST = recovery.Cause("kernel_lost", "This turn had not ended when its kernel was lost.")


async def look_up(log: list[Event], chat: SharedChat, io: TurnIO, attended: bool) -> Ended | None:
    """Give the turn what the journal knows of it. Return its end, or None if it still runs."""
    for event in log:
        if isinstance(event, events.Placed | events.Sent | events.Started | events.Found):
            io.emit(event)
    try:
        ended = await _read_history(chat, io)
    except ServiceError:
        _restore_asks(log, chat, io, False, attended)
        raise
    _restore_asks(log, chat, io, ended is None, attended)
    return ended


async def follow(
    chat: SharedChat, ended: Ended | None, request: Request, io: TurnIO, waits: bool
) -> Ended:
    """Return the end that was looked up, or watch the chat's history until there is one."""
    if ended:
        io.emit(events.Notice("recovered", "recovered", _LOST._asdict()))
    ended = ended or await recovery.follow(chat, _LOST, request, io, waits)
    backend = chat.connection.backend
    return replace(ended, metadata=backend.users_metadata(ended.metadata, request, request.key))


async def _read_history(chat: SharedChat, io: TurnIO) -> Ended | None:
    """Return the turn's end from the history, or None if it still runs. Raise if it is unknown."""
    if chat.connection.sandbox:
        raise _interrupted("The built-in sandbox ended with that kernel.")
    if "lookup" not in chat.connection.backend.features:
        raise _interrupted("Its protocol cannot tell how it ended.")
    try:
        ended = await recovery.look(chat, io)
    except ServiceError as error:
        raise _interrupted(f"Its chat's history cannot be read. {error.message}") from None
    if ended is None and io.state.message_id is None:
        raise _interrupted("Its chat's history does not hold it.")
    return ended


def _restore_asks(
    log: list[Event], chat: SharedChat, io: TurnIO, still_runs: bool, attended: bool
) -> None:
    """Emit the recorded asks and decisions, and reopen any ask that was still waiting.

    A reopened ask comes from a file, so only a person may approve it.
    """
    left = playback.fold(log).unsettled if still_runs else {}
    backend = chat.connection.backend
    for event in playback.harmless(log):
        if isinstance(event, events.Asked) and event.ask.key in left:
            ask = replace(event.ask, person_only=True)
            io.ask(ask, backend.post_for(chat.id or "", io.state.message_id, ask))
        elif isinstance(event, events.Asked | events.Decided | events.Delivered):
            io.emit(event)
    for key, asking in left.items():
        if asking.stage == "sending":
            io.emit(events.Delivered(key, playback.IN_DOUBT))
        # It may well have arrived. Only a person sends it again, and only as it was.
        if asking.reply and (not attended or NOT_SAVED in str(asking.reply.content)):
            io.emit(events.Closed())


def _interrupted(why: str) -> ServiceError:
    return ServiceError("interrupted", f"{_LOST.detail} {why}", "Nothing was sent again.")
