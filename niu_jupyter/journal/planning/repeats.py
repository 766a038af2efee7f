"""Decides whether a call repeats one that the journal shows as approved.

A model seldom words an argument the same way twice, so there are three rules. The tool is the same
in each.

1. The input is the same, anywhere in the journal.
2. With any input: it is the same job, which is asked anew only because its agent has changed, its
   batch's template was reworded, or it was forgotten.
3. The input differs only in its wording, and this turn takes the other's place, or its chat began
   with a quote of the other, which a model may act on again, or the other was this row in a pilot,
   or the other broke off right above it.

The rows of one batch, and the chats of one run of a cell or a script, are each their own. Approved
Python is a repeat only by the first rule, and only on the same data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from ...core.calls.actions import Earlier
from ...core.calls.likeness import names_a_new_subject
from ...core.calls.steps import ToolCall
from ...core.turn import go_on
from ..store import marks
from ..store.entries import Entries, Entry
from .values import Position, Wanted


def earlier_approval(
    entries: Entries,
    own: Entry,
    position: Position,
    wanted: Wanted,
    calls: Iterable[ToolCall],
    but_own: bool,
) -> Earlier | None:
    """Return the latest approval that makes one of the calls a repeat.

    `own` is this turn's entry. With `but_own`, its own approvals are left out.
    """
    found: list[Earlier] = []
    for call in calls:
        for entry, at in entries.approvals.get(call.digest, ()):
            is_own = entry is not None and entry.id == own.id
            if not (but_own and is_own) and _repeats_exactly(
                entries, entry, own, position, wanted, call
            ):
                approval = _approval_of(call, entries.approved_in(entry) if entry else [], at)
                if call.code is not None and entry and entry.above != own.above:
                    approval = replace(approval, call=None)  # its result came from other names
                found.append(approval)
        if call.code is None:
            found += _reworded(entries, own, position, wanted, call)
    return max(found, key=lambda each: each.at, default=None)


def _approval_of(call: ToolCall, approved: list[Earlier], at: str) -> Earlier:
    """Return what became of the call that was approved then: it ran as it is, or as edited."""
    same = (each for each in approved if each.call and each.call.digest == call.digest)
    then = (each for each in approved if each.call and (each.call.name, each.at) == (call.name, at))
    return next(same, None) or next((replace(each, is_alike=True) for each in then), Earlier(at))


def _repeats_exactly(
    entries: Entries,
    earlier: Entry | None,
    own: Entry,
    position: Position,
    wanted: Wanted,
    call: ToolCall,
) -> bool:
    if earlier is None:  # it was removed
        return True
    if call.code is not None and marks.changed_reads(entries, earlier, wanted.reads):
        return False
    return not _is_its_own_job(entries, earlier, own, position)


def _is_its_own_job(entries: Entries, earlier: Entry, own: Entry, position: Position) -> bool:
    """Say whether it is another row or chat of this very run."""
    is_of_this_chat = earlier.root == own.root or (earlier.server, earlier.chat) == (
        own.server,
        own.chat,
    )
    if is_of_this_chat or _is_an_earlier_try(entries, earlier, own):
        return False
    return _is_of_this_run(earlier, own, position)


def _is_of_this_run(earlier: Entry, own: Entry, position: Position) -> bool:
    """Say whether this run of the cell asked it, and not as this same row in another batch."""
    if _share_a_row(earlier, own) and own.id not in position.batches.get(earlier.id, (own.id,)):
        return False
    return position.used_here.get(earlier.id) == position.execution


def _share_a_row(earlier: Entry, own: Entry) -> bool:
    return not set(earlier.row).isdisjoint(own.row)


def _is_an_earlier_try(entries: Entries, earlier: Entry, own: Entry) -> bool:
    # All tries at one turn share an age, however many lie between them.
    replaced = entries.by_id.get(own.replaces)
    return replaced is not None and earlier.age == replaced.age


def _reworded(
    entries: Entries, own: Entry, position: Position, wanted: Wanted, call: ToolCall
) -> Iterator[Earlier]:
    """Yield the approvals that the second and third rule find."""
    job = entries.job_of(own)
    chain = set(entries.upwards(own))
    broken_off = _broken_off_above(entries, own)
    for earlier in chain:
        if earlier in broken_off or (earlier.chat != own.chat and not wanted.holds_history):
            yield from marks.approvals_of(entries, earlier, call, any_input=False)
    candidates = [*entries.approving_like(own), *marks.approving_in(entries, own.cell, call)]
    for earlier in dict.fromkeys(candidates):
        is_a_try = _is_an_earlier_try(entries, earlier, own)
        is_of_this_run = _is_of_this_run(earlier, own, position)
        if earlier.id == own.id or earlier in chain:
            continue
        if own.resumes if is_a_try else is_of_this_run:
            continue
        is_same_job = entries.job_of(earlier) == job
        is_reworded_row = not is_same_job and _share_a_row(earlier, own)
        if (is_reworded_row and _was_replaced(earlier, position)) or (
            is_same_job and _has_only_another_agent(entries, earlier, own, wanted)
        ):
            yield from marks.approvals_of(entries, earlier, call, any_input=True)
        elif (
            is_same_job
            or _stands_for_the_row(earlier, own, position)
            or _takes_its_place(entries, earlier, own, position, call)
        ):
            yield from marks.approvals_of(entries, earlier, call, any_input=False)


def _broken_off_above(entries: Entries, own: Entry) -> set[Entry]:
    """Return the unfinished turns right above, and for a "Go on" all the tries at its request."""
    above = list(entries.upwards(entries.by_id.get(own.above)))
    tries = (each for each in above if go_on.refers_to(own.request.prompt, each.request.prompt))
    return {*takewhile(lambda each: each.status != "completed", above), *tries}


def _stands_for_the_row(earlier: Entry, own: Entry, position: Position) -> bool:
    """Say whether this row takes the other's place, though columns may have come and gone."""
    shared = earlier.values.keys() & own.values.keys() if earlier.row and own.row else ()
    agrees = bool(shared) and all(earlier.values[name] == own.values[name] for name in shared)
    is_same_row = agrees or _share_a_row(earlier, own)
    return is_same_row and (
        _was_replaced(earlier, position) or _was_in_a_pilot(earlier, own, position)
    )


