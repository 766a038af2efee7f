"""What a journal's lines say: one entry for each turn, and the ways to find one.

A turn's first line has its request. Its later lines have events, which are decoded only when the
turn is used, so that a large journal opens quickly.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

from ...core import digests, released
from ...core.calls.actions import Earlier
from ...core.chat.identity import AgentIdentity
from ...core.errors import ConfigError
from ...core.jsons import JsonObject
from ...core.secrets import masked, scrubbed
from ...core.text import as_text, one_line
from ...core.turn import codec, effects
from ...core.turn.events import Ended, Event, Steps
from ...core.turn.request import REPAIR_MARK, Request
from ..playback import fold
from . import states
from .file import JournalFile

COMMON = 100  # a value that more rows share is no way to find one of them
LONGEST_RESULT = 1_000  # characters of an earlier call's result that a repeat shows


class RequestKey(NamedTuple):
    """All of a request that can change its answer."""

    prompt: str
    permission_mode: str
    metadata: str
    stream: bool
    chosen_key: str
    extras: str = ""  # a digest of its tools and files

    @classmethod
    def all_of(cls, request: Request) -> tuple["RequestKey", ...]:
        """Return the key to store, then any that an earlier release stored for this request."""
        metadata = ""
        if request.metadata:
            metadata = json.dumps(scrubbed(request.metadata), sort_keys=True)
        mode = request.permission_mode or "manual"
        plain = cls(
            request.prompt, mode, metadata, request.stream, masked(request.chosen_key or "")
        )
        if not (request.tools or request.files or request.shape):
            return (plain,)
        tools = [(each.name, each.description, each.parameters) for each in request.tools]
        defaults = sorted(each.defaults for each in request.tools if each.defaults)
        more = [
            *(each.content for each in request.files),
            *defaults,
            *filter(None, [request.shape]),
        ]
        written = json.dumps([*sorted(tools, key=lambda tool: tool[0]), *more], sort_keys=True)
        extras = f"2{hashlib.sha256(written.encode()).hexdigest()[:24]}"
        older = released.first_digest_of_extras(request)
        return plain._replace(extras=extras), plain._replace(extras=older)


Place = tuple[AgentIdentity, RequestKey, str]  # an agent, a request, and the entry above


@dataclass(slots=True, eq=False)
class Entry:
    """One turn in a journal: its request, its place among the others, and its stored lines."""

    id: str
    at: str
    server: AgentIdentity
    request: RequestKey
    key: str
    profile: str = ""
    cell: str = ""
    above: str = ""  # the entry that stood above it in its chat
    replaces: str = ""
    is_retry: bool = False  # what it replaces had failed, and was not only asked afresh
    had_callback: bool = False
    resumes: bool = False  # it resumes the deferred turn that it replaces
    typed: str = ""  # where a key was masked in its prompt: the digest of the prompt as typed
    is_stub: bool = False  # it was pruned or forgotten
    # The rest comes from its later lines, or from the lines before it.
    chat: str = ""
    carries_chain: bool = False  # it began a new chat, and took its chain there
    saw_only_chain: bool = True  # its chat held no other turns
    root: str = ""  # the first entry of its chain
    age: int = 0  # its place in the file, or that of the entry which it replaces
    sent: bool = False
    status: str = ""  # empty until it has ended
    lacked_a_person: bool = False  # an ask was rejected because nobody was there
    was_lost: bool = False  # a search of the history has given up on it
    reads: dict[str, str] = field(default_factory=dict)  # a digest of each thing that it read
    changes: tuple[str, ...] = ()  # the variables that its calls changed
    values: dict[str, str] = field(default_factory=dict)  # a digest of each {{ }} in its prompt
    row: list[str] = field(default_factory=list)  # of a batch: digests of its row
    job: str = ""  # only of a stub: a digest of its prompt and those above it
    prompt_digest: str = ""  # only of a stub that approved a call
    marks: list[dict[str, str]] = field(default_factory=list)  # only of a stub: its approvals
    lines: list[tuple[int, bytes]] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return bool(self.status)

    @property
    def is_of_a_template(self) -> bool:
        """Whether it is a row that filled a template in. A listed prompt has only one digest."""
        return len(self.row) > 1

    def has_the_prompt(self, prompt: str) -> bool:
        return prompt == self.request.prompt or digest_of(prompt) == self.prompt_digest

    def first_line(self) -> JsonObject:
        """Return the record that begins this entry in the file."""
        own = {name: getattr(self, name) for name in (*_OPTIONAL, "chat")}
        request = {name: value for name, value in self.request._asdict().items() if value != ""}
        server = {name: value for name, value in self.server._asdict().items() if value}
        head = {"turn": self.id, "at": self.at, "request": request, "key": self.key}
        return {**head, "server": server, **{name: value for name, value in own.items() if value}}


_OPTIONAL: dict[str, Any] = {
    "profile": "",
    "cell": "",
    "above": "",
    "replaces": "",
    "is_retry": False,
    "had_callback": False,
    "resumes": False,
    "typed": "",
    "reads": {},
    "values": {},
    "row": [],
    "job": "",
    "prompt_digest": "",
    "marks": [],
    "is_stub": False,
}


class Entries:
    """All entries of a journal, with the indexes that the planner searches."""

    def __init__(self, file: JournalFile) -> None:
        self._file = file
        self.by_id: dict[str, Entry] = {}
        self.in_order: list[Entry] = []
        self.servers: dict[AgentIdentity, None] = {}
        self.chats: defaultdict[tuple[AgentIdentity, str], list[Entry]] = defaultdict(list)
        # For each call's digest: who approved it, and when. None stands for an entry that is gone.
        self.approvals: defaultdict[str, list[tuple[Entry | None, str]]] = defaultdict(list)
        self.followers: defaultdict[str, list[Entry]] = defaultdict(list)
        self.by_place: defaultdict[Place, list[Entry]] = defaultdict(list)
        self.newest_of_cell: dict[str, Entry] = {}
        self._by_prompt: dict[str, list[Entry]] = {}
        self.successors: defaultdict[str, list[Entry]] = defaultdict(list)
        self.tools_state: set[str] = set()  # the variables that any call has changed
        # By each digest of their rows and of those rows' values, or else by "".
        self._approving: defaultdict[str, dict[Entry, None]] = defaultdict(dict)
        # By cell and a call's gist. `marks.approving_in` moves a cell's entries there when needed.
        self.by_gist: defaultdict[tuple[str, str], dict[Entry, None]] = defaultdict(dict)
        self.not_by_gist_yet: defaultdict[str, dict[Entry, None]] = defaultdict(dict)
        self._approved: dict[Entry, tuple[int, list[Earlier]]] = {}  # each with its count of lines
        self._jobs: dict[str, str] = {}
        self._first_readers: dict[str, dict[tuple[str, str], Entry]] = {}  # by name and digest
        self._ranked: dict[tuple[Place, str], list[Entry]] = {}
        self._last_state: tuple[Entry | None, Any] = None, None

    def add(self, number: int, record: JsonObject, text: bytes) -> None:
        """Index one line of the file. A line that comes twice, as after a merge, counts once."""
        try:
            if "request" in record:
                self._begin(record)
            elif entry := self.by_id.get(record["turn"]):
                self._add_later_line(entry, number, record, text)
            else:  # the file was deleted or replaced during that turn
                self._note_approvals(None, record)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._unreadable(number) from None

    def counts(self, entry: Entry) -> bool:
        """Return whether the entry is in force: it may have been sent, and is not replaced.

        An entry that was pruned or forgotten is not in force either.
        """
        is_replaced = any(each.sent for each in self.successors.get(entry.id, ()))
        return entry.sent and not (is_replaced or entry.is_stub)

    def is_running(self, entry: Entry) -> bool:
        """Return whether a live process, this one or another, is at work on the entry."""
        return not entry.ended and self._file.claims.is_claimed(entry.id)

    def whole(self, entry: Entry, line: bytes) -> JsonObject:
        """Return one of its lines, with the agent's whole state in place of a patch."""
        record: JsonObject = json.loads(line)
        for event in record.get("events", ()):
            if event["event"] == states.CHANGE:
                state = states.patched(self.state_after(entry.above), [event.pop("patch")])
                event.update(event="held", state=state)
        return record

    def was_resumed(self, entry: Entry) -> bool:
        """Return whether a later entry has resumed this deferred one."""
        return any(each.sent and each.resumes for each in self.successors.get(entry.id, ()))

    def end_of(self, entry: Entry) -> Ended | None:
        """Return the entry's final event, or None. It decodes less than `events` does."""
        number, text = entry.lines[-1] if entry.ended else (0, b"{}")
        try:
            ends = [codec.decode(each) for each in _stored_events(text) if each["event"] == "end"]
        except (ValueError, RecursionError):
            raise self._unreadable(number) from None
        return next((each for each in ends if isinstance(each, Ended)), None)

    def upwards(self, entry: Entry | None) -> Iterator[Entry]:
        """Yield the entry and then its chain, nearest first."""
        seen = set()
        while entry and entry.id not in seen:
            seen.add(entry.id)
            yield entry
            entry = self.by_id.get(entry.above)

    def ranked(self, place: Place, cell: str) -> list[Entry]:
        """Return the entries at that place: the cell's own first, and then the oldest.

        Entries that are read later are added at the end, so an index into the list stays valid.
        """
        stored = self.by_place.get(place, [])
        ranked = self._ranked.setdefault((place, cell), []) if stored else []
        ranked += sorted(stored[len(ranked) :], key=lambda entry: (entry.cell != cell, entry.age))
        return ranked

    def tries_from(self, entry: Entry) -> list[Entry]:
        """Return the entry, and each retry or resumption that has taken its place."""
        tries = [entry]
        while later := [
            each
            for each in self.successors.get(tries[-1].id, ())
            if each.sent and (each.is_retry or each.resumes) and each not in tries
        ]:
            tries.append(later[-1])
        return tries

    def job_of(self, entry: Entry | None) -> str:
        """Return a digest of the entry's prompt and of all those above it."""
        unknown = list(takewhile(lambda each: each.id not in self._jobs, self.upwards(entry)))
        for each in reversed(unknown):
            above = self._jobs.get(each.above, "")
            job = digests.digest_of(" ".join([above, *each.request.prompt.split()]))
            job = above if REPAIR_MARK in each.key else job
            self._jobs[each.id] = (each.job or each.id) if each.is_stub else job
        return self._jobs[entry.id] if entry else ""

    def first_readers(self, entry: Entry) -> list[Entry]:
        """Return the entries of its chain that read a value which none above them had read."""
        known = self._first_readers
        unknown = list(takewhile(lambda each: each.id not in known, self.upwards(entry)))
        readers = known.get(unknown[-1].above if unknown else entry.id, {})
        for each in reversed(unknown):
            if new := {read: each for read in each.reads.items() if read not in readers}:
                readers = readers | new
            if each.ended:  # until then, it may read more
                known[each.id] = readers
        return list(dict.fromkeys(readers.values()))

    def approving_like(self, own: Entry) -> list[Entry]:
        """Return the entries with an approval that could be the same job as this one."""
        groups = [self._approving.get(each, {}) for each in ("", *own.row)]
        by_value = (self._approving.get(each, {}) for each in own.values.values() if own.row)
        groups += [group for group in by_value if len(group) <= COMMON]
        same = (e for e in self.with_prompt(own.request.prompt) if e.row and not own.row)
        return list(dict.fromkeys([*(entry for group in groups for entry in group), *same]))

    def approved_in(self, entry: Entry) -> list[Earlier]:
        """Return the calls that the entry approved, each with what became of it."""
        lines, approved = self._approved.get(entry, (-1, []))
        if lines != len(entry.lines):
            approved = []
            for call, ran, _ in effects.calls(fold(self.events(entry))):
                result = call.result and one_line(as_text(call.result), LONGEST_RESULT)
                times = (at for each, at in self.approvals.get(call.digest, ()) if each is entry)
                approved += [Earlier(at, replace(call, result=result), ran) for at in times][-1:]
            self._approved[entry] = len(entry.lines), approved
        return approved

    def with_prompt(self, prompt: str) -> list[Entry]:
        return self._by_prompt.get(prompt, [])

    def last_sent(self, server: AgentIdentity, chat: str) -> Entry | None:
        """Return the last entry that may have reached this chat, or None."""
        return next((e for e in reversed(self.chats.get((server, chat), ())) if e.sent), None)

    def events(self, entry: Entry) -> list[Event]:
        """Decode and return the entry's stored events. Raise ConfigError for a damaged line."""
        events: list[Event] = []
        messages: list[JsonObject] = []
        for number, text in entry.lines:
            try:
                for stored in _stored_events(text):
                    if stored["event"] == states.CHANGE:
                        state = states.patched(self.state_after(entry.above), [stored["patch"]])
                        stored = {**stored, "event": "held", "state": state}
                    if stored["event"] == "held":
                        stored = states.with_all_messages(stored, messages)
                        messages = stored["messages"]
                    events.append(_with_real_times(codec.decode(stored)))
            except (ValueError, LookupError, OverflowError, RecursionError):
                raise self._unreadable(number) from None
        return released.upgraded(events)

    def state_after(self, entry_id: str) -> Any:
        """Return the agent's state as that entry left it. Raise ValueError if it is not stored."""
        patches: list[Any] = []
        known, state = self._last_state
        for entry in self.upwards(self.by_id.get(entry_id)):
            if entry is not known:
                stored = (each for _, text in entry.lines for each in _stored_events(text))
                snapshots = [e for e in stored if e["event"] in ("held", states.CHANGE)]
                snapshot = snapshots[-1] if snapshots else {}
                if "patch" in snapshot:
                    patches.append(snapshot["patch"])
                    continue
                state = snapshot.get("state")
            state = states.patched(state, patches[::-1])
            self._last_state = self.by_id[entry_id], state
            return state
        raise ValueError

    def _begin(self, record: JsonObject) -> None:
        """Make an entry from its first line, and add it to the indexes."""
        if record["turn"] in self.by_id:
            return
        given = record["request"]
        server = AgentIdentity(*[_typed(record["server"], n, "") for n in AgentIdentity._fields])
        request = RequestKey(
            *[_typed(given, name, True if name == "stream" else "") for name in RequestKey._fields]
        )
        datetime.fromisoformat(record["at"])
        optional = {
            name: copy(_typed(record, name, default)) for name, default in _OPTIONAL.items()
        }
        key = _typed(record, "key", "")
        entry = Entry(_typed(record, "turn", ""), record["at"], server, request, key, **optional)
        above = self.by_id.get(entry.above)
        replaced = self.by_id.get(entry.replaces)
        entry.root = above.root if above else entry.above or entry.id
        entry.age = replaced.age if replaced else len(self.in_order)
        self.by_id[entry.id] = entry
        self.in_order.append(entry)
        self.servers[server] = None
        self.by_place[server, request, entry.above].append(entry)
        if entry.typed:
            self.by_place[server, request._replace(prompt=entry.typed), entry.above].append(entry)
        self._by_prompt.setdefault(request.prompt, []).append(entry)
        if entry.above:
            self.followers[entry.above].append(entry)
        if entry.replaces:
            self.successors[entry.replaces].append(entry)
        self._put_in_chat(entry, record)
        if not all(mark.keys() == {"at", "tool", "gist"} for mark in entry.marks):
            raise ValueError
        if entry.marks:
            self._note_as_approving(entry)

    def _add_later_line(self, entry: Entry, number: int, record: JsonObject, text: bytes) -> None:
        """Update an entry from one of its later lines."""
        if entry.ended or any(text == known for _, known in entry.lines[-3:]):
            return
        entry.lines.append((number, text))
        entry.reads |= _typed(record, "reads", {})
        entry.changes += tuple(_typed(record, "changes", []))
        self.tools_state.update(entry.changes)
        entry.was_lost |= _typed(record, "lost", False)
        self._put_in_chat(entry, record)
        self._note_approvals(entry, record)
        for call in _typed(record, "takes_back", {}):
            self.approvals[call] = [each for each in self.approvals[call] if each[0] is not entry]
        for event in _typed(record, "events", []):
            if event["event"] == "sent":
                entry.sent = _typed(event, "may_have_arrived", True)
                self.newest_of_cell[entry.cell] = entry
            elif event["event"] == "end":
                if event["status"] not in ("completed", "cancelled", "failed", "deferred"):
                    raise ValueError
                entry.status = event["status"]
            elif event["event"] == "decided":
                entry.lacked_a_person |= event["reply"].get("by") == "nobody"

    def _note_approvals(self, entry: Entry | None, record: JsonObject) -> None:
        for call, at in _typed(record, "approves", {}).items():
            datetime.fromisoformat(at)
            self.approvals[call].append((entry, at))
            if entry:
                self._note_as_approving(entry)

    def _note_as_approving(self, entry: Entry) -> None:
        self.not_by_gist_yet[entry.cell][entry] = None
        for key in [*entry.row, *entry.values.values()] if entry.row else [""]:
            self._approving[key][entry] = None

    def _put_in_chat(self, entry: Entry, record: JsonObject) -> None:
        """File the entry under the chat that the line names, and set `saw_only_chain`."""
        entry.carries_chain |= _typed(record, "carries_chain", False)
        if (chat := _typed(record, "chat", "")) in ("", entry.chat):
            return
        if entry.chat:  # its server had forgotten that one
            self.chats[entry.server, entry.chat].remove(entry)
        before = self.last_sent(entry.server, chat)
        if before is None:
            entry.saw_only_chain = entry.carries_chain or not entry.above
        else:
            is_expected = before.id == entry.above or is_failed_try(before, entry)
            entry.saw_only_chain = is_expected and before.saw_only_chain
        entry.chat = chat
        self.chats[entry.server, chat].append(entry)

    def _unreadable(self, number: int) -> ConfigError:
        problem = "It is not a whole record of a turn. Restore it, or remove that turn's lines."
        return self._file.damaged(number, problem)


