"""One turn under a journal: it is played, waited for, looked up after a kill, or asked."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from ...core import moments
from ...core.errors import ConfigError, NiuError, ServiceError
from ...core.turn.events import Ended, Event, Notice, Placed, Steps
from ...core.turn.record import TurnRecord
from ...core.turn.request import REPAIR_MARK, Request
from ...core.turn.state import TurnState
from ...core.turn.steps import ToolCall
from ...engine.conversation import TurnOptions
from ...engine.shared_chat import SharedChat
from ...engine.turn.source import Source, TurnIO
from ...runtime import offline
from ..store.entries import Entry, RequestKey
from . import matching, placing, repeats, sources
from .journal import OpenJournal
from .page import CellRun, Slot
from .planning import TurnPlan, begin_plan
from .restoring import restore_chat
from .writer import EntryWriter, damaged, once_unlocked

CLAIM_POLL = 0.05


def plan_turn(
    journal: OpenJournal,
    chat: SharedChat,
    request: Request,
    how: TurnOptions,
    cell: CellRun | None,
    no_server: str,
    typed: str,
) -> "EntryRecording":
    with journal.lock:
        journal.catch_up()
        entries = journal.read()
        plan = begin_plan(journal, chat, request, how, cell, no_server, typed)
        above, notes = plan.above(entries, request.prompt)
        if how.dry_run:
            entry = plan.new_entry(request.key, matching.entry_above(above, entries), None)
            return EntryRecording(plan, request, Slot(entry, above), True, notes)
        slot, is_new, more_notes = plan.find(request, above)
        journal.page.add(plan.visit, chat, slot)
        journal.page.last_shown[plan.server] = slot.entry.id
        return EntryRecording(plan, request, slot, is_new, notes + more_notes)


class EntryRecording:
    def __init__(
        self,
        plan: TurnPlan,
        request: Request,
        slot: Slot,
        is_new: bool,
        notes: Iterable[Notice] = (),
    ) -> None:
        self.is_new = is_new
        self.notices = tuple(notes)
        self.request = request if is_new else _under_its_key(request, slot.entry)
        self._plan = plan
        self._journal = plan.journal
        self._chat = plan.chat
        self._slot = slot
        self._entry = slot.entry
        self._may_match = not plan.how.fresh  # another process may record it first
        self._replayed: Entry | None = None
        self._writer: EntryWriter | None = None
        self._is_writing = False

    @property
    def resumes(self) -> bool:
        return self.is_new and self._entry.resumes

    def play(self, record: TurnRecord) -> TurnRecord | None:
        if self.is_new or not self._entry.ended:
            return None
        try:
            with self._journal.lock:
                log = self._journal.entries.events(self._entry)
            for event in sources.as_played(log, self._entry.at):
                record.add(event)
        except NiuError:  # a run then fails with it, as a turn should
            return None
        if record.state.steps.overflowed:
            return None
        self._go_on_from(self._entry)
        return record

    def preview(self) -> tuple[str | None, str]:
        with self._journal.lock:
            placement = self._place()
            chat_id = placement.chat
            if above := self._above():
                chat_id = chat_id or (
                    "(new)" if self._chat.connection.backend.holds_history else None
                )
                restore_chat(
                    self._journal, self._chat.connection, chat_id or "", above, exactly=True
                )
            return chat_id, self._quote()[0] if placement.carries_chain else ""

    def earlier_usage(self) -> list[dict[str, Any]]:
        usages = []
        with self._journal.lock, suppress(ConfigError):
            entries = self._journal.entries
            entry = self._entry
            seen = {entry.id}
            while entry.is_retry and entry.replaces in entries.by_id and entry.replaces not in seen:
                entry = entries.by_id[entry.replaces]
                seen.add(entry.id)
                repairs = [e for e in entries.followers.get(entry.id, ()) if REPAIR_MARK in e.key]
                usages += [sources.fold(entries.events(e)).usage for e in (entry, *repairs)]
        return usages

    async def run(self, live: Source, request: Request, io: TurnIO) -> Ended:
        try:
            while True:
                if not self.is_new and (entry := await self._once_settled(io)):
                    return await self._from_the_file(entry, io)
                self._require_server()
                if placement := await once_unlocked(partial(self._claim, io)):
                    return await self._from_the_server(live, request, placement, io)
        except ConfigError as damage:
            raise damaged(damage) from None

    def as_deferred(self, io: TurnIO) -> Ended | None:
        entry = self._entry
        with self._journal.lock, suppress(ConfigError):
            kept = self._journal.entries.by_id.get(entry.replaces)
            is_undecided = entry.resumes and not entry.sent and self._plan.how.batch
            if is_undecided and kept and kept.status == "deferred":
                *progress, last = sources.as_played(self._journal.entries.events(kept), kept.at)
                for event in [e for e in progress if isinstance(e, Steps) or not io.state.askings]:
                    io.emit(event)
                assert isinstance(last, Ended)
                return last
        return None

    async def before_sending(self) -> None:
        # Until something is decided, the deferred turn has to stay the one that counts.
        if self._writer and not self._entry.resumes:
            await self._writer.before_sending()

    def note(self, event: Event, state: TurnState) -> None:
        if self._writer and self._is_writing:
            self._writer.note(event, state)
            self._is_writing = not state.ended

    async def commit(self, unless_repeated: Iterable[ToolCall]) -> None:
        def check() -> None:
            if at := self._approved_on(unless_repeated, but_own=True):
                said = f"Another process approved the same call on {moments.shown(at)}."
                raise ServiceError(
                    "conflict", said, "Only a person can repeat it."
                ).before_any_effect()

        if self._writer:
            await self._writer.before_sending()
            await self._writer.commit(check)

    def end(self, ended: Ended, state: TurnState) -> None:
        if self._writer:
            state = deepcopy(state)
            state.apply(ended)
            self.note(ended, state)

    async def settle(self) -> None:
        self._slot.is_over = True
        if self._writer:
            await self._writer.settle()
            self._writer = None
            self._journal.running.pop(self._entry.id, None)
            self._journal.file.claims.release(self._entry.id)

    def follow_up(self, request: Request) -> "EntryRecording":
        how = TurnOptions(batch=self._plan.how.batch)
        plan = replace(self._plan, how=how, keys=RequestKey.all_of(request), typed="")
        try:
            with self._journal.lock:
                self._journal.read()
                slot, is_new, _ = plan.find(request, Slot(self._entry, is_over=True))
        except ConfigError as damage:
            raise damaged(damage) from None
        self._slot.repair = slot
        return EntryRecording(plan, request, slot, is_new)

    def approved_on(self, calls: Iterable[ToolCall]) -> str:
        try:
            with self._journal.lock:
                self._journal.read()
                return self._approved_on(calls, but_own=False)
        except ConfigError:  # no decision can be written either, so none is sent
            return ""

    def once_more(self) -> "EntryRecording":
        return EntryRecording(self._plan, self.request, Slot(self._entry), is_new=False)

    def next_try(self, request: Request, state: TurnState, is_replay: bool) -> "EntryRecording":
        never_read = not self.is_new and not state.sent and state.recorded_at is None
        if never_read or (is_replay and state.status == "completed"):
            return self.once_more()
        with self._journal.lock:
            entries = self._journal.read()
            old = entries.by_id.get(self._entry.id)
            # A try that was never sent has replaced nothing, so the one before it still counts.
            replaced = old if old and old.sent else entries.by_id.get(self._entry.replaces)
            entry = self._plan.new_entry(
                request.key, entries.by_id.get(self._entry.above), replaced
            )
            entry.resumes = "deferred" in (state.status, replaced and replaced.status)
            entry.is_retry = bool(replaced) and not entry.resumes
            self._plan.use(entry, request)
        self._slot.entry = entry
        self._slot.repair = None
        self._slot.is_over = False
        again = EntryRecording(self._plan, request, self._slot, is_new=True)
        again._may_match = False
        again._replayed = old if is_replay else None
        return again

    def _above(self) -> Entry | None:
        return self._journal.entries.by_id.get(self._entry.above)

    def _place(self) -> placing.Placement:
        if self._replayed and self._replayed.chat:
            return placing.Placement(self._replayed.chat, self._replayed.carries_chain)
        read_only = self._plan.how.policy.read_only
        return placing.place(self._journal.entries, self._entry, self._chat, read_only)

    def _quote(self) -> tuple[str, Notice | None]:
        if self._chat.connection.backend.holds_history:
            return "", None
        return placing.quote(self._journal.entries, self._entry)

    def _claim(self, io: TurnIO) -> placing.Placement | None:
        """Look once more and write the first line, in one step. None if an entry now matches."""
        journal = self._journal
        entry = self._entry
        with journal.lock, journal.file.locked() as append:
            entries = journal.read()
            above = matching.entry_above(self._slot.above, entries)
            if entry.resumes:
                match = matching.earlier_reviewer(entries, entry)
            else:
                match = self._plan.match(entries, above, True) if self._may_match else None
            if match:
                self._take_over(match, is_new=False)
                return None
            entry.above = above.id if above else ""
            entry.root = (above.root or above.id) if above else entry.id
            placement = self._place()
            entry.chat = placement.chat or ""
            self._journal.file.claims.claim(entry.id)
            self._write_with(EntryWriter(journal, entry, is_new=True), io)
            append(entry.first_line())
        journal.asked += 1
        return placement

    def _take_over(self, entry: Entry, is_new: bool) -> None:
        self.is_new = is_new
        self._entry = entry
        self._slot.entry = entry
        self._plan.use(entry, self.request)

    def _write_with(self, writer: EntryWriter, io: TurnIO) -> None:
        self._writer = writer
        self._is_writing = True
        self._journal.running[self._entry.id] = io

    async def _from_the_server(
        self, live: Source, request: Request, placement: placing.Placement, io: TurnIO
    ) -> Ended:
        try:
            return await live(await self._go_to(placement, request, io), io)
        except ServiceError as error:
            is_forgotten = error.code == "not_found" and not io.state.sent and self._entry.above
            if not (is_forgotten and placement.chat and not self._replayed):
                raise
            with self._journal.lock:
                read_only = self._plan.how.policy.read_only
                if not placing.can_be_left(
                    self._journal.read(), self._entry, self._chat, read_only
                ):
                    raise _gone(error) from None
        return await live(await self._go_to(placing.Placement(None, True), request, io), io)

    async def _go_to(self, placement: placing.Placement, request: Request, io: TurnIO) -> Request:
        """Make the chat ready, and return the request as it is sent."""
        connection = self._chat.connection
        chat_id = placement.chat
        if not chat_id and connection.backend.holds_history:
            chat_id = await connection.backend.new_chat()
        self._chat.move_to(chat_id)
        io.emit(Placed(chat_id or "", connection.backend.is_sandbox))
        quote = ""
        notice = placement.notice
        with self._journal.lock:
            entries = self._journal.read()
            last = entries.last_sent(self._entry.server, chat_id or "")
            if chat_id and (last := self._above() or (last if self._chat.pinned else None)):
                connection.to_restore.pop(chat_id, None)
                restore_chat(self._journal, connection, chat_id, last, not self._chat.pinned)
            if placement.carries_chain and self._writer:
                self._writer.fields["carries_chain"] = True
                quote, notice = self._quote()
            deferred = entries.by_id.get(self._entry.replaces) if self._entry.resumes else None
            log = entries.events(deferred) if deferred else []
        if notice:
            io.emit(notice)
        if self._entry.resumes:
            if not self._entry.above:
                connection.to_restore.pop(chat_id or "", None)
                connection.backend.restore(chat_id or "", [], None)
            return replace(request, resumes=sources.take_up(log, io))
        return replace(request, prompt=quote + request.prompt)

    async def _once_settled(self, io: TurnIO) -> Entry | None:
        """Wait for whoever is asking this turn. None if they sent nothing, so that it is ours."""
        journal = self._journal
        while other := journal.running.get(self._entry.id):
            await self._wait_for(other)
        if not self._entry.ended and self._journal.file.claims.is_claimed(self._entry.id):
            io.emit(Notice("progress", "asked_elsewhere"))
            while self._journal.file.claims.is_claimed(self._entry.id):
                await asyncio.sleep(CLAIM_POLL)
            io.emit(Notice("progress"))
        with journal.lock:
            journal.catch_up()
            entries = journal.read()
            entry = entries.by_id.get(self._entry.id, self._entry)
            if entry.sent:
                return entry
            replaced = entries.by_id.get(entry.replaces)
            self._take_over(self._plan.new_entry(self.request.key, None, replaced), is_new=True)
            self._entry.resumes = entry.resumes
            return None

    async def _wait_for(self, other: Any) -> None:
        """Its cell was run again while the turn still runs. Its cards count as ahead of ours."""
        queue = self._chat.unfinished
        queue.insert(0, other)
        try:
            await other.finished.wait_on_the_loop()
        finally:
            if other in queue:
                queue.remove(other)

    async def _from_the_file(self, entry: Entry, io: TurnIO) -> Ended:
        with self._journal.lock:
            log = self._journal.entries.events(entry)
        self._go_on_from(entry)
        if entry.ended:
            *progress, last = sources.as_played(log, entry.at)
            for event in progress:
                io.emit(event)
            assert isinstance(last, Ended)
            return last
        self._require_server()
        sources.restore_place(log, io)
        attended = self._plan.how.attended
        try:
            ended = await sources.look_up(self._chat, io)
        except ServiceError:
            sources.restore_asks(log, self._chat, io, False, attended)
            raise
        sources.restore_asks(log, self._chat, io, ended is None, attended)
        self._entry = entry
        self._journal.file.claims.claim(entry.id)
        self._write_with(EntryWriter(self._journal, entry, is_new=False), io)
        was_given_up = entry.was_lost or "gone_on" in io.state.notices
        return await sources.follow(self._chat, ended, self.request, io, waits=not was_given_up)

    def _go_on_from(self, entry: Entry) -> None:
        """Leave the chat as this turn left it. It is rebuilt only once someone needs it."""
        connection = self._chat.connection
        if entry.chat:
            self._chat.move_to(entry.chat)
        if entry.chat and (connection.sandbox or connection.backend.holds_history):
            restore = partial(restore_chat, self._journal, connection, entry.chat, entry)
            connection.to_restore[entry.chat] = restore
        if entry.ended:
            self._journal.read_back.add(entry.id)

    def _require_server(self) -> None:
        if why := self._plan.why_not_ask:
            name = self._journal.file.path.name
            raise offline.not_recorded(f"{name} does not hold this turn's answer. {why}")

    def _approved_on(self, calls: Iterable[ToolCall], but_own: bool) -> str:
        plan = self._plan
        entries = self._journal.entries
        return repeats.approved_on(entries, self._entry, plan.visit, plan.execution, calls, but_own)


def _under_its_key(request: Request, entry: Entry) -> Request:
    chosen = request.chosen_key if request.chosen_key == entry.key else None
    return replace(request, chosen_key=chosen, random_key=entry.key)


def _gone(error: ServiceError) -> ServiceError:
    advice = (
        "The server seems to have forgotten this chat. It is not quoted into a new one, since it "
        "was named or has run a tool unasked. Start one with --new, or with a new Chat."
    )
    parts: dict[str, Any] = error.parts() | {"advice": advice, "next_step": "new_chat"}
    return ServiceError(**parts)
