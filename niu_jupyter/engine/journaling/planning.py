"""Asks the journal for a plan: for a new turn, for another try at one, and for its repair."""

from dataclasses import replace

from ...backends.base import Backend
from ...core.chat.identity import AgentIdentity
from ...core.errors import ConfigError
from ...core.secrets import masked
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...data.reading import Digests
from ...journal.planning.planner import plan
from ...journal.planning.values import NextTry, Wanted
from ...journal.store.entries import Entries, RequestKey
from ...journal.writer import damaged
from ...runtime import offline
from ..shared_chat import SharedChat
from ..turn.options import Journaling, TurnOptions
from .notebook_pass import pass_through
from .recording import Recording, Site


def plan_turn(
    under: Journaling, chat: SharedChat, request: Request, options: TurnOptions, typed: str
) -> Recording:
    """Find a new turn's position, ask the journal for a plan, and return its recording.

    `typed` is its prompt before any key was masked. Unless it is a dry run, the turn takes its
    place in the pass at once, so that the next turn is planned below it.
    """
    journal = under.journal
    known = pass_through(journal)
    digests = (
        under.digests
        if under.digests is not None
        else digests_for(chat.connection.backend, options)
    )
    with journal.lock:
        journal.write_pending()
        entries = journal.read()
        if chat.id and not known.knows(chat):
            chat.pinned = True  # it holds turns that no entry knows of
        no_server = under.no_server if under.no_server and journal.has_real_server else ""
        wanted = _wanted(chat, request, options, typed, no_server, digests)
        wanted = _with_keys_of_format_1(entries, wanted, request, options)
        here = known.enter(under.cell, entries, options.batch, chat)
        # With no server set, a magic follows the recorded turns of any.
        lane = (
            None if options.starts_a_chat else options.lane and ("" if no_server else options.lane)
        )
        above = known.turn_above(here, chat, lane)
        execution = under.cell.execution if under.cell else ""
        site = Site(journal, chat, here, execution, above, no_server=no_server, rows=under.rows)
        position = replace(
            site.position(),
            cells_above=known.cells_above(here, chat, lane),
            is_a_guess=lane is not None and not here.on_page,
        )
        planned = plan(entries, position, wanted)
        if planned.above != position.above:
            site = replace(site, above=planned.above)
        recording = Recording(site, request, wanted, planned)
        if not options.dry_run:
            recording.take_its_place()
            is_replaceable = not (options.fresh or options.batch)
            known.add(here, chat, recording.entry.id, options.lane, is_replaceable)
        return recording


def digests_for(backend: Backend, options: TurnOptions) -> Digests:
    """Return the digests of all that such a turn could read. Each is made when it is needed."""
    readable = backend.readable()
    if toolbox := options.policy.toolbox:
        functions = {**readable.functions, **toolbox.functions}
        readable = replace(readable, functions=functions, users_names=toolbox.users_names)
    return Digests(readable)


def _with_keys_of_format_1(
    entries: Entries, wanted: Wanted, request: Request, options: TurnOptions
) -> Wanted:
    """Add the keys that older entries have for `python=`. They are costly, so only if needed."""
    toolbox = options.policy.toolbox
    older = (e for e in entries.with_prompt(request.prompt) if e.request.extras and not e.reads)
    if not toolbox or all(entry.request in wanted.keys for entry in older):
        return wanted
    keys = RequestKey.all_of(replace(request, tools=toolbox.offered_in_format_1))
    return replace(wanted, keys=(*wanted.keys, *keys))


def plan_repair(first: Recording, request: Request) -> Recording:
    """Plan the turn that corrects an answer. It stands right below that answer."""
    site = replace(first.site, above=first.entry.id, is_repair=True)
    wanted = _wanted(site.chat, request, TurnOptions(), "", site.no_server, first.digests)
    try:
        with site.journal.lock:
            planned = plan(site.journal.read(), site.position(), wanted)
            repair = Recording(site, request, wanted, planned)
            repair.take_its_place()
            pass_through(site.journal).links.add_repair(first.entry.id, repair.entry.id)
            return repair
    except ConfigError as damage:
        raise damaged(damage) from None


def plan_reading_again(earlier: Recording) -> Recording:
    """Plan a turn that reads the same entry as an earlier one."""
    planned = replace(earlier.plan, action="wait", entry=earlier.entry, notices=())
    with earlier.site.journal.lock:
        return Recording(earlier.site, earlier.request, earlier.wanted, planned)


def plan_next_try(
    earlier: Recording, request: Request, state: TurnState, is_replay: bool
) -> Recording:
    """Plan a retry or a replay. `state` is how the earlier try ended."""
    was_never_read = not earlier.plan.is_new and not state.sent and state.recorded_at is None
    if was_never_read or (is_replay and state.status == "completed"):
        return plan_reading_again(earlier)
    site = earlier.site
    with site.journal.lock:
        entries = site.journal.read()
        old = entries.by_id.get(earlier.entry.id)
        # A try that was never sent has replaced nothing, so the one before it still counts.
        replaced = old if old and old.sent else entries.by_id.get(earlier.entry.replaces)
        next_try = NextTry(
            replaces=replaced.id if replaced else "",
            resumes="deferred" in (state.status, replaced and replaced.status),
            replays=old if is_replay else None,
        )
        digests = Digests(earlier.digests.readable)  # the data may have been mended since
        wanted = replace(
            earlier.wanted,
            server=_identity(site.chat),
            fresh=False,
            next_try=next_try,
            reads=digests,
        )
        again = Recording(site, request, wanted, plan(entries, site.position(), wanted))
        again.take_its_place(instead_of=earlier.entry.id)
        return again


def _wanted(
    chat: SharedChat,
    request: Request,
    options: TurnOptions,
    typed: str,
    no_server: str,
    digests: Digests,
) -> Wanted:
    """Gather what the planner needs to know of the request, the agent and the rules."""
    profile = chat.connection.profile
    policy = options.policy
    named = ("", "") if profile.sandbox else (profile.agent, profile.name)
    return Wanted(
        keys=RequestKey.all_of(request),
        server=_identity(chat),
        typed=chat.connection.redactor.masked(typed),
        profile=profile.name,
        chat=chat.id or "",
        is_pinned=chat.pinned,
        fresh=options.fresh,
        reads=digests,
        values=request.values,
        row=request.row,
        can_ask=not (no_server or offline.reason()),
        any_server=named if no_server else None,
        has_approvals="approvals" in chat.connection.backend.features,
        holds_history=chat.connection.backend.holds_history,
        attended=options.attended,
        has_callback=bool(policy.on_action),
        allowed=policy.allow | policy.allow_unattended | policy.read_only,
        read_only=policy.read_only,
        has_no_effects=options.has_no_effects,
        is_unique=options.is_unique,
    )


def _identity(chat: SharedChat) -> AgentIdentity:
    """Return the chat's agent as the file names it."""
    identity = chat.connection.backend.identity
    address = masked(identity.address)
    return identity if address == identity.address else identity._replace(address=address)
