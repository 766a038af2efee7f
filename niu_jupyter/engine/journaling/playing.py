"""Reads from the journal for a planned turn, with no run and no request."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...core.chat import usage
from ...core.errors import ConfigError, NiuError
from ...core.turn.record import TurnRecord
from ...core.turn.request import REPAIR_MARK
from ...journal import playback
from ...journal.planning import matching, placing
from .recording import Recording


def play(recording: Recording, record: TurnRecord) -> TurnRecord | None:
    """Complete the record from the file. Return None if the turn needs a run."""
    if recording.plan.action != "play":
        return None
    journal = recording.site.journal
    try:
        with journal.lock:
            log = journal.entries.events(recording.entry)
        progress, ended = playback.as_played(log, recording.entry.at)
        if price := recording.site.chat.connection.profile.price:
            ended = replace(ended, usage=usage.priced(ended.usage, price))
        for event in (*progress, ended):
            record.add(event)
    except NiuError:  # a run then fails with it, as a turn should
        return None
    if record.state.steps.overflowed:
        return None
    recording.leave_chat_as_recorded()
    return record


def is_gone_on_with(recording: Recording) -> bool:
    """Return whether the entry did not complete, and a later "Go on" prompt finished its job."""
    if recording.plan.is_new or recording.entry.status == "completed":
        return False
    with (journal := recording.site.journal).lock:
        return matching.is_gone_on_with(journal.entries, recording.entry)


def preview(recording: Recording) -> tuple[str | None, str]:
    """Return, for a dry run, the chat that the turn would go to and the quote before its prompt."""
    journal = recording.site.journal
    connection = recording.site.chat.connection
    backend = connection.backend
    placement = recording.plan.placement
    chat_id = placement.chat
    with journal.lock:
        if above := journal.entries.by_id.get(recording.entry.above):
            chat_id = chat_id or ("(new)" if backend.holds_history else None)
            recorded = recording.chat_up_to(above, exactly=True)
            recorded.restore(chat_id or "", backend, connection.sandbox)
        is_quoted = placement.carries_chain and not backend.holds_history
        return chat_id, placing.quote(journal.entries, recording.entry)[0] if is_quoted else ""


def usage_before_deferring(recording: Recording) -> dict[str, Any]:
    """Return what a resumed turn had used when it was deferred. Its own usage includes that."""
    journal = recording.site.journal
    with journal.lock, suppress(ConfigError):
        deferred = journal.entries.by_id.get(recording.entry.replaces)
        if deferred and (ended := journal.entries.end_of(deferred)):
            return ended.usage
    return {}


def earlier_usage(recording: Recording) -> list[dict[str, Any]]:
    """Return what the failed tries before this one used, with their repairs."""
    journal = recording.site.journal
    usages = []
    with journal.lock, suppress(ConfigError):
        entries = journal.entries
        entry = recording.entry
        seen = {entry.id}
        while entry.is_retry and entry.replaces in entries.by_id and entry.replaces not in seen:
            entry = entries.by_id[entry.replaces]
            seen.add(entry.id)
            repairs = [e for e in entries.followers.get(entry.id, ()) if REPAIR_MARK in e.key]
            usages += [playback.fold(entries.events(e)).usage for e in (entry, *repairs)]
    return usages
