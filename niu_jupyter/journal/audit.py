"""A journal's turns and tool calls, as rows."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..core import moments
from ..core.chat import usage
from ..core.turn import effects
from ..core.turn.state import TurnState
from .playback import fold
from .store.entries import Entries, Entry

Row = dict[str, Any]

# Each column's JSON type, or "" for one that has none.
TURNS = {"when": "", "chat": "string", "prompt": "string", "status": "string", "text": "string"}
TURNS |= {"model": "string", "tokens": "integer", "cost": "number", "superseded": "boolean"}
CALLS = {"when": "", "prompt": "string", "tool": "string", "input": "", "approved": "boolean"}
CALLS |= {"by": "string", "who": "string", "ran": "boolean", "result": "", "edited": "boolean"}


def listed(entries: Entries) -> list[Entry]:
    """Return the entries that an audit shows: those that were sent, and not removed since.

    A deferred turn that was resumed is listed once, as the entry that resumed it.
    """
    sent = (entry for entry in entries.in_order if entry.sent and not entry.is_stub)
    return [entry for entry in sent if entry.status != "deferred" or not entries.was_resumed(entry)]


def turn(entries: Entries, entry: Entry) -> Row:
    """Return an entry as a row with the columns of `TURNS`."""
    end = entries.end_of(entry)
    used = end.usage if end else {}
    return {
        "when": moments.parsed(entry.at),
        "chat": entry.chat,
        "prompt": entry.request.prompt,
        "status": entry.status or "unfinished",
        "text": end.text if end else None,
        "model": str(used["model"]) if used.get("model") else None,
        "tokens": usage.tokens(used),
        "cost": usage.cost(used),
        "superseded": not entries.counts(entry),
    }


def calls(entries: Entries, entry: Entry) -> Iterator[Row]:
    """Return a row for each of an entry's tool calls, with the columns of `CALLS`."""
    return calls_of(fold(entries.events(entry)), entry.request.prompt, entry.at)


def calls_of(state: TurnState, prompt: str, began: str | None) -> Iterator[Row]:
    """Yield a row for each tool call of a turn.

    `when` is the time of the call's decision or, without one, the time that the turn began.
    """
    for call, ran, key in effects.calls(state):
        reply = state.askings[key].reply if key else None
        yield {
            "when": moments.parsed(reply.at if reply else began or ""),
            "prompt": prompt,
            "tool": call.name,
            "input": json.loads(json.dumps(call.input)),
            "approved": reply.yes if reply else None,
            "by": reply.by.removesuffix("_failed") if reply else None,
            "who": reply.who or None if reply else None,
            "ran": ran,
            "result": call.result,
            "edited": bool(reply and reply.yes and reply.content is not None),
        }


def approved_twice(entries: Entries) -> list[list[Row]]:
    """Return the calls that turns with one prompt approved, none of them knowing of the others.

    A merge gives those. So do rows of a batch that are exactly alike.
    """
    found: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    shared = {entry for each in entries.approvals.values() if len(each) > 1 for entry, _ in each}
    for entry in filter(shared.__contains__, listed(entries)):
        for made in fold(entries.events(entry)).decisions:
            is_new = not made.ask.approved_on and made.reply.by != "read_only"
            for call in made.ask.approved_by(made.reply) if is_new else ():
                row = {"tool": call.name, "input": call.input, "when": made.reply.at}
                found[call.digest, entry.request.prompt].append(row)
    return [rows for rows in found.values() if len(rows) > 1]
