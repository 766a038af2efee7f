"""Takes turns out of a journal's file, in one step that either happens whole or not at all.

A turn that was sent leaves a stub with no words in it. The stub says that its chat has seen a turn,
and has the digests of its approved calls, so that the same call is still known as a repeat.
"""

import base64
import json
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from ...core import moments
from ...core.errors import UsageError
from ...core.jsons import JsonObject
from . import claims, states
from .entries import Entries, Entry
from .file import FORMAT
from .store import Store

Choice = Callable[[Entries], list[Entry]]
_USERS_DATA = ("input", "state", "patch", "result", "content", "payload", "metadata", "rest")
# Ids, times and counts, in which any few digits would be found by chance.
_OURS = {"niu", "turn", "event", "at", "id", "key", "chat", "chat_id", "message_id", "toolCallId"}
_OURS |= {"thread", "approves", "takes_back", "seconds", "duration", "usage", "used", "timestamp"}
_OURS |= {"approved_on", "request_id", "status", "role", "type"}


def remove(store: Store, choose: Choice, dry_run: bool) -> list[Entry]:
    """Return the turns that went."""
    if dry_run:
        return [entry for entry in choose(store.read()) if entry.sent]
    with store.lock, store.file.locked():
        entries = store.read()
        if gone := choose(entries):
            store.file.replace(_lines_without(entries, set(gone)))
    return [entry for entry in gone if entry.sent]


def outdated(entries: Entries, before: datetime | None) -> list[Entry]:
    deferred = (e for e in entries.in_order if e.status == "deferred" and entries.counts(e))
    needed = {each for entry in deferred for each in entries.upwards(entry)}

    def is_old(entry: Entry) -> bool:
        at = moments.parsed(entry.at)
        return bool(before and at and at < before)

    idle = (e for e in entries.in_order if not (e.is_stub or e in needed or _is_running(e)))
    return [entry for entry in idle if not entries.counts(entry) or is_old(entry)]


def holding(entries: Entries, text: str) -> list[Entry]:
    # A call's arguments are JSON inside JSON, where the text is escaped once more.
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    escaped = (json.dumps(each, ensure_ascii=way)[1:-1] for each in forms for way in (True, False))
    sought = {_folded(each) for each in (text, *escaped)}
    found = []
    for entry in (each for each in entries.in_order if not each.is_stub):
        held: list[Any] = [entry.request.prompt, entry.request.metadata, entry.request.chosen_key]
        held += [_with_whole_state(entries, entry, line) for _, line in entry.lines]
        if any(each in word for word in map(_folded, _words(held, False)) for each in sought):
            found.append(entry)
    if any(map(_is_running, found)):
        raise UsageError(
            "A turn that holds this text is running. Nothing was changed: wait for it."
        )
    return found


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _is_running(entry: Entry) -> bool:
    return not entry.ended and claims.is_claimed(entry.id)


def _words(value: Any, is_users: bool) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") == "data":  # an attached file
            with suppress(ValueError, TypeError):
                data = base64.b64decode(value.get("value", ""))
                yield from (data.decode(kind, "ignore") for kind in ("utf-8", "utf-16", "cp1252"))
                return
        for name, each in value.items():
            if is_users:
                yield name
            if is_users or name not in _OURS:
                yield from _words(each, is_users or name in _USERS_DATA)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _words(each, is_users)
    elif isinstance(value, str | int | float):
        yield str(value)


def _with_whole_state(entries: Entries, entry: Entry, line: bytes) -> JsonObject:
    record: JsonObject = json.loads(line)
    for event in record.get("events", ()):
        if event["event"] == states.CHANGE:
            state = states.patched(entries.state_after(entry.above), [event.pop("patch")])
            event.update(event="held", state=state)
    return record


def _lines_without(entries: Entries, gone: set[Entry]) -> Iterator[bytes]:
    for entry in entries.in_order:
        if entry in gone or entry.is_stub:
            yield from map(_line, _stub(entry) if entry.sent else ())
            continue
        yield _line(entry.first_line())
        needs_its_state = entries.by_id.get(entry.above) in gone
        for _, line in entry.lines:
            yield _line(_with_whole_state(entries, entry, line)) if needs_its_state else line
    for digest, approvals in entries.approvals.items():
        if times := [at for entry, at in approvals if entry is None or entry in gone]:
            yield _line({"turn": "", "approves": {digest: max(times)}})


def _stub(entry: Entry) -> list[JsonObject]:
    kept = ("turn", "at", "server", "chat", "above", "replaces")
    first = {name: value for name, value in entry.first_line().items() if name in kept}
    events = [{"event": "sent"}, {"event": "end", "status": "completed"}]
    return [{**first, "request": {}, "is_stub": True}, {"turn": entry.id, "events": events}]


def _line(record: JsonObject) -> bytes:
    return json.dumps({"niu": FORMAT, **record}, ensure_ascii=False, separators=(",", ":")).encode()
