"""One turn under a journal: whether it is recorded, cut off or new, and what follows from that."""

import asyncio
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from ...core.errors import ConfigError, NiuError, ServiceError
from ...core.moments import now
from ...core.turn import effects
from ...core.turn.events import Ended, Event
from ...core.turn.identity import SANDBOX, AgentIdentity
from ...core.turn.record import TurnRecord
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...core.turn.steps import ToolCall
from ...engine.decisions import Policy
from ...engine.shared_chat import SharedChat
from ...engine.source import Source, TurnIO
from ...runtime import offline
from ..store.entries import Entries, Entry, RequestKey
from . import sources
from .journal import Journal
from .matching import CellRun
from .writer import EntryWriter


@dataclass(frozen=True)
class Use:
    """How one call uses a journal."""

    journal: Journal
    fresh: bool = False
    attended: bool = False
    cell: CellRun | None = None
    no_server: str = ""  # why the notebook's server is out of reach, if none was chosen
    follows: bool = (
        False  # the client adds it below a turn, perhaps after that one's cell has ended
    )
    passing: bool = False  # it stands only until the next batch

    def __call__(self, chat: SharedChat, request: Request, policy: Policy) -> "EntryRecording":
        with self.journal.lock:
            return _plan(self, chat, request, policy)

    def for_a_batch(self, execution: object) -> "Use":
        """With no cell id to tell that it is run again, each execution is a run of its own."""
        if self.cell:
            return self
        with self.journal.lock:
            self.journal.this_pass.release_batch_entries(execution)
        return replace(self, passing=True)


