"""Searches a journal for a text, in all that users, agents and tools wrote there."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .entries import Entries, Entry
from .words import Sought

# The fields that hold ids, times, counts and the names of things. All others are searched.
_OUR_FIELDS = {
    *("niu", "turn", "event", "at", "id", "key", "chat", "chat_id", "message_id", "request_id"),
    *("cell", "above", "replaces", "profile", "server", "permission_mode", "extras", "thread"),
    *("approves", "takes_back", "approved_on", "seconds", "duration", "timestamp", "usage", "used"),
    *("status", "statuses", "role", "type", "kind", "by", "code", "topic", "advice", "next_step"),
    *("toolCallId", "call_id", "subagentRunId", "encryptedValue", "mimeType", "reason", "effects"),
    *("library", "checkpoint", "part_kind", "tool_name", "tool_call_id", "outcome", "signature"),
    *("model_name", "model_id", "provider_name", "provider_url", "provider_details", "run_id"),
    *("provider_response_id", "pricing_provider", "canonical_system", "conversation_id"),
    *("finish_reason", "request_timestamp", "history_digest", "ui_visibility", "tool_kind"),
    *("response_metadata", "usage_metadata"),
    *("reads", "changes", "values", "row", "job", "marks", "told"),
    *("typed", "ask_ids", "asked", "op"),
}
# Inside these, any field's name may be a user's own word.
_DATA = {"input", "state", "value", "result", "metadata", "rest", "anonymization"}
_CALLS = {"tool_calls", "tools", "function", "payload", "data"}  # where `name` is a tool's

_PROMPT, _ANSWER, _FILE = "the prompt", "an answer", "a file"
_PLACE_BY_FIELD = {
    "request": _PROMPT,
    "input": "a call's input",
    "arguments": "a call's input",
    "args": "a call's input",
    "result": "a call's result",
    "state": "the agent's state",
    "error": "an error",
    "sources": "a source",
}
_PLACE_BY_EVENT = {"steps": "a step", "asked": "a question", "decided": "a decision"}
_PLACE_BY_ROLE = {"user": _PROMPT, "tool": "a call's result", "reasoning": "a step"}
_PLACE_BY_ROLE |= {"user-prompt": _PROMPT, "human": _PROMPT, "tool-return": "a call's result"}
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_REVIEWER = "who"


class _Text(NamedTuple):
    place: str
    readings: tuple[str, ...]  # a file has one for each likely encoding, or none if it is no text


@dataclass
class Findings:
    """What a search has found."""

    places: dict[Entry, list[str]] = field(default_factory=dict)  # of the whole matches
    stray_lines: int = 0  # that belong to no turn, and hold the text or are torn
    partial: int = 0  # turns that hold it only inside longer words
    as_reviewer: int = 0  # turns that hold it only as the name of who decided
    unsearchable: list[Entry] = field(default_factory=list)  # other turns, with such a file


def search(entries: Entries, sought: Sought, file_lines: Iterator[bytes]) -> Findings:
    """Find the turns and stray lines that hold a text, and where in each turn it stands."""
    found = Findings()
    turns = [entry for entry in entries.in_order if not entry.is_stub]
    for entry in turns:
        records = [entry.first_line(), *(entries.whole(entry, line) for _, line in entry.lines)]
        texts = list(dict.fromkeys(_texts(records, _ANSWER, "", False)))
        counts = [(text.place, *sought.count(text.readings)) for text in texts]
        places = list(dict.fromkeys(place for place, whole, _ in counts if whole))
        if written := [place for place in places if place != _REVIEWER]:
            found.places[entry] = written
            continue
        found.as_reviewer += bool(places)
        found.partial += any(partial for place, _, partial in counts if place != _REVIEWER)
        if any(not text.readings for text in texts):
            found.unsearchable.append(entry)
    known = {line for entry in entries.in_order for _, line in entry.lines}
    removed = {entry.id for entry in found.places}
    others = (line for line in file_lines if line not in known)
    found.stray_lines = sum(_must_go(line, sought, removed) for line in others)
    return found


def _must_go(line: bytes, sought: Sought, removed: set[str]) -> bool:
    """Return whether a line that is no turn's event must be removed.

    A torn line always must, since it may hold half of the text.
    """
    try:
        record = json.loads(line)
    except ValueError:
        return True
    if "request" in record and record["turn"] in removed:
        return False
    texts = (text for text in _texts(record, _ANSWER, "", False) if text.place != _REVIEWER)
    return any(not text.readings or sought.count(text.readings)[0] for text in texts)


def _texts(value: Any, place: str, parent: str, is_data: bool) -> Iterator[_Text]:
    """Yield each searchable text in a JSON value, with the name of the place where it stands."""
    if isinstance(value, list):
        for each in value:
            yield from _texts(each, place, parent, is_data)
    elif isinstance(value, dict):
        yield from _texts_of_fields(value, place, parent, is_data)
    elif isinstance(value, str) and parent == "url" and value.startswith("data:"):
        yield _Text(_FILE, ())
    elif isinstance(value, str) or (is_data and type(value) in (int, float)):
        yield _Text(place, (str(value),))


def _texts_of_fields(
    fields: dict[str, Any], place: str, parent: str, is_data: bool
) -> Iterator[_Text]:
    if fields.get("type") == "data" and parent == "source":
        yield _Text(_FILE, _readings(str(fields.get("value")), str(fields.get("mimeType"))))
        return
    if fields.get("kind") == "binary" or "base64" in fields:  # as the agents' libraries hold one
        encoded = str(fields.get("data") or fields.get("base64")).translate(_FROM_URL_SAFE)
        yield _Text(
            _FILE, _readings(encoded, str(fields.get("media_type") or fields.get("mime_type")))
        )
        return
    if "parts" in fields and not is_data:  # of Pydantic AI's message, whose `state` is no agent's
        fields = {name: each for name, each in fields.items() if name != "state"}
    if not is_data:
        place = _PLACE_BY_ROLE.get(str(fields.get("part_kind") or fields.get("type")), place)
        place = _PLACE_BY_EVENT.get(str(fields.get("event")), place)
        place = _PLACE_BY_ROLE.get(str(fields.get("role")), place)
    for name, each in fields.items():
        if is_data:
            yield _Text(place, (name,))
            yield from _texts(each, place, name, True)
        elif name == _REVIEWER:
            yield _Text(_REVIEWER, (str(each),))
        elif not _is_ours(name, each, parent):
            holds_data = name in _DATA or (parent, name) == ("reply", "content")
            yield from _texts(each, _PLACE_BY_FIELD.get(name, place), name, holds_data)


def _is_ours(name: str, value: Any, parent: str) -> bool:
    if name == "label":  # as in "Calling send_mail"
        return bool(re.fullmatch(r"(.* / )?Calling \S+", str(value)))
    return name in _OUR_FIELDS or (name == "name" and parent in _CALLS)


def _readings(encoded: str, media_type: str) -> tuple[str, ...]:
    """Return a file as text. A picture, a PDF or a workbook has no reading."""
    try:
        data = base64.b64decode(encoded)
        if not media_type.startswith("text/"):
            is_packed = media_type == "application/pdf" or b"\0" in data
            return () if is_packed else (data.decode(),)
    except ValueError:
        return ()
    encodings = ["utf-8", "cp1252", *["utf-16"] * (b"\0" in data)]
    return tuple(data.decode(each, "ignore") for each in encodings)
