"""Decides whether an entry answers a turn, or the turn has to be asked. It changes nothing."""

from dataclasses import replace

from ...core.text import one_line
from ...core.turn import effects
from ...core.turn.events import Notice, Opened
from ...core.turn.request import Request
from ..playback import fold
from ..store import marks
from ..store.entries import Entries, Entry, digest_of
from . import matching, page, placing
from .values import NextTry, Plan, Position, Wanted

PROMPT_SHOWN = 80


def plan(entries: Entries, position: Position, wanted: Wanted) -> Plan:
    """Return what should happen to a turn.

    It is called when the turn is made, and again under the file's lock just before it is sent,
    since another process may have been quicker. Raises ServiceError if the deferred turn that it
    would resume has been removed.
    """
    if wanted.chosen:
        return _for_chosen(entries, position, wanted, wanted.chosen)
    if wanted.next_try:
        return _for_next_try(entries, position, wanted, wanted.next_try)
    position, notices = _with_what_it_follows(entries, position, wanted)
    notices += _notices_on_older_data(entries, position, wanted)
    match, cursors = matching.find(entries, position, wanted)
    if match and not wanted.fresh and not _is_asked_again(entries, match, wanted):
        found = _from_the_file(match, position)
        notices += _notices_on_recorded(entries, position, wanted, match)
    else:
        if wanted.fresh and not match:
            match = matching.to_ask_afresh(entries, position, wanted)
            position = _above_the_replaced(entries, position, match)
        resumes = bool(match and match.status == "deferred") and not wanted.fresh
        found = _to_ask(entries, position, wanted, NextTry(match.id if match else "", resumes))
        notices += _notices_on_new(entries, position, wanted, found.entry)
    return replace(found, notices=tuple(notices), cursors=cursors)


def _for_chosen(entries: Entries, position: Position, wanted: Wanted, chosen: Entry) -> Plan:
    """Plan with the entry that an earlier plan chose. If it was never sent, the turn is ours."""
    entry = entries.by_id.get(chosen.id, chosen)
    if entry.sent or (not entry.ended and entry.id in position.running):
        return _from_the_file(entry, position)
    return _to_ask(entries, position, wanted, NextTry(entry.replaces, entry.resumes))


def _for_next_try(entries: Entries, position: Position, wanted: Wanted, next_try: NextTry) -> Plan:
    """Plan a turn that has to be asked, unless another process has got there first."""
    rival = None
    if wanted.is_claiming and next_try.resumes:
        rival = matching.earlier_reviewer(entries, position, next_try.replaces)
    elif wanted.is_claiming and next_try.may_match:
        rival, _ = matching.find(
            entries, position, wanted, lambda entry: not _is_asked_again(entries, entry, wanted)
        )
    if rival:
        return _from_the_file(rival, position)
    return _to_ask(entries, position, wanted, next_try)


def _from_the_file(entry: Entry, position: Position) -> Plan:
    """Plan to use an entry: play it if ended, wait if it runs, or look it up if it was cut off."""
    if entry.ended:
        return Plan("play", entry, position.above)
    return Plan("wait" if entry.id in position.running else "look_up", entry, position.above)


def _to_ask(entries: Entries, position: Position, wanted: Wanted, next_try: NextTry) -> Plan:
    """Plan a new entry, which is sent or resumes a deferred one, and choose its chat."""
    request = wanted.keys[0]
    above = entries.by_id.get(position.above)
    draft = Entry(
        id="",
        at="",
        server=wanted.server,
        request=request,
        key="",
        profile=wanted.profile,
        cell=position.cell,
        above=position.above,
        replaces=next_try.replaces,
        is_retry=bool(next_try.replaces) and not (wanted.fresh or next_try.resumes),
        had_callback=wanted.has_callback,
        resumes=next_try.resumes,
        typed=digest_of(wanted.typed) if wanted.typed not in ("", request.prompt) else "",
        values=dict(wanted.values),
        row=list(wanted.row),
        root=above.root if above else position.above,
    )
    placement = placing.place(entries, draft, position, wanted, next_try.replays)
    return Plan("resume" if draft.resumes else "ask", draft, position.above, (), placement)


