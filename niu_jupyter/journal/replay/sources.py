"""The sources that a journal feeds a turn from: a recorded one, and one that was cut off."""

from dataclasses import replace

from ...core.errors import ServiceError
from ...core.turn import effects, events
from ...core.turn.events import Ended, Event
from ...core.turn.replies import NOT_SAVED
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...engine.shared_chat import SharedChat
from ...engine.turn import recovery
from ...engine.turn.source import TurnIO

_LOST = "This turn had not ended when its kernel was lost."
_IN_DOUBT = ServiceError("connection_lost", "The kernel was lost while this was being sent.")


def fold(log: list[Event]) -> TurnState:
    state = TurnState()
    for event in _harmless(log):
        state.apply(event)
    return state


def as_played(log: list[Event], at: str) -> list[Event]:
    """Return the events of an entry that has ended, as a turn takes them. The last is its end."""
    played: list[Event] = [events.Recorded(at)]
    for event in _harmless(log):
        if isinstance(event, Ended):
            return [*played, *([events.Delta(event.text)] if event.text else []), event]
        played.append(event)
    raise AssertionError("a recorded turn has an end")


def restore_place(log: list[Event], io: TurnIO) -> None:
    for event in log:
        if isinstance(event, events.Placed | events.Sent | events.Started | events.Found):
            io.emit(event)


async def look_up(chat: SharedChat, io: TurnIO) -> Ended | None:
    """The end of a turn that was cut off, or None if it still runs. Nothing is sent again."""
    if chat.connection.sandbox:
        raise interrupted("The built-in sandbox ended with that kernel.")
    if "lookup" not in chat.connection.backend.features:
        raise interrupted("Its protocol cannot tell how it ended.")
    try:
        ended = await recovery.look(chat, io)
    except ServiceError as error:
        raise interrupted(f"Its chat's history cannot be read. {error.message}") from None
    if ended is None and io.state.message_id is None:
        raise interrupted("Its chat's history does not hold it.")
    return ended


def restore_asks(
    log: list[Event], chat: SharedChat, io: TurnIO, still_runs: bool, attended: bool
) -> None:
    """A card that waited is shown again. What a file says is for a person alone to approve."""
    left = fold(log).unsettled if still_runs else {}
    backend = chat.connection.backend
    for event in _harmless(log):
        if isinstance(event, events.Asked) and event.ask.key in left:
            ask = replace(event.ask, person_only=True)
            io.ask(ask, backend.post_for(chat.id or "", io.state.message_id, ask))
        elif isinstance(event, events.Asked | events.Decided | events.Delivered):
            io.emit(event)
    for key, asking in left.items():
        if asking.stage == "sending":
            io.emit(events.Delivered(key, _IN_DOUBT))
        # It may well have arrived. Only a person sends it again, and only as it was.
        if asking.reply and (not attended or NOT_SAVED in str(asking.reply.content)):
            io.emit(events.Closed())


def take_up(log: list[Event], io: TurnIO) -> events.Held:
    """Show what a deferred turn had settled, and return what its backend needs to go on."""
    state = fold(log)
    if not (state.held and state.held.pause):
        said = "The journal no longer holds what was deferred."
        raise ServiceError("journal_damaged", said, "Ask again.").before_any_effect()
    put_off = {each.ask.key for each in effects.put_off(state)}
    for event in _harmless(log):
        is_about_an_ask = isinstance(event, events.Asked | events.Decided | events.Delivered)
        key = event.ask.key if isinstance(event, events.Asked) else getattr(event, "key", "")
        if isinstance(event, events.Image) or (is_about_an_ask and key not in put_off):
            io.emit(event)
    return state.held


async def follow(
    chat: SharedChat, ended: Ended | None, request: Request, io: TurnIO, waits: bool
) -> Ended:
    if ended:
        io.emit(events.Notice("recovered", "recovered", {"cause": _LOST}))
    ended = ended or await recovery.follow(chat, _LOST, request, io, waits)
    backend = chat.connection.backend
    return replace(ended, metadata=backend.users_metadata(ended.metadata, request, request.key))


def interrupted(why: str) -> ServiceError:
    return ServiceError("interrupted", f"{_LOST} {why}", "Nothing was sent again.")


def _harmless(log: list[Event]) -> list[Event]:
    """A journal may come from anyone, so it cannot say how a turn began, or load a picture."""
    kept: list[Event] = []
    sending: set[str] = set()
    for event in log:
        match event:
            case events.Opened() | events.Recorded() | events.Referred():
                continue
            case events.Image(url) if not url.startswith("data:image/"):
                event = replace(event, trusted=False)
            case events.Decided(key):
                if key in sending:  # the earlier try was cut off, and may have arrived
                    kept.append(events.Delivered(key, _IN_DOUBT))
                sending.add(key)
            case events.Delivered(key):
                sending.discard(key)
        kept.append(event)
    return kept