class EntryRecording:
    def __init__(
        self, use: Use, chat: SharedChat, request: Request, entry: Entry, is_new: bool
    ) -> None:
        self.request = request
        self._use = use
        self._journal = use.journal
        self._chat = chat
        self._entry = entry
        self.is_new = is_new
        self._writer: EntryWriter | None = None

    def play(self, record: TurnRecord) -> TurnRecord | None:
        if self.is_new or not self._entry.ended or self._entry.id in self._journal.running:
            return None
        try:
            log = self._journal.events_of(self._entry)
            for event in sources.as_played(log, self._entry.at):
                record.add(event)
        except NiuError:  # a run then fails with it, as a turn should
            return None
        if record.state.steps.overflowed:
            return None
        self._go_on_from(self._entry, record.state)
        return record

    def _read(self) -> tuple[Entry, list[Event]]:
        with self._journal.lock:
            entries = self._journal.read()
            entry = entries.by_id.get(self._entry.id, self._entry)
            return entry, entries.events(entry)

    def _go_on_from(self, entry: Entry, state: TurnState) -> None:
        """Leave the chat as this turn left it."""
        self._chat.move_to(entry.chat)
        self._restore_sandbox_chat()
        self._chat.connection.backend.restore(entry.chat, self.request, state)
        if entry.ended:
            self._journal.read_back.add(entry.id)

    async def run(self, live: Source, request: Request, io: TurnIO) -> Ended:
        try:
            if self.is_new:
                return await self._from_the_server(live, request, io)
            return await self._from_the_file(request, io)
        except ConfigError as damage:
            raise ServiceError("journal_damaged", str(damage)) from None

    async def _from_the_server(self, live: Source, request: Request, io: TurnIO) -> Ended:
        self._require_server()
        self._restore_sandbox_chat()
        writer = EntryWriter(self._journal, self._entry, is_new=True)
        writer.begin()
        self._record(writer, io)
        self._journal.asked += 1
        return await live(request, io)

    def note(self, event: Event, state: TurnState) -> None:
        if self._writer:
            self._writer.note(event, state)
            if state.ended:
                self._writer = None
                del self._journal.running[self._entry.id]

    def commit(self, state: TurnState) -> None:
        if self._writer:
            self._writer.commit(state)

    def end(self, ended: Ended, state: TurnState) -> None:
        if self._writer:
            state = deepcopy(state)
            state.apply(ended)
            self.note(ended, state)

    def follow_up(self, request: Request) -> "EntryRecording":
        use = replace(self._use, fresh=False, attended=False, follows=True)
        return use(self._chat, request, Policy())

    def approved_on(self, calls: Iterable[ToolCall]) -> str:
        """When one of the calls was approved in this chat, or in a turn whose place this takes."""
        with self._journal.lock:
            entries = self._journal.read()
            earlier = (each for call in calls for each in entries.approvals.get(call.digest, ()))
            return max((at for entry, at in earlier if self._repeats(entry, entries)), default="")

    def next_try(self, request: Request, state: TurnState, is_replay: bool) -> "EntryRecording":
        never_read = not self.is_new and not state.sent and state.recorded_at is None
        if never_read or (is_replay and state.status == "completed"):
            return EntryRecording(self._use, self._chat, self.request, self._entry, is_new=False)
        with self._journal.lock:
            old = self._entry
            server = self._chat.connection.backend.identity  # it may be corrected
            new = Entry(_new_id(), now(), server, old.question, request.key, old.profile)
            new.cell = old.cell
            new.above = old.above
            new.nth = old.nth
            was_written = old.id in self._journal.read().by_id
            new.replaces = old.id if was_written else old.replaces
            new.had_callback = old.had_callback
            self._journal.this_pass.swap(old, new, self._journal.this_pass.chain(self._chat))
        return EntryRecording(self._use, self._chat, request, new, is_new=True)

    def _record(self, writer: EntryWriter, io: TurnIO) -> None:
        self._writer = writer
        self._journal.running[self._entry.id] = io

    async def _from_the_file(self, request: Request, io: TurnIO) -> Ended:
        while other := self._journal.running.get(self._entry.id):
            await self._wait_for(other)
        entry, log = self._read()
        self._go_on_from(entry, sources.fold(log))
        if entry.ended:
            *progress, last = sources.as_played(log, entry.at)
            for event in progress:
                io.emit(event)
            assert isinstance(last, Ended)
            return last
        self._require_server()
        sources.restore_place(log, io)
        try:
            ended = await sources.look_up(self._chat, io)
        except ServiceError:
            sources.restore_asks(log, self._chat, io, False, self._use.attended)
            raise
        sources.restore_asks(log, self._chat, io, ended is None, self._use.attended)
        self._record(EntryWriter(self._journal, entry, is_new=False), io)
        return await sources.follow(self._chat, ended, request, io)

    async def _wait_for(self, other: Any) -> None:
        """Its cell was run again while the turn still runs. Its cards count as ahead of ours."""
        queue = self._chat.unfinished
        queue.insert(0, other)
        try:
            await asyncio.shield(asyncio.wrap_future(other.finished))
        finally:
            if other in queue:
                queue.remove(other)

    def _require_server(self) -> None:
        if why := self._use.no_server or offline.reason():
            name = self._journal.file.path.name
            raise offline.not_recorded(f"{name} does not hold this turn's answer. {why}")

    def _restore_sandbox_chat(self) -> None:
        """The built-in sandbox went with the last kernel, and its chats with it."""
        sandbox = self._chat.connection.sandbox
        chat_id = self._chat.id
        if not sandbox or not chat_id:
            return
        from ...sandbox.server import service_of

        if chat_id in service_of(sandbox).chats:
            return
        with self._journal.lock:
            entries = self._journal.read()
            turns = entries.chats.get((self._entry.server, chat_id), [])
            ended = [entry for entry in turns if entry.ended]
            said = [(e.question.prompt, sources.fold(entries.events(e)).text) for e in ended]
        if turns:
            service_of(sandbox).restore(chat_id, said)

    def _repeats(self, earlier: Entry, entries: Entries) -> bool:
        own = self._entry
        standing = self._journal.this_pass.standing
        if earlier.server._replace(variant="") != own.server._replace(variant=""):
            return False
        if earlier.id in (own.id, own.replaces) or earlier.chat == self._chat.id:
            return True
        if earlier.id in standing:
            return False
        # With no cell ids, any turn that has left the notebook may be the one that was edited.
        if earlier.question == own.question or not (earlier.cell and own.cell):
            return True
        cells = {own.cell, *(e.cell for e, _ in self._journal.this_pass.chain(self._chat))}
        return any(e.cell in cells for e in entries.chats[earlier.server, earlier.chat])


