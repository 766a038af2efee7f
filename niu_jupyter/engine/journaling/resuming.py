"""Reads from the journal what a deferred turn needs in order to resume."""

from contextlib import suppress

from ...core.errors import ConfigError, ServiceError
from ...core.turn import effects, events
from ...core.turn.events import Ended, Event
from ...journal import playback
from ...journal.opened import OpenJournal
from ...journal.store.entries import Entry
from ..turn.source import TurnIO


def show_what_was_settled(log: list[Event], io: TurnIO) -> events.HistorySnapshot:
    """Emit a deferred turn's pictures and settled asks, and return its history snapshot.

    The deferred asks are left out, because the backend raises them again from the snapshot.
    """
    state = playback.fold(log)
    if not (state.held and state.held.pause):
        said = "The journal no longer holds what was deferred."
        raise ServiceError("journal_damaged", said, "Ask again.").before_any_effect()
    deferred = {each.ask.key for each in effects.deferred_asks(state)}
    for event in playback.harmless(log):
        is_about_an_ask = isinstance(event, events.Asked | events.Decided | events.Delivered)
        key = event.ask.key if isinstance(event, events.Asked) else getattr(event, "key", "")
        is_shown = isinstance(event, events.Image | events.CodeRan)
        if is_shown or (is_about_an_ask and key not in deferred):
            io.emit(event)
    return state.held


def leave_deferred(journal: OpenJournal, entry: Entry, io: TurnIO) -> Ended | None:
    """Return the deferred entry's end for a resume that was stopped before any decision.

    Its events are emitted too, so the turn looks as it did. Return None for any other turn.
    """
    with journal.lock, suppress(ConfigError):
        deferred = journal.entries.by_id.get(entry.replaces)
        if entry.resumes and not entry.sent and deferred and deferred.status == "deferred":
            progress, ended = playback.as_played(journal.entries.events(deferred), deferred.at)
            has_its_cards = bool(io.state.askings)
            for event in progress:
                if isinstance(event, events.Steps) or not has_its_cards:
                    io.emit(event)
            return ended
    return None
