"""Decides, before a turn starts, whether an entry answers it or it has to be asked."""

from dataclasses import dataclass, field, replace
from uuid import uuid4

from ...core.chat.identity import SANDBOX, AgentIdentity
from ...core.moments import now
from ...core.secrets import masked
from ...core.text import one_line
from ...core.turn import effects
from ...core.turn.events import Notice
from ...core.turn.request import Request
from ...engine.conversation import TurnOptions
from ...engine.shared_chat import SharedChat
from ...runtime import offline
from ..store.entries import Entries, Entry, RequestKey, digest_of
from . import matching
from .journal import OpenJournal
from .page import CellRun, Slot, Visit
from .sources import fold

PROMPT_SHOWN = 80


@dataclass
class TurnPlan:
    """Where one turn stands in a journal. Its methods need the journal's lock."""

    journal: OpenJournal
    chat: SharedChat
    how: TurnOptions
    visit: Visit
    execution: str
    keys: list[RequestKey]
    no_server: str  # why the notebook's server is out of reach, if none was chosen
    typed: str = field(repr=False)  # the prompt, with only its own connection's keys masked

    @property
    def why_not_ask(self) -> str:
        return self.no_server or offline.reason()

    @property
    def server(self) -> AgentIdentity:
        identity = self.chat.connection.backend.identity
        address = masked(identity.address)  # as the file holds it
        return identity if address == identity.address else identity._replace(address=address)

    def new_entry(self, key: str, above: Entry | None, replaces: Entry | None) -> Entry:
        profile = self.chat.connection.profile.name
        entry = Entry(uuid4().hex[:16], now(), self.server, self.keys[0], key, profile)
        entry.cell = self.visit.cell
        entry.typed = digest_of(self.typed) if self.typed not in ("", self.keys[0].prompt) else ""
        entry.above = above.id if above else ""
        entry.replaces = replaces.id if replaces else ""
        entry.resumes = bool(replaces and replaces.status == "deferred") and not self.how.fresh
        entry.is_retry = bool(replaces) and not (self.how.fresh or entry.resumes)
        entry.had_callback = bool(self.how.policy.on_action)
        return entry

    def use(self, entry: Entry, request: Request) -> None:
        self.visit.used[entry.id] = self.execution
        if request.files:
            self.journal.page.requests[entry.id] = replace(request, chosen_key=entry.key)

    def match(
        self, entries: Entries, above: Entry | None, final_only: bool = False
    ) -> Entry | None:
        def accepts(entry: Entry) -> bool:
            return self._accepts(entry) and not (final_only and self.is_asked_again(entries, entry))

        at = above.id if above else ""
        # Another process may have known more keys than this one, or fewer, and so masked others.
        prompts = [
            self.keys[0].prompt,
            *([self.typed, digest_of(self.typed)] if self.typed else []),
        ]
        keys = [key._replace(prompt=each) for each in dict.fromkeys(prompts) for key in self.keys]
        places = [(server, key, at) for server in self._servers(entries) for key in keys]
        return matching.take(entries, self.visit, places, accepts)

    def is_asked_again(self, entries: Entries, entry: Entry) -> bool:
        """Whether its end is not final: it did nothing, or only lacked someone to decide."""
        is_plain = entry.status == "completed" and not entry.lacked_a_person
        if is_plain or not entry.ended or self.why_not_ask:
            return False
        state = fold(entries.events(entry))
        if state.status != "completed" and matching.is_gone_on_with(entries, entry):
            return False
        policy = self.how.policy
        allowed = policy.allow | policy.allow_unattended | policy.read_only
        if state.status == "deferred":
            has_a_rule = any(each.ask.covered_by(allowed) for each in effects.put_off(state))
            return self.how.attended or bool(policy.on_action) or has_a_rule
        if state.status != "completed" and "no_way_to_decline" not in state.notices:
            return effects.safe_to_retry(state)
        has_new_callback = bool(policy.on_action) and not entry.had_callback
        return any(
            self.how.attended
            or made.ask.is_among(policy.read_only)
            or (not made.ask.person_only and (has_new_callback or made.ask.covered_by(allowed)))
            for made in state.decisions
            if made.reply.by == "nobody"
        )

    def above(self, entries: Entries, prompt: str) -> tuple[Slot | None, list[Notice]]:
        """Return the turn that this one follows, and a note if that could surprise the user."""
        page = self.journal.page
        servers = self._servers(entries)
        slot = page.tip(self.visit, self.chat, by_place=self.how.follows_the_page)
        if slot and not page.knows(self.chat) and slot.entry.server not in servers:
            slot = None  # the journal knows this cell's place only on another server
        above = matching.entry_above(slot, entries)
        if not self.chat.pinned and (
            named := matching.to_go_on_with(entries, self.visit, servers, prompt, above)
        ):
            return Slot(named, is_over=True), [_about("follows", named)]
        is_alone = self.how.follows_the_page and self.visit.cell and not self.visit.in_page_order
        if is_alone and slot and above and slot.entry.id != page.last_shown.get(self.server):
            return slot, [_about("follows", slot.entry)]
        return slot, []

    def find(self, request: Request, above: Slot | None) -> tuple[Slot, bool, list[Notice]]:
        """Return the turn's slot, whether it has to be asked, and any notes on a recorded one."""
        entries = self.journal.entries
        last = matching.entry_above(above, entries)
        match = self.match(entries, last)
        is_off_chain = bool(above and above.is_off_chain)
        if not match and self.why_not_ask and not self.how.fresh:
            servers = self._servers(entries)
            match = matching.with_another_chain(
                entries, self.visit, servers, self.keys, last, self._accepts
            )
            is_off_chain = True
        if match and not self.how.fresh and not self.is_asked_again(entries, match):
            slot = Slot(match, above, is_over=match.ended, is_off_chain=is_off_chain)
            self._stand(match, request)
            return slot, False, self._notes_on(entries, slot)
        stale = self.journal.page.stale[self.server, self.keys[0]] if not self.visit.cell else None
        if self.how.fresh and not match and stale:
            match = stale.popleft()
            above = _above_its_place(match, above)
            last = matching.entry_above(above, entries)
        if match:
            self.use(match, request)
        entry = self.new_entry(request.key, last, match)
        self._stand(entry, request)
        return Slot(entry, above), True, self._notes_on_new(entries, entry)

    def _stand(self, entry: Entry, request: Request) -> None:
        self.use(entry, request)
        if not self.visit.cell and not self.how.fresh and not self.how.batch:
            self.journal.page.stale[entry.server, self.keys[0]].append(entry)

    def _notes_on(self, entries: Entries, slot: Slot) -> list[Notice]:
        entry = slot.entry
        notes = []
        if slot.is_off_chain:
            notes.append(_about("recorded_after", entries.by_id.get(entry.above)))
        elif not (entry.saw_only_chain or self.why_not_ask):
            notes.append(Notice("chain", "seen_others"))
        if entry.status != "completed" and matching.is_gone_on_with(entries, entry):
            notes.append(Notice("gone_on", "gone_on"))
        return notes

    def _notes_on_new(self, entries: Entries, entry: Entry) -> list[Notice]:
        earlier = entries.newest_of_cell.get(entry.cell) if entry.cell else None
        is_alone = self.how.follows_the_page and not self.visit.in_page_order
        lost_its_place = is_alone and earlier and earlier.above and not entry.above
        same = entries.with_prompt(entry.request.prompt)
        others = (e for e in same if e.server != entry.server or e.request not in self.keys)
        has_changed = not entry.replaces and any(
            e.status == "deferred" and entries.counts(e) for e in others
        )
        return [_about("follows", None)] * bool(lost_its_place) + [
            Notice("deferred", "other_agent")
        ] * has_changed

    def _servers(self, entries: Entries) -> list[AgentIdentity]:
        if not self.no_server:
            return [self.server]
        profile = self.chat.connection.profile
        agent = "" if profile.sandbox else profile.agent
        real = (server for server in entries.servers if server.address != SANDBOX)
        return [server for server in real if agent in ("", server.agent)]

    def _accepts(self, entry: Entry) -> bool:
        profile = self.chat.connection.profile
        name = profile.name if self.no_server and not profile.sandbox else ""
        in_its_chat = not self.chat.pinned or entry.chat == self.chat.id
        return in_its_chat and name in ("", entry.profile)


def begin_plan(
    journal: OpenJournal,
    chat: SharedChat,
    request: Request,
    how: TurnOptions,
    cell: CellRun | None,
    no_server: str,
    typed: str,
) -> TurnPlan:
    page = journal.page
    if chat.id and not page.knows(chat):
        chat.pinned = True  # it holds turns that no entry knows of
    visit = page.enter_batch(page.enter(cell), how.batch) if how.batch else page.enter(cell)
    no_server = no_server if no_server and journal.has_real_server else ""
    execution = cell.execution if cell else ""
    keys = RequestKey.all_of(request)
    typed = chat.connection.redactor.masked(typed)
    return TurnPlan(journal, chat, how, visit, execution, keys, no_server, typed)


def _above_its_place(replaced: Entry, tip: Slot | None) -> Slot | None:
    """With no cell ids, a fresh turn would otherwise stand below the one that it replaces."""
    slot = tip
    while slot and slot.entry.id != replaced.id:
        slot = slot.above
    return slot.above if slot else tip


def _about(code: str, entry: Entry | None) -> Notice:
    prompt = one_line(entry.request.prompt, PROMPT_SHOWN) if entry else ""
    return Notice(code, code, {"prompt": prompt})
