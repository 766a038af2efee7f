"""Decides whether an approval in the journal makes the same call in this turn a repeat."""

from collections.abc import Iterable

from ...core.turn.steps import ToolCall
from ..store.entries import Entries, Entry
from .values import Position


def approved_on(
    entries: Entries,
    own: Entry,
    position: Position,
    calls: Iterable[ToolCall],
    but_own: bool,
) -> str:
    """Return when one of the calls was last approved in a related turn, or "".

    `own` is this turn's entry. With `but_own`, its own approvals are left out.
    """
    earlier = (each for call in calls for each in entries.approvals.get(call.digest, ()))
    others = (
        (entry, at) for entry, at in earlier if not (but_own and entry and entry.id == own.id)
    )
    related = (at for entry, at in others if _is_related(entries, entry, own, position))
    return max(related, default="")


def _is_related(entries: Entries, earlier: Entry | None, own: Entry, position: Position) -> bool:
    """Return whether two turns belong to the same job, so that a call in both is a repeat.

    They do if they share a chain or a chat, if one is another try at the other, or if `own` may be
    a rerun or an edit of `earlier`. An entry that is gone (None) counts as related.
    """
    if earlier is None or earlier.root == own.root:
        return True
    # All tries at one turn share an age, however many lie between them.
    if (replaced := entries.by_id.get(own.replaces)) and earlier.age == replaced.age:
        return True
    if earlier.server == own.server:
        if earlier.chat == own.chat:
            return True
        if (
            position.used_here.get(earlier.id) == position.execution
        ):  # another row or chat of this run
            return False
    if earlier.request.prompt.split() == own.request.prompt.split():
        return True
    if position.has_used(earlier):  # it still stands on the page, as a job of its own
        return False
    # With no cell ids, any turn that has left the notebook may be the one that was edited.
    if not (earlier.cell and own.cell):
        return True
    its_chat = [*entries.upwards(earlier), *entries.chats.get((earlier.server, earlier.chat), ())]
    return not {e.cell for e in entries.upwards(own)}.isdisjoint(e.cell for e in its_chat)
