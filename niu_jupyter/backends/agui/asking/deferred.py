"""What is stored of a deferred turn, and how it is resumed from that with no request."""

from collections import Counter
from dataclasses import dataclass

from ....core.jsons import JsonObject
from ....core.turn.events import HistorySnapshot
from ...payloads import mapping, records, text
from ..reading.reader import Reader
from ..thread import Thread, restored_messages


@dataclass
class Pause:
    """What a turn needs, beside its messages, to resume between two runs."""

    thread: str
    interrupts: list[JsonObject]
    used: list[JsonObject]  # the usage of its runs so far
    ask_ids: Counter[str]  # of its earlier cards

    def kept(self, reader: Reader) -> JsonObject:
        """Return the JSON that is stored as `HistorySnapshot.pause`, with the calls' statuses."""
        statuses = {call.id: call.status for call in reader.calls if call.answered}
        asked = {call.id: True for call in reader.calls if call.was_asked_about}
        return {**vars(self), "ask_ids": dict(self.ask_ids), "statuses": statuses, "asked": asked}


def resume_deferred(snapshot: HistorySnapshot, reader: Reader, thread: Thread) -> Pause:
    """Load a deferred turn into the reader and the thread, and return where it stood.

    The cards are made from the messages that will be sent, so they show what would run.
    """
    stored = mapping(snapshot.pause)
    reader.resume_from(restored_messages(records(snapshot.messages)[1:]), snapshot.state)
    statuses = mapping(stored.get("statuses"))
    for call in reader.calls:
        call.was_asked_about = call.id in mapping(stored.get("asked"))
        if call.answered and call.id in statuses:
            reader.calls.mark(call, text(statuses[call.id]))
    thread.id = text(stored.get("thread")) or thread.id
    thread.has_moved = False
    counts = Counter(
        {name: n for name, n in mapping(stored.get("ask_ids")).items() if type(n) is int}
    )
    return Pause(thread.id, records(stored.get("interrupts")), records(stored.get("used")), counts)