def _plan(use: Use, chat: SharedChat, request: Request, policy: Policy) -> EntryRecording:
    journal = use.journal
    profile = chat.connection.profile
    entries = journal.read()
    question = RequestKey.of(request)
    server = chat.connection.backend.identity
    if use.no_server and not journal.has_real_server:
        use = replace(use, no_server="")
    if chat.id and not journal.this_pass.knows(chat):
        chat.pinned = True  # it holds turns that no entry knows of
    if not use.follows:
        journal.this_pass.enter(use.cell)
    chain = journal.this_pass.chain(chat)
    if use.passing and not use.follows:
        journal.this_pass.passing.append(chain)
    match = _match(use, chat, question, entries)
    can_ask = not (use.no_server or offline.reason())
    if match and not use.fresh and not (can_ask and _is_asked_again(match, use, policy)):
        journal.this_pass.stand(match, chain, use.cell)
        chosen = request.chosen_key if request.chosen_key == match.key else None
        request = replace(request, chosen_key=chosen, random_key=match.key)
        return EntryRecording(use, chat, request, match, is_new=False)
    if use.fresh and not match and not use.cell:
        match = _asked_earlier(journal, server, question)
    entry = Entry(_new_id(), now(), server, question, request.key, profile.name)
    entry.cell = use.cell.id if use.cell else ""
    entry.above = chain[-1][0].id if chain else ""
    entry.nth = match.nth if match else len(journal.this_pass.standing_for(question))
    entry.replaces = match.id if match else ""
    entry.had_callback = bool(policy.on_action)
    if use.fresh:
        journal.asked_fresh.add(entry.id)
    journal.this_pass.stand(entry, chain, use.cell)
    return EntryRecording(use, chat, request, entry, is_new=True)


def _match(use: Use, chat: SharedChat, question: RequestKey, entries: Entries) -> Entry | None:
    profile = chat.connection.profile
    this_pass = use.journal.this_pass
    servers = [chat.connection.backend.identity]
    name = ""
    if use.no_server:
        agent, name = ("", "") if profile.sandbox else (profile.agent, profile.name)
        real = (server for server in entries.servers if server.address != SANDBOX)
        servers = [server for server in real if agent in ("", server.agent)]

    def accepts(entry: Entry) -> bool:
        in_its_chat = not chat.pinned or entry.chat == chat.id
        return in_its_chat and name in ("", entry.profile)

    return this_pass.find(entries, servers, question, this_pass.chain(chat), use.cell, accepts)


def _asked_earlier(journal: Journal, server: AgentIdentity, question: RequestKey) -> Entry | None:
    """With no cell to run again, fresh=True means the same call from earlier in this pass."""
    same = journal.this_pass.standing_for(question)
    taken = journal.asked_fresh
    return next((e for e in same if e.server == server and e.id not in taken), None)


def _is_asked_again(entry: Entry, use: Use, policy: Policy) -> bool:
    """Whether its end is not final: it did nothing, or only lacked someone to decide."""
    if not entry.ended or not entry.may_be_open:
        return False
    state = sources.fold(use.journal.read().events(entry))
    if state.status != "completed" and "no_way_to_decline" not in state.notices:
        return effects.safe_to_retry(state)
    allowed = policy.allow | policy.allow_unattended
    new_callback = bool(policy.on_action) and not entry.had_callback
    return any(
        use.attended
        or (not made.ask.person_only and (new_callback or made.ask.covered_by(allowed)))
        for made in state.decisions
        if made.reply.by == "nobody"
    )


def _new_id() -> str:
    return uuid4().hex[:16]
