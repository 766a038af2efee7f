"""Finds the entry that answers a turn.

A matching entry has the same request, the same agent and the same entry above it, and so the same
chain. An entry is used once in a pass. Of several, the cell's own comes first, and then the oldest.
"""

import re
from collections.abc import Callable

from ...core.chat.identity import SANDBOX, AgentIdentity
from ...core.errors import ServiceError
from ...core.turn import go_on
from ..store import marks
from ..store.entries import Entries, Entry, Place, digest_of
from .values import Cursors, Position, Wanted

_GO_ON = re.compile(r"\s*go on\b", re.IGNORECASE)


def find(
    entries: Entries,
    position: Position,
    wanted: Wanted,
    is_final: Callable[[Entry], bool] = lambda _: True,
) -> tuple[Entry | None, Cursors]:
    """Return the best entry that has not been used, and where the next search may start."""
    cursors: dict[object, int] = {}
    if wanted.is_unique and (shared := _any_answer(entries, position, wanted)):
        return shared, cursors
    for place in _places(entries, position, wanted):
        ranked = entries.ranked(place, position.cell)
        has_passed_one_over = False
        for index in range(position.cursors.get((entries, place), 0), len(ranked)):
            if _is_free(entries, position, entry := ranked[index]):
                is_current = not marks.changed_reads(entries, entry, wanted.reads)
                if is_current and _is_acceptable(entry, wanted) and is_final(entry):
                    return entry, cursors
                has_passed_one_over = True
            elif not has_passed_one_over:
                cursors[entries, place] = index + 1
    return None, cursors


def _any_answer(entries: Entries, position: Position, wanted: Wanted) -> Entry | None:
    """Return a completed entry for the same request, even one that this pass has used."""
    places = _places(entries, position, wanted)
    found = (entry for place in places for entry in entries.ranked(place, position.cell))
    answers = (each for each in found if each.status == "completed" and entries.counts(each))
    current = (each for each in answers if not marks.changed_reads(entries, each, wanted.reads))
    return next((each for each in current if _is_acceptable(each, wanted)), None)


def servers_for(entries: Entries, wanted: Wanted) -> list[AgentIdentity]:
    """Return the agents whose entries may answer."""
    if not wanted.any_server:
        return [wanted.server]
    agent, _ = wanted.any_server
    real = (server for server in entries.servers if server.address != SANDBOX)
    return [server for server in real if agent in ("", server.agent)]


def _places(entries: Entries, position: Position, wanted: Wanted) -> list[Place]:
    """Return each key under which the index may hold an entry for this turn."""
    # Another process may have known more keys than this one, or fewer, and so masked others.
    typed = [wanted.typed, digest_of(wanted.typed)] if wanted.typed else []
    prompts = dict.fromkeys([wanted.keys[0].prompt, *typed])
    keys = [key._replace(prompt=prompt) for prompt in prompts for key in wanted.keys]
    return [
        (server, key, position.above) for server in servers_for(entries, wanted) for key in keys
    ]


def _is_free(entries: Entries, position: Position, entry: Entry) -> bool:
    """Return whether the entry is unused in this pass, and is in force or about to be sent."""
    if position.has_used(entry):
        return False
    is_unsent = not (entry.sent or entry.ended or entry.resumes)
    return entries.counts(entry) or (is_unsent and entry.id in position.running)


def _is_acceptable(entry: Entry, wanted: Wanted) -> bool:
    """Return whether the entry has the wanted profile and, for a pinned chat, is in that chat."""
    _, profile = wanted.any_server or ("", "")
    return profile in ("", entry.profile) and (not wanted.is_pinned or entry.chat == wanted.chat)


def to_ask_afresh(entries: Entries, position: Position, wanted: Wanted) -> Entry | None:
    """Return the entry that `fresh` replaces in a script, which has used it a moment ago."""
    used = (e for e in entries.with_prompt(wanted.keys[0].prompt) if e.id in position.replaceable)
    same = (e for e in used if e.server == wanted.server and e.request in wanted.keys)
    return next(filter(entries.counts, same), None)


def earlier_reviewer(entries: Entries, position: Position, deferred_id: str) -> Entry | None:
    """Return the entry of whoever resumed this deferred turn first, or None if nobody has.

    Raise ServiceError if that turn was removed, since asking anew would undo a `forget`.
    """
    deferred = entries.by_id.get(deferred_id)
    seen = set()
    while deferred and deferred.id not in seen:
        seen.add(deferred.id)
        rivals = entries.successors.get(deferred.id, ())
        rival = next((e for e in rivals if e.sent or e.id in position.running), None)
        if not (rival or deferred).is_stub:
            return rival
        deferred = rival
    said = "The journal no longer holds this deferred call, so it was not run."
    raise ServiceError("not_recorded", said).before_any_effect()


def to_go_on_with(entries: Entries, position: Position, wanted: Wanted) -> Entry | None:
    """Return the unfinished turn that a "Go on" prompt refers to, unless it is the one above.

    That prompt asks an agent to finish a turn that broke off. It has
    nothing to do with resuming a deferred turn.
    """
    prompt = wanted.keys[0].prompt
    above = entries.by_id.get(position.above)
    if not go_on.is_one(prompt) or (above and go_on.refers_to(prompt, above.request.prompt)):
        return None
    servers = servers_for(entries, wanted)
    named = [
        entry
        for entry in entries.in_order
        if entry.status != "completed" and entry.server in servers and entries.counts(entry)
        if entry.request.prompt != prompt and go_on.refers_to(prompt, entry.request.prompt)
    ]
    likely = list(filter(position.has_used, named)) or [e for e in named if e.cell == position.cell]
    if not likely and len(named) > 1:
        return None
    candidates = likely or named
    finished = [entry for entry in candidates if is_gone_on_with(entries, entry)]
    return next(reversed(finished or candidates), None)


def is_gone_on_with(entries: Entries, entry: Entry) -> bool:
    """Return whether a later "Go on" prompt has finished this turn's job."""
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