def _is_asked_again(entries: Entries, entry: Entry, wanted: Wanted) -> bool:
    """Return whether a matching entry should get a new try, and not be played.

    That is so for a deferred turn that someone can now decide, for a failed or cancelled turn that
    is safe to retry, and for a turn with an ask that was rejected only because nobody was there, if
    someone or some rule could decide it now.
    """
    is_plain = entry.status == "completed" and not entry.lacked_a_person
    if is_plain or not entry.ended or not wanted.can_ask:
        return False
    rules = Opened(
        Request(""), read_only=(*wanted.read_only,), has_no_effects=wanted.has_no_effects
    )
    rules = replace(rules, features=("approvals",) if wanted.has_approvals else ())
    state = fold(entries.events(entry), rules)
    if state.status != "completed" and matching.is_gone_on_with(entries, entry):
        return False
    if state.status == "deferred":
        has_a_rule = any(
            each.ask.covered_by(wanted.allowed) for each in effects.deferred_asks(state)
        )
        return wanted.attended or wanted.has_callback or has_a_rule
    if state.status != "completed" and not state.could_not_decline:
        return effects.safe_to_retry(state)
    has_new_callback = wanted.has_callback and not entry.had_callback
    return any(
        wanted.attended
        or made.ask.is_among(wanted.read_only)
        or (not made.ask.person_only and (has_new_callback or made.ask.covered_by(wanted.allowed)))
        for made in state.decisions
        if made.reply.by == "nobody"
    )


def _with_what_it_follows(
    entries: Entries, position: Position, wanted: Wanted
) -> tuple[Position, list[Notice]]:
    """Return the position, with notices where the turns above are not as the user would expect."""
    if not wanted.is_pinned and (named := matching.to_go_on_with(entries, position, wanted)):
        prompt = one_line(named.request.prompt, PROMPT_SHOWN)
        return replace(position, above=named.id), [Notice("page", "goes_on", {"prompt": prompt})]
    return position, page.differences(entries, position.cells_above)


def _notices_on_older_data(entries: Entries, position: Position, wanted: Wanted) -> list[Notice]:
    """Return a notice that names the first turn above whose data has changed since it ran.

    It is no error, since a cell between the two turns may have changed that data on purpose.
    """
    above = entries.by_id.get(position.above)
    for entry in entries.first_readers(above) if above else ():
        if names := marks.changed_data(entries, entry, wanted.reads):
            prompt = one_line(entry.request.prompt, PROMPT_SHOWN)
            return [
                Notice("page data", "older_data", {"names": ", ".join(names), "prompt": prompt})
            ]
    return []


def _above_the_replaced(entries: Entries, position: Position, replaced: Entry | None) -> Position:
    """Return the position moved up to the replaced entry's place.

    With no cell ids, the turn would otherwise stand below the entry that it replaces.
    """
    if replaced and replaced in entries.upwards(entries.by_id.get(position.above)):
        return replace(position, above=replaced.above)
    return position


def _notices_on_recorded(
    entries: Entries, position: Position, wanted: Wanted, entry: Entry
) -> list[Notice]:
    notices = []
    if wanted.can_ask and not entry.saw_only_chain:
        notices.append(Notice("chain", "seen_others"))
    if names := marks.outdated_state(
        entries, entry, wanted.reads, wanted.read_only, position.unrestored
    ):
        notices.append(Notice("page state", "read_a_tools_state", {"names": ", ".join(names)}))
    return notices


def _notices_on_new(
    entries: Entries, position: Position, wanted: Wanted, draft: Entry
) -> list[Notice]:
    notices = []
    earlier = entries.newest_of_cell.get(position.cell) if position.cell else None
    if position.is_a_guess and earlier and earlier.above and not draft.above:
        notices.append(Notice("page", "starts_anew"))
    same = entries.with_prompt(draft.request.prompt) if not draft.replaces else ()
    if any(
        entry.server != draft.server
        or entry.request not in wanted.keys
        or marks.changed_reads(entries, entry, wanted.reads)
        for entry in same
        if entry.status == "deferred" and entries.counts(entry)
    ):
        notices.append(Notice("deferred", "other_agent"))
    return notices