def digest_of(prompt: str) -> str:
    """Return the hash by which a prompt is matched where it cannot be stored as typed."""
    return "sha256:" + hashlib.sha256(prompt.encode()).hexdigest()[:32]


def is_failed_try(earlier: Entry, entry: Entry) -> bool:
    """Return whether `earlier` is a try at the same turn as `entry` that did not complete."""
    is_same = (earlier.above, earlier.request) == (entry.above, entry.request)
    return is_same and bool(entry.replaces) and earlier.status != "completed"


def _stored_events(text: bytes) -> list[JsonObject]:
    line = text.decode()
    stored = _DECODER.decode(line).get("events", [])
    return list(scrubbed(stored) if "\\u" in line or masked(line) != line else stored)


def _with_real_times(event: Event) -> Event:
    """Return the event, or raise OverflowError if a duration in it is too large for a float.

    No view could show such a number.
    """
    for step in event.steps if isinstance(event, Steps | Ended) else ():
        float(step.duration or 0)
    if isinstance(event, Ended):
        float(event.seconds or 0)
    return event


def _finite(written: str) -> float | None:
    return number if math.isfinite(number := float(written)) else None


_DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_finite)


def _typed(record: JsonObject, name: str, default: Any) -> Any:
    """Return a field or its default. Raise TypeError unless it has the default's type."""
    value = record.get(name, default)
    if type(value) is not type(default):
        raise TypeError
    return value