def _was_replaced(earlier: Entry, position: Position) -> bool:
    """Say whether the row's batch no longer stands in the notebook."""
    return not position.has_used(earlier) and earlier.cell not in position.others


def _was_in_a_pilot(earlier: Entry, own: Entry, position: Position) -> bool:
    """Say whether the row stands in another batch, which is smaller than this one."""
    if its_batch := position.batches.get(earlier.id):
        return len(its_batch) < len(position.batches.get(own.id, ()))
    return 0 < position.others.get(earlier.cell, 0) < len(position.used_here)


def _has_only_another_agent(entries: Entries, earlier: Entry, own: Entry, wanted: Wanted) -> bool:
    if earlier.is_stub:
        return True
    changed = marks.changed_reads(entries, earlier, wanted.reads)
    is_another = earlier.server != own.server or earlier.request not in wanted.keys
    return (is_another or bool(changed)) and not any(map(marks.is_of_data, changed))


def _takes_its_place(
    entries: Entries, earlier: Entry, own: Entry, position: Position, call: ToolCall
) -> bool:
    """Say whether the earlier turn stood where this one does, before an edit."""
    has_new_values = any(
        own.values.get(name, each) != each for name, each in earlier.values.items()
    )
    if position.has_used(earlier) or has_new_values:
        return False
    if earlier.row or own.row:
        # Two templates' rows are told apart by their values. A list of prompts has none.
        are_of_templates = earlier.is_of_a_template and own.is_of_a_template
        is_another_step = not own.cell and earlier.id in position.ever_used  # of this script
        if are_of_templates or is_another_step or earlier.cell != own.cell:
            return False
        return not names_a_new_subject(call.input, own.request.prompt, earlier.request.prompt)
    if not (earlier.cell and own.cell):  # any turn that has left the script may be the edited one
        return True
    # A cell that was split or pasted has a new id, which playing its turn never writes down.
    if earlier.has_the_prompt(own.request.prompt):
        return True
    if position.page and earlier.cell not in position.page:  # it may have been moved and edited
        return True
    above, earlier_above = (entries.by_id.get(each.above) for each in (own, earlier))
    is_below_the_same = entries.job_of(above) == entries.job_of(earlier_above)
    its_cells = {each.cell for each in entries.upwards(earlier)}
    return is_below_the_same or any(each.cell in its_cells for each in entries.upwards(own))
