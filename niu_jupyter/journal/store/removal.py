"""Takes turns out of a journal's file, in one step that either happens whole or not at all.

A turn that was sent leaves a stub with no words in it. The stub says that its chat has seen a turn,
and has the digests of its approved calls, so that the same call is still known as a repeat.
"""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime

from ...core import moments
from ...core.errors import UsageError
from ...core.jsons import JsonObject
from . import marks
from .entries import Entries, Entry, digest_of
from .file import FORMAT
from .search import Findings, search
from .store import Store
from .words import Sought


def prune(store: Store, before: datetime | None, dry_run: bool) -> list[Entry]:
    """Remove the superseded turns, and any from before that moment. Return them."""
    with store.lock, nullcontext() if dry_run else store.file.locked():
        entries = store.read()
        if (gone := _outdated(entries, before)) and not dry_run:
            store.file.replace(_lines_without(entries, set(gone)))
    return gone


def forget(store: Store, sought: Sought, with_files: bool, dry_run: bool) -> Findings:
    """Remove the turns that hold a text, and `with_files` those that cannot be searched."""
    with store.lock, nullcontext() if dry_run else store.file.locked():
        entries = store.read()
        found = search(entries, sought, store.file.all_lines())
        if with_files:
            found.places |= {entry: [] for entry in found.unsearchable}
            found.unsearchable = []
        if any(map(entries.is_running, found.places)):
            raise UsageError(
                "A turn that holds this text is running. Nothing was changed: wait for it."
            )
        if not dry_run:
            store.file.draft.unlink(missing_ok=True)  # a rewrite that was killed leaves one
            if found.places or found.stray_lines:
                store.file.replace(_lines_without(entries, set(found.places)))
    return found


def _outdated(entries: Entries, before: datetime | None) -> list[Entry]:
    """Return the entries to prune. Running ones stay, as do deferred ones and their chains."""
    deferred = (e for e in entries.in_order if e.status == "deferred" and entries.counts(e))
    needed = {each for entry in deferred for each in entries.upwards(entry)}

    def is_old(entry: Entry) -> bool:
        at = moments.parsed(entry.at)
        return bool(before and at and at < before)

    idle = (e for e in entries.in_order if not (e.is_stub or e in needed or entries.is_running(e)))
    return [entry for entry in idle if not entries.counts(entry) or is_old(entry)]


def _lines_without(entries: Entries, gone: set[Entry]) -> Iterator[bytes]:
    """Yield the file's new lines, with stubs and bare approvals in place of what is removed."""
    for entry in entries.in_order:
        if entry in gone or entry.is_stub:
            yield from map(_line, _stub(entries, entry) if entry.sent else ())
            continue
        yield _line(entry.first_line())
        needs_its_state = entries.by_id.get(entry.above) in gone
        for _, line in entry.lines:
            yield _line(entries.whole(entry, line)) if needs_its_state else line
    for digest, approvals in entries.approvals.items():
        if times := [at for entry, at in approvals if entry is None or entry in gone]:
            yield _line({"turn": "", "approves": {digest: max(times)}})


def _stub(entries: Entries, entry: Entry) -> list[JsonObject]:
    kept = ("turn", "at", "server", "chat", "cell", "above", "replaces")
    first = {name: value for name, value in entry.first_line().items() if name in kept}
    first["job"] = entries.job_of(entry)
    if approved := entry.marks or list(map(marks.of, entries.approved_in(entry))):
        prompt_digest = entry.prompt_digest or digest_of(entry.request.prompt)
        first |= {"marks": approved, "row": entry.row, "prompt_digest": prompt_digest}
    events = [{"event": "sent"}, {"event": "end", "status": "completed"}]
    return [{**first, "request": {}, "is_stub": True}, {"turn": entry.id, "events": events}]


def _line(record: JsonObject) -> bytes:
    return json.dumps({"niu": FORMAT, **record}, ensure_ascii=False, separators=(",", ":")).encode()
