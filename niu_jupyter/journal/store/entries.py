"""What a journal's lines say: one entry for each turn, and the ways to find one.

A turn's first line has its request. Its later lines have events, which are decoded only when the
turn is used, so that a large journal opens quickly.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ...core.errors import ConfigError
from ...core.jsons import JsonObject
from ...core.secrets import masked, scrubbed
from ...core.turn import codec
from ...core.turn.events import Ended, Event, Steps
from ...core.turn.identity import AgentIdentity
from ...core.turn.request import Request
from .file import JournalFile


class RequestKey(NamedTuple):
    """All of a request that can change its answer."""

    prompt: str
    permission_mode: str
    metadata: str
    stream: bool
    chosen_key: str
    extras: str = ""  # a digest of its tools and files

    @classmethod
    def of(cls, request: Request) -> "RequestKey":
        metadata = (
            json.dumps(scrubbed(request.metadata), sort_keys=True) if request.metadata else ""
        )
        extras = ""
        if request.tools or request.files:
            written = json.dumps([*map(astuple, request.tools), *map(astuple, request.files)])
            extras = hashlib.sha256(written.encode()).hexdigest()[:24]
        mode = request.permission_mode or "manual"
        key = scrubbed(request.chosen_key or "")
        return cls(request.prompt, mode, metadata, request.stream, key, extras)


@dataclass(slots=True, eq=False)
class Entry:
    id: str
    at: str
    server: AgentIdentity
    question: RequestKey
    key: str
    profile: str = ""
    cell: str = ""
    above: str = ""  # the entry that stood above it in the notebook
    nth: int = 0  # how many turns with the same question came before it in its pass
    replaces: str = ""
    had_callback: bool = False
    chat: str = ""
    sent: bool = False
    ended: bool = False
    may_be_open: bool = False  # it did not complete, or something was refused for want of a person
    lines: list[tuple[int, bytes]] = field(default_factory=list)

    def first_line(self) -> JsonObject:
        own = {name: getattr(self, name) for name in _OPTIONAL}
        request = {name: value for name, value in self.question._asdict().items() if value != ""}
        server = {name: value for name, value in self.server._asdict().items() if value}
        head = {"turn": self.id, "at": self.at, "request": request, "key": self.key}
        return {**head, "server": server, **{name: value for name, value in own.items() if value}}


_OPTIONAL = {
    "profile": "",
    "cell": "",
    "above": "",
    "nth": 0,
    "replaces": "",
    "had_callback": False,
}


class Entries:
    def __init__(self, file: JournalFile) -> None:
        self._file = file
        self.by_id: dict[str, Entry] = {}
        self.in_order: list[Entry] = []
        self.servers: dict[AgentIdentity, None] = {}
        self.chats: defaultdict[tuple[AgentIdentity, str], list[Entry]] = defaultdict(list)
        self.approvals: defaultdict[str, list[tuple[Entry, str]]] = defaultdict(list)  # by call
        self._followers: defaultdict[str, list[Entry]] = defaultdict(list)
        self._successors: defaultdict[str, list[Entry]] = defaultdict(list)

    def add(self, number: int, record: JsonObject, text: bytes) -> None:
        """A line that comes twice, as after a merge, counts once."""
        try:
            if "request" in record:
                self._begin(record)
            else:
                self._go_on(self.by_id[record["turn"]], number, record, text)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._unreadable(number) from None

    def counts(self, entry: Entry) -> bool:
        """Whether it may have reached its server, and nothing has taken its place."""
        return entry.sent and not any(each.sent for each in self._successors.get(entry.id, ()))

    def events(self, entry: Entry) -> list[Event]:
        events: list[Event] = []
        for number, text in entry.lines:
            try:
                line = text.decode()
                stored = _DECODER.decode(line).get("events", [])
                if "\\u" in line or masked(line) != line:
                    stored = scrubbed(stored)
                events += map(_with_real_times, map(codec.decode, stored))
            except (ValueError, OverflowError, RecursionError):
                raise self._unreadable(number) from None
        return events

    def after(self, entry_id: str) -> Iterator[Entry]:
        """The entries whose chat already held that one when they were recorded, closest first."""
        seen = {entry_id}
        generation = [entry_id]
        while generation:
            followers = [f for each in generation for f in self._followers.get(each, ())]
            generation = []
            for follower in followers:
                if follower.id not in seen:
                    seen.add(follower.id)
                    generation.append(follower.id)
                    yield follower

    def _begin(self, record: JsonObject) -> None:
        if record["turn"] in self.by_id:
            return
        request = record["request"]
        given = record["server"]
        server = AgentIdentity(*[_typed(given, name, "") for name in AgentIdentity._fields])
        question = RequestKey(
            *[
                _typed(request, name, True if name == "stream" else "")
                for name in RequestKey._fields
            ]
        )
        datetime.fromisoformat(record["at"])
        optional = {name: _typed(record, name, default) for name, default in _OPTIONAL.items()}
        key = _typed(record, "key", "")
        entry = Entry(_typed(record, "turn", ""), record["at"], server, question, key, **optional)
        self.by_id[entry.id] = entry
        self.in_order.append(entry)
        self.servers[server] = None
        if entry.above:
            self._followers[entry.above].append(entry)
        if entry.replaces:
            self._successors[entry.replaces].append(entry)

    def _go_on(self, entry: Entry, number: int, record: JsonObject, text: bytes) -> None:
        if entry.lines and (text == entry.lines[-1][1] or entry.ended):
            return
        entry.lines.append((number, text))
        if (chat := _typed(record, "chat", "")) and not entry.chat:
            entry.chat = chat
            self.chats[entry.server, chat].append(entry)
        if (previous := _typed(record, "after", "")) and previous != entry.above:
            self._followers[previous].append(entry)
        for call, at in _typed(record, "approves", {}).items():
            datetime.fromisoformat(at)
            self.approvals[call].append((entry, at))
        for call in _typed(record, "takes_back", {}):
            self.approvals[call] = [each for each in self.approvals[call] if each[0] is not entry]
        for event in _typed(record, "events", []):
            if event["event"] == "sent":
                entry.sent = _typed(event, "may_have_arrived", True)
            elif event["event"] == "end":
                if event["status"] not in ("completed", "cancelled", "failed"):
                    raise ValueError
                entry.ended = True
                entry.may_be_open |= event["status"] != "completed"
            elif event["event"] == "decided":
                entry.may_be_open |= event["reply"].get("by") == "nobody"

    def _unreadable(self, number: int) -> ConfigError:
        problem = "It is not a whole record of a turn. Restore it, or remove that turn's lines."
        return self._file.damaged(number, problem)


def _with_real_times(event: Event) -> Event:
    """Raises OverflowError for a whole number that no float holds, and so no view can show."""
    for step in event.steps if isinstance(event, Steps | Ended) else ():
        float(step.duration or 0)
    if isinstance(event, Ended):
        float(event.seconds or 0)
    return event


def _finite(written: str) -> float | None:
    return number if math.isfinite(number := float(written)) else None


_DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_finite)


def _typed(record: JsonObject, name: str, default: Any) -> Any:
    value = record.get(name, default)
    if type(value) is not type(default):
        raise TypeError
    return value
