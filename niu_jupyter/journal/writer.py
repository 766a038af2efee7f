"""Writes one turn's lines: each intent before it is acted on, and the result once.

An intent says that the turn or a decision is about to be sent. Nothing here blocks the loop on the
file's lock. An intent awaits the lock. Any other line that cannot be written at once becomes a
pending write, and is tried again.
"""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from ..core.errors import ConfigError, NiuError, ServiceError
from ..core.jsons import JsonObject
from ..core.secrets import scrubbed
from ..core.turn import codec, effects, events
from ..core.turn.events import Event
from ..core.turn.state import TurnState
from ..runtime import loop
from .opened import OpenJournal
from .store import states
from .store.entries import Entry
from .store.file import Locked

T = TypeVar("T")
LOCK_SECONDS = 10
LOCK_POLL = 0.005
RETRY_SECONDS = 1


async def once_unlocked(work: Callable[[], T]) -> T:
    """Do work that takes the file's lock. Raise Locked if another process keeps it too long."""
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            return work()
        except Locked:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(LOCK_POLL)


class EntryWriter:
    """Stores one turn, in four steps: `claim`, then `note` and `commit`, and last `close`."""

    @classmethod
    def claim(
        cls, journal: OpenJournal, still_to_ask: Callable[[], Entry | None]
    ) -> "EntryWriter | None":
        """Begin the entry that `still_to_ask` gives under the file's lock, if it gives one."""
        with journal.lock, journal.file.locked() as append:
            if not (entry := still_to_ask()):
                return None
            journal.file.claims.claim(entry.id)
            try:
                append(entry.first_line())
            except ServiceError:
                journal.file.claims.release(entry.id)
                raise
            return cls(journal, entry, is_new=True)

    @classmethod
    def take_over(cls, journal: OpenJournal, entry: Entry) -> "EntryWriter":
        """Claim an entry whose process has died, to store how it ended."""
        journal.file.claims.claim(entry.id)
        return cls(journal, entry, is_new=False)

    def __init__(self, journal: OpenJournal, entry: Entry, is_new: bool) -> None:
        self.fields: dict[str, Any] = {}  # for the next line
        self._journal = journal
        self._entry = entry
        self._is_new = is_new
        self._unwritten: list[Event] = []
        self._chat = "" if is_new else entry.chat  # as last written
        self._chat_now = ""
        self._has_ended = False
        self._messages: list[JsonObject] = []  # of the last snapshot that was written
        self._changes: set[str] = set()  # the variables that its calls are known to change
        self._takes_no_more = False
        self._written: list[JsonObject] = [json.loads(text) for _, text in entry.lines]

    def note(self, event: Event, state: TurnState) -> None:
        """Store an event that the state has taken. It never raises."""
        if self._takes_no_more:
            return
        self._takes_no_more = state.ended
        with self._journal.lock:
            self._chat_now = state.chat_id or ""
            self._entry.chat = self._chat_now or self._entry.chat
            match event:
                case events.HistorySnapshot():
                    # The newest one is written with the next ask, so that a kill cannot lose it.
                    self._unwritten = [
                        e for e in self._unwritten if not isinstance(e, events.HistorySnapshot)
                    ]
                    self._unwritten.append(event)
                case events.Placed() | events.Found():
                    self._unwritten.append(event)
                case events.Decided(key, reply):
                    self._unwritten.append(event)
                    ask = state.askings[key].ask
                    if reply.yes and reply.by != "read_only":
                        calls = (*ask.tools, *ask.approved_by(reply))
                        self._add_to("approves", {call.digest: reply.at for call in calls})
                case events.Delivered(key):
                    self._take_back(state, key)
                    self._unwritten.append(event)
                    if self._entry.sent:
                        self._write_soon()
                case events.Started() | events.Asked() if (
                    self._entry.resumes and not self._entry.sent
                ):
                    # Not written until something is decided, so that only looking at a deferred
                    # call adds no more than the entry's first line.
                    self._unwritten.append(event)
                case events.Started() | events.Asked():
                    self._write_soon(event)
                case events.Ended() if self._entry.sent:
                    self._end(event, state)

    async def commit(self, check: Callable[[], None] | None = None) -> None:
        """Store that the turn is being sent, or raise ServiceError.

        For a decision, give a `check`, which runs under the file's lock. All that was noted then
        reaches the disk, so that it survives even the loss of the machine.
        """
        if not self._entry.sent:
            await once_unlocked(lambda: self._write(events.Sent()))
            self._entry.sent = True
        if check:
            await once_unlocked(lambda: self._write(check=check))
            await asyncio.to_thread(self._journal.file.sync)

    def note_as_sent(self) -> None:
        """Store with the next line that the turn was sent. Without one, it is asked again."""
        if not self._entry.sent:
            self._unwritten.append(events.Sent())
            self._entry.sent = True

    async def close(self) -> None:
        """Wait for any pending write, and release the claim.

        If the write still fails, it is logged and stays pending.
        """
        try:
            if self._write_late in self._journal.pending_writes:
                await once_unlocked(self._write_late)
        except NiuError as error:
            said = "A turn's end is not recorded yet. It will be, once that is possible. %s"
            logging.getLogger("niu_jupyter").warning(said, error)
        self._journal.file.claims.release(self._entry.id)

    def _end(self, ended: events.Ended, state: TurnState) -> None:
        """Write the turn's result, and withdraw the approvals that a deferred turn never used."""
        self._has_ended = True
        for asking in effects.deferred_asks(state):
            calls = asking.ask.approved_by(asking.reply) if asking.reply else ()
            self._add_to(
                "takes_back", {call.digest: "" for call in (*asking.ask.tools, *calls) if calls}
            )
        if self._is_new or ended.by_server:
            self._entry.sent = state.sent
            self._write_soon(*_result(ended, state))
        elif state.error and state.error.code == "turn_lost" and not self._entry.was_lost:
            self.fields["lost"] = True
            self._write_soon()

    def note_reads(self, reads: dict[str, str], changed: set[str]) -> None:
        """Add to the next line what the turn has read since the last, and what calls changed."""
        with self._journal.lock:
            self._add_to("reads", {n: d for n, d in reads.items() if n not in self._entry.reads})
            self._entry.reads |= reads
            if new := changed - self._changes:
                self.fields["changes"] = sorted({*self.fields.get("changes", ()), *new})
                self._changes |= new

    def _add_to(self, field: str, calls: dict[str, str]) -> None:
        if calls:
            self.fields[field] = self.fields.get(field, {}) | calls

    def _take_back(self, state: TurnState, key: str) -> None:
        """Withdraw an approval that certainly did not arrive, so that it makes no repeat."""
        asking = state.askings[key]
        if asking.error and asking.reply is None and not asking.ask.approved_on:
            self._add_to("takes_back", {call.digest: "" for call in asking.ask.tools})

    def _write_soon(self, *more: Event) -> None:
        """Write now if possible, and otherwise keep trying in the background."""
        self._unwritten += more
        try:
            self._write()
        except NiuError:
            if self._write_late not in self._journal.pending_writes:
                self._journal.pending_writes[self._write_late] = None
                loop.submit(self._keep_trying())

    def _write_late(self) -> None:
        self._write()

    async def _keep_trying(self) -> None:
        while self._write_late in self._journal.pending_writes:
            await asyncio.sleep(RETRY_SECONDS)
            if self._write_late in self._journal.pending_writes:
                with suppress(NiuError):
                    self._write()

    def _write(self, *intent: Event, check: Callable[[], None] = lambda: None) -> None:
        """Append one line with all that is unwritten, after `check` has passed under the lock."""
        journal = self._journal
        with journal.lock:
            if intent or self._unwritten or self.fields:
                with journal.file.locked() as append:
                    try:
                        self._restore_lost_lines(append)
                        check()
                    except ConfigError as damage:
                        if not self._has_ended:  # a result is paid for, so it is kept even so
                            raise damaged(damage).before_any_effect() from None
                    place = (
                        {"chat": self._chat_now} if self._chat_now not in ("", self._chat) else {}
                    )
                    encoded = list(map(self._encoded, [*self._unwritten, *intent]))
                    record = {"turn": self._entry.id, **place, **self.fields, "events": encoded}
                    known = journal.entries.by_id.get(self._entry.id)
                    if known and known.is_stub:  # it was forgotten, so only its digests may stay
                        append({"turn": "", "approves": self.fields.get("approves", {})})
                    else:
                        append(record)
                for event in self._unwritten:
                    if isinstance(event, events.HistorySnapshot):
                        self._messages = event.messages
                self._unwritten = []
                self.fields = {}
                self._chat = self._chat_now or self._chat
                self._written.append(record)
                if self._has_ended:  # or else a later edit of the file could pass for this line
                    with suppress(ConfigError):
                        journal.read()
            journal.pending_writes.pop(self._write_late, None)

    def _encoded(self, event: Event) -> JsonObject:
        encoded = codec.encode(event)
        if isinstance(event, events.HistorySnapshot):
            encoded = states.with_only_new_messages(encoded, self._messages)
        entries = self._journal.entries
        above = entries.by_id.get(self._entry.above)
        if isinstance(event, events.HistorySnapshot) and event.state and above and above.ended:
            with suppress(ValueError, LookupError):
                return states.as_change(scrubbed(encoded), entries.state_after(above.id))
        return encoded

    def _restore_lost_lines(self, append: Callable[[JsonObject], None]) -> None:
        """Append this turn's earlier lines again if the file has lost them.

        git may have replaced the file since the turn began, and its next line needs the others.
        """
        known = self._journal.read().by_id.get(self._entry.id)
        if known is None:
            append(self._entry.first_line())
        if not (known and known.ended):
            for record in self._written[len(known.lines) if known else 0 :]:
                append(record)


def damaged(damage: ConfigError) -> ServiceError:
    """Return the error with which a turn fails when its journal is damaged."""
    return ServiceError("journal_damaged", str(damage))


def _result(ended: events.Ended, state: TurnState) -> list[Event]:
    """Return the few events that sum up the whole turn, which are stored in place of its stream."""
    result: list[Event] = [] if state.sent else [events.Sent(False)]
    if state.earlier_effects:
        result.append(events.Found(state.sought_key, state.earlier_effects))
    if state.steps.rows:
        result.append(events.Steps(tuple(state.steps.rows)))
    result += [*state.images, *map(events.CodeRan, state.code_runs)]
    result += [each for each in state.notices.values() if each not in state.opened.notices]
    whole = replace(ended, text=state.text, message_id=state.message_id, error=state.error)
    return [*result, replace(whole, steps=(), order=tuple(state.order))]
