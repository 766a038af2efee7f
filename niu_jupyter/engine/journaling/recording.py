"""One turn under a journal: its plan, and the source of events that carries the plan out."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from ...core import moments
from ...core.calls.actions import Earlier
from ...core.calls.reads import parts_of
from ...core.calls.steps import ToolCall
from ...core.errors import ConfigError, ServiceError
from ...core.released import code_runs_in
from ...core.turn.events import Ended, Event, Notice, Placed
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...data.reading import Digests, TurnReads
from ...journal import playback
from ...journal.opened import OpenJournal
from ...journal.planning import matching, placing, repeats
from ...journal.planning.planner import plan
from ...journal.planning.values import NextTry, Placement, Plan, Position, Wanted
from ...journal.playback import fold
from ...journal.store.entries import Entry
from ...journal.writer import EntryWriter, damaged, once_unlocked
from ...runtime import offline
from ..shared_chat import SharedChat
from ..turn.source import Source, TurnIO
from . import cut_off, resuming
from .notebook_pass import CellTurns, pass_through
from .restoring import RecordedChat

CLAIM_POLL = 0.05


@dataclass(frozen=True)
class Site:
    """Where a turn was asked: its journal, chat and cell. It stays the same for all its tries."""

    journal: OpenJournal
    chat: SharedChat
    cell: CellTurns
    execution: str
    above: str = ""  # the entry that the turn above was planned with
    is_repair: bool = False  # a repair follows `above` itself, and not an earlier repair of it
    no_server: str = ""  # why nothing can be asked, if no server is set
    rows: set[str] | None = None  # the entries of its batch

    def position(self) -> Position:
        """Return the turn's current position. The caller holds the journal's lock."""
        known = pass_through(self.journal)
        above = self.above if self.is_repair else known.links.last_seen(self.above)
        return known.position(self.cell, self.execution, above, _Running(self.journal))


@dataclass(frozen=True)
class _Running:
    """The ids of the entries that this process or another is at work on."""

    journal: OpenJournal

    def __contains__(self, entry: object) -> bool:
        is_ours = entry in pass_through(self.journal).runs
        return is_ours or self.journal.file.claims.is_claimed(str(entry))


class Recording:
    """One turn's link to the journal: it carries out the plan, and stores what happens.

    Every turn under a journal has one, also a turn that is only played. Make it under the journal's
    lock.
    """

    def __init__(self, site: Site, request: Request, wanted: Wanted, planned: Plan) -> None:
        self.site = site
        self.wanted = wanted
        self.notices = planned.notices
        self.request = request if planned.is_new else _under_its_key(request, planned.entry)
        self.plan = planned
        self.entry = planned.entry
        self._journal = site.journal
        self._pass = pass_through(site.journal)
        self._writer: EntryWriter | None = None
        assert isinstance(wanted.reads, Digests)
        self.digests = wanted.reads
        self.reads: TurnReads | None = None  # only of a turn that is asked
        if planned.is_new:
            self.entry = self._from_the_draft(uuid4().hex[:16])

    @property
    def entry_id(self) -> str:
        return self.entry.id

    @property
    def last_seen(self) -> str:
        """The entry that stands for this turn once it has ended, or "" if it was never sent."""
        entry = self._pass.links.last_seen(self.entry.id)
        return "" if entry == self._pass.links.last_seen(self.site.above) else entry

    def take_its_place(self, instead_of: str = "") -> None:
        """Mark the entry as used by this cell, and let later turns follow it."""
        entry = self.entry
        used = self.site.cell.used
        used[entry.id] = self.site.execution
        self._pass.ever_used.add(entry.id)
        if self.plan.is_new and entry.replaces:
            used[entry.replaces] = self.site.execution
        if self.site.rows is not None and not self.site.is_repair:
            self.site.rows.add(entry.id)
            self.site.cell.batches[entry.id] = self.site.rows
        self.site.cell.cursors.update(self.plan.cursors)
        self._pass.links.begin(entry.id, self.site.above, entry.sent)
        self._pass.links.replace(instead_of or entry.id, entry.id)
        if self.request.files:
            self._pass.requests[entry.id] = replace(self.request, chosen_key=entry.key)

    async def run(self, live: Source, request: Request, io: TurnIO) -> Ended:
        """Carry out the plan as the turn's source, and return its end.

        `live` is called only if the plan is to ask or to resume. The loop repeats when another
        process turns out to have claimed the same turn first.
        """
        try:
            while True:
                if not self.plan.is_new:
                    await self._wait_until_settled(io)
                if self.plan.action == "play":
                    return self._play(io)
                if self.plan.action == "look_up":
                    return await self._look_up(io)
                self._require_server()
                if await once_unlocked(partial(self._claim, io)):
                    ended = await self._send(live, request, io)
                    self._warn_of_unrestored_state(io)
                    return ended
        except ConfigError as damage:
            raise damaged(damage) from None

    def note(self, event: Event, state: TurnState) -> None:
        """Store an event that the state has taken. It never raises."""
        if self._writer:
            if self.reads:
                self._writer.note_reads(self.reads.found, set(self.digests.changed))
            self._writer.note(event, state)

    async def commit_sending(self) -> None:
        """Store that the turn is about to be sent, or raise ServiceError."""
        # A resumed turn is marked as sent only with its first decision. Until then, the deferred
        # entry must stay in force, so that it can be resumed again.
        if not self._writer or self.entry.resumes:
            return
        if self.wanted.has_no_effects:
            self._writer.note_as_sent()
        else:
            await self._writer.commit()

    async def commit_decision(self, unless_repeated: Iterable[ToolCall]) -> None:
        """Store the last decision on disk before it is sent, or raise ServiceError.

        It also raises if another process has approved one of `unless_repeated` in the meantime.
        """

        def refuse_a_repeat() -> None:
            if earlier := self._earlier_approval(unless_repeated, but_own=True):
                said = f"Another process approved the same call on {moments.shown(earlier.at)}."
                advice = "Only a person can repeat it."
                raise ServiceError("conflict", said, advice).before_any_effect()

        if self._writer:
            await self._writer.commit(refuse_a_repeat)

    async def close(self) -> None:
        """Wait until the end is stored, and let other processes have the entry."""
        if self._writer:
            await self._writer.close()
            self._writer = None
            self._pass.runs.pop(self.entry.id, None)
        with self._journal.lock:
            stored = self._journal.entries.by_id.get(self.entry.id, self.entry)
            self._pass.links.end(self.entry.id, self.entry.sent or stored.sent)

    def earlier_approval(self, calls: Iterable[ToolCall]) -> Earlier | None:
        """Return the approval in the journal that makes one of these calls a repeat."""
        try:
            with self._journal.lock:
                self._journal.read()
                return self._earlier_approval(calls, but_own=False)
        except ConfigError:  # no decision can be written either, so none is sent
            return None

    def leave_chat_as_recorded(self) -> None:
        """Move the conversation into the entry's chat, which is rebuilt once someone needs it."""
        chat = self.site.chat
        connection = chat.connection
        if self.entry.chat:
            chat.move_to(self.entry.chat)
        if self.entry.chat and (connection.sandbox or connection.backend.holds_history):
            connection.recorded_chats[self.entry.chat] = self.chat_up_to(self.entry, False)
        if self.entry.ended:
            self._pass.played.add(self.entry.id)
            self._pass.unrestored.update(self.entry.changes)

    def chat_up_to(self, last: Entry, exactly: bool) -> RecordedChat:
        """Return the recorded chat that ends with this entry, ready to be restored."""
        return RecordedChat(self._journal, last, self._pass.requests, exactly)

    def leave_deferred(self, io: TurnIO) -> Ended | None:
        """Return the deferred end that a stopped row goes back to, if it has one."""
        return resuming.leave_deferred(self._journal, self.entry, io)

    def _from_the_draft(self, entry_id: str) -> Entry:
        """Return the plan's draft entry with its id, time, key and chat filled in."""
        draft = self.plan.entry
        chat = self.plan.placement.chat or ""
        root = draft.root or entry_id
        if not self.reads:
            self.reads = TurnReads(self.digests, self.request.prompt, bool(self.request.row))
        deferred = self._journal.entries.by_id.get(draft.replaces) if draft.resumes else None
        draft = replace(draft, reads=(deferred.reads if deferred else {}) | self.reads.found)
        return replace(
            draft, id=entry_id, at=moments.now(), key=self.request.key, root=root, chat=chat
        )

    def _plan_again(self, **settled: Any) -> None:
        """Replace the plan. It needs the journal's lock."""
        chat = self.site.chat
        wanted = replace(self.wanted, chat=chat.id or "", is_pinned=chat.pinned, **settled)
        was_new = self.plan.is_new
        earlier = self.entry.id
        self.plan = plan(self._journal.read(), self.site.position(), wanted)
        if self.plan.is_new:
            self.entry = self._from_the_draft(earlier if was_new else uuid4().hex[:16])
        else:
            self.entry = self.plan.entry
        if self.entry.id != earlier:
            self.take_its_place(earlier)

    async def _wait_until_settled(self, io: TurnIO) -> None:
        """Wait for whoever is asking this turn, and plan again with what they left."""
        while True:
            while other := self._pass.runs.get(self.entry.id):
                await self.site.chat.wait_behind(other)
            claims = self._journal.file.claims
            if not self.entry.ended and claims.is_claimed(self.entry.id):
                io.emit(Notice("progress", "asked_elsewhere"))
                while claims.is_claimed(self.entry.id):
                    await asyncio.sleep(CLAIM_POLL)
                io.emit(Notice("progress"))
            with self._journal.lock:
                self._journal.write_pending()
                self._plan_again(chosen=self.entry)
            if self.plan.action != "wait":
                return

    def _play(self, io: TurnIO) -> Ended:
        """Emit a recorded turn's events, and return its end."""
        with self._journal.lock:
            log = self._journal.entries.events(self.entry)
        self.leave_chat_as_recorded()
        progress, ended = playback.as_played(log, self.entry.at)
        for event in progress:
            io.emit(event)
        return ended

    async def _look_up(self, io: TurnIO) -> Ended:
        """Find the end of a turn that was cut off in its server's history, and store it."""
        chat = self.site.chat
        with self._journal.lock:
            entries = self._journal.entries
            log = entries.events(self.entry)
            was_given_up = self.entry.was_lost or matching.is_gone_on_with(entries, self.entry)
        self.leave_chat_as_recorded()
        self._require_server()
        ended = await cut_off.look_up(log, chat, io, self.wanted.attended)
        self._writer = EntryWriter.take_over(self._journal, self.entry)
        self._pass.runs[self.entry.id] = io
        return await cut_off.follow(chat, ended, self.request, io, waits=not was_given_up)

    def _claim(self, io: TurnIO) -> bool:
        """Plan again and write the entry's first line, both under the file's lock.

        Return False if another entry now answers the turn.
        """
        first = self.wanted.next_try or NextTry(may_match=not self.wanted.fresh)
        next_try = replace(first, replaces=self.entry.replaces, resumes=self.entry.resumes)

        def still_to_ask() -> Entry | None:
            self._plan_again(chosen=None, next_try=next_try, is_claiming=True)
            return self.entry if self.plan.is_new else None

        self._writer = EntryWriter.claim(self._journal, still_to_ask)
        if self._writer:
            self._pass.runs[self.entry.id] = io
            self._pass.asked += not self.site.is_repair
        return bool(self._writer)

    async def _send(self, live: Source, request: Request, io: TurnIO) -> Ended:
        """Send the turn. If the server has forgotten its chat, a new one gets the chain."""
        placement = self.plan.placement
        try:
            return await live(await self._enter_chat(placement, request, io), io)
        except ServiceError as error:
            is_forgotten = error.code == "not_found" and not io.state.sent and self.entry.above
            is_replay = self.wanted.next_try and self.wanted.next_try.replays
            if not (is_forgotten and placement.chat) or is_replay:
                raise
            with self._journal.lock:
                if not placing.can_be_left(self._journal.read(), self.entry, self.wanted):
                    raise _gone(error) from None
        return await live(await self._enter_chat(Placement(None, True), request, io), io)

    async def _enter_chat(self, placement: Placement, request: Request, io: TurnIO) -> Request:
        """Move into the planned chat, restore its history, and return the request to send.

        The request gains a quote of the earlier turns if a new chat needs one, or the history
        snapshot if it resumes a deferred turn.
        """
        chat = self.site.chat
        connection = chat.connection
        backend = connection.backend
        chat_id = placement.chat or ""
        if not chat_id and backend.holds_history:
            chat_id = await backend.new_chat() or ""
        chat.move_to(chat_id or None)
        io.emit(Placed(chat_id, backend.is_sandbox))
        quote = ""
        notice = placement.notice
        with self._journal.lock:
            entries = self._journal.read()
            last = entries.by_id.get(self.entry.above)
            if not last and chat.pinned:
                last = entries.last_sent(self.entry.server, chat_id)
            if chat_id and last:
                connection.recorded_chats.pop(chat_id, None)
                self.chat_up_to(last, not chat.pinned).restore(chat_id, backend, connection.sandbox)
            if placement.carries_chain and self._writer:
                self._writer.fields["carries_chain"] = True
                if not backend.holds_history:
                    quote, notice = placing.quote(entries, self.entry)
            deferred = entries.by_id.get(self.entry.replaces) if self.entry.resumes else None
            log = entries.events(deferred) if deferred else []
        if notice:
            io.emit(notice)
        if not self.entry.resumes:
            return replace(request, prompt=quote + request.prompt)
        if not self.entry.above:
            connection.recorded_chats.pop(chat_id, None)
            backend.restore(chat_id, [], None)
        held = resuming.show_what_was_settled(log, io)
        return replace(request, resumes=held, resumed_code=tuple(code_runs_in(fold(log))))

    def _warn_of_unrestored_state(self, io: TurnIO) -> None:
        """Say so if the turn has read a value that a recorded turn's tool did not change again."""
        reads = map(parts_of, self.reads.found) if self.reads and self._pass.unrestored else ()
        only_read = {name for read in reads for name in read.variables} - self.digests.changed
        if names := sorted(only_read & self._pass.unrestored):
            io.emit(Notice("unrestored", "unrestored_state", {"names": ", ".join(names)}))

    def _require_server(self) -> None:
        """Raise ServiceError if no server may be asked, because none is set or we are offline."""
        if why := self.site.no_server or offline.reason():
            name = self._journal.file.path.name
            raise offline.not_recorded(f"{name} does not hold this turn's answer. {why}")

    def _earlier_approval(self, calls: Iterable[ToolCall], but_own: bool) -> Earlier | None:
        entries = self._journal.entries
        position = self.site.position()
        return repeats.earlier_approval(entries, self.entry, position, self.wanted, calls, but_own)


def _under_its_key(request: Request, entry: Entry) -> Request:
    """Return the request with the idempotency key that its entry was recorded with."""
    chosen = request.chosen_key if request.chosen_key == entry.key else None
    return replace(request, chosen_key=chosen, random_key=entry.key)


def _gone(error: ServiceError) -> ServiceError:
    """Return the error with advice for a chat that the server has forgotten."""
    advice = (
        "The server seems to have forgotten this chat. It is not quoted into a new one, since it "
        "was named or has run a tool unasked. Start one with --new, or with a new Chat."
    )
    parts: dict[str, Any] = error.parts() | {"advice": advice, "next_step": "new_chat"}
    return ServiceError(**parts)
