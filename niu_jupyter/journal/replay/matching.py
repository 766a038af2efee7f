"""Which entry answers a turn.

It has the same request, the same agent and the same entry above it, and so the same chain. An entry
is used once in a pass. Of several, the cell's own comes first, and then the oldest.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable

from ...core.chat.identity import AgentIdentity
from ...core.errors import ServiceError
from ...core.turn import effects
from ..store.entries import Entries, Entry, RequestKey
from .page import Slot, Visit

_GO_ON = re.compile(r"\s*go on\b", re.IGNORECASE)


def entry_above(slot: Slot | None, entries: Entries) -> Entry | None:
    """Return the last entry that the agent has seen. A turn that was never sent is passed over."""
    while slot:
        for each in (slot.repair, slot):
            entry = each and entries.by_id.get(each.entry.id, each.entry)
            if each and entry and (entry.sent or not each.is_over):
                return entry
        slot = slot.above
    return None


def take(
    entries: Entries,
    visit: Visit,
    places: Iterable[tuple[AgentIdentity, RequestKey, str]],
    accepts: Callable[[Entry], bool],
) -> Entry | None:
    """Return the best unused entry for one of these places, which is not offered again."""
    for place in places:
        if not (stored := entries.by_place.get(place)):
            continue
        # Thousands of rows may share a prompt, so each visit keeps its position among them.
        free, known = visit.free.get((entries, place)) or (deque(), 0)
        free.extend(sorted(stored[known:], key=lambda e: (e.cell != visit.cell, e.age)))
        visit.free[entries, place] = free, len(stored)
        passed_over = []
        try:
            while free:
                entry = free.popleft()
                is_being_asked = not (entry.sent or entry.resumes) and entries.is_running(entry)
                if not visit.has_used(entry) and (entries.counts(entry) or is_being_asked):
                    if accepts(entry):
                        return entry
                    passed_over.append(entry)
        finally:
            free.extendleft(reversed(passed_over))
    return None


def earlier_reviewer(entries: Entries, own: Entry) -> Entry | None:
    """Return the entry of whoever was first to go on with the same deferred turn.

    Raise ServiceError if that turn was removed, since asking anew would undo a `forget`.
    """
    deferred = entries.by_id.get(own.replaces)
    seen = set()
    while deferred and deferred.id not in seen:
        seen.add(deferred.id)
        rivals = entries.successors.get(deferred.id, ())
        rival = next((e for e in rivals if e.sent or entries.is_running(e)), None)
        if not (rival or deferred).is_stub:
            return rival
        deferred = rival
    said = "The journal no longer holds this deferred call, so it was not run."
    raise ServiceError("not_recorded", said).before_any_effect()


def with_another_chain(
    entries: Entries,
    visit: Visit,
    servers: list[AgentIdentity],
    keys: list[RequestKey],
    above: Entry | None,
    accepts: Callable[[Entry], bool],
) -> Entry | None:
    """Where nothing can be asked: return an entry that differs only in its chain."""

    def rank(entry: Entry) -> tuple[bool, bool, int]:
        return (
            all(e is not above for e in entries.upwards(entry)),
            entry.cell != visit.cell,
            entry.age,
        )

    same = (
        e for e in entries.with_prompt(keys[0].prompt) if e.server in servers and e.request in keys
    )
    usable = (e for e in same if entries.counts(e) and accepts(e) and not visit.has_used(e))
    return min(usable, key=rank, default=None)


def to_go_on_with(
    entries: Entries, visit: Visit, servers: list[AgentIdentity], prompt: str, above: Entry | None
) -> Entry | None:
    """Return the unfinished turn that our own "Go on" names, where that is not the one above."""
    if effects.go_on(prompt) != prompt or (above and effects.go_on(above.request.prompt) == prompt):
        return None
    named = [
        entry
        for entry in entries.in_order
        if entry.status != "completed" and entry.server in servers and entries.counts(entry)
        if entry.request.prompt != prompt and effects.go_on(entry.request.prompt) == prompt
    ]
    likely = [e for e in named if visit.has_used(e)] or [e for e in named if e.cell == visit.cell]
    if not likely and len(named) > 1:
        return None
    candidates = likely or named
    finished = [entry for entry in candidates if is_gone_on_with(entries, entry)]
    return next(reversed(finished or candidates), None)


def is_gone_on_with(entries: Entries, entry: Entry) -> bool:
    """Whether a later "Go on" has finished this turn's job."""
    seen = {entry.id}
    unfinished = [entry]
    while unfinished:
        for follower in entries.followers.get(unfinished.pop().id, ()):
            if follower.id not in seen and _GO_ON.match(follower.request.prompt):
                if follower.status == "completed":
                    return True
                seen.add(follower.id)
                unfinished.append(follower)
    return False
