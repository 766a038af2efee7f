"""A deferred turn: what is kept of it, and how it is read again with no request."""

from collections import Counter
from dataclasses import dataclass

from ....core.jsons import JsonObject
from ....core.turn.events import HistorySnapshot
from ...payloads import mapping, records, text
from ..reading.reader import Reader
from ..thread import Thread, restored_messages


@dataclass
class Pause:
    """Where a turn stands between two runs, beside its messages."""

    thread: str
    interrupts: list[JsonObject]
    used: list[JsonObject]  # the usage of its runs so far
    ask_ids: Counter[str]  # of its earlier cards

    def kept(self, reader: Reader) -> JsonObject:
        statuses = {call.id: call.status for call in reader.calls if call.answered}
        asked = {call.id: True for call in reader.calls if call.was_asked_about}
        return {**vars(self), "ask_ids": dict(self.ask_ids), "statuses": statuses, "asked": asked}


def resume_deferred(held: HistorySnapshot, reader: Reader, thread: Thread) -> Pause:
    """The cards are made from the messages that will be sent, so they show what would run."""
    kept = mapping(held.pause)
    reader.resume_from(restored_messages(records(held.messages)[1:]), held.state)
    statuses = mapping(kept.get("statuses"))
    for call in reader.calls:
        call.was_asked_about = call.id in mapping(kept.get("asked"))
        if call.answered and call.id in statuses:
            reader.calls.mark(call, text(statuses[call.id]))
    thread.id = text(kept.get("thread")) or thread.id
    thread.has_moved = False
    counts = Counter(
        {name: n for name, n in mapping(kept.get("ask_ids")).items() if type(n) is int}
    )
    return Pause(thread.id, records(kept.get("interrupts")), records(kept.get("used")), counts)
