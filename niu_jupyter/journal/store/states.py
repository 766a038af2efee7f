"""Stores only what is new in a snapshot: in the agent's state, and in the messages."""

import json
import operator
from itertools import takewhile
from typing import Any

from ...core.jsons import JsonObject
from ...core.patches import patched as with_a_patch

CHANGE = "held_change"  # stored in place of "held", the file's name for a history snapshot
KEPT = "kept"  # in a snapshot: how many messages of the entry's last one come before its own
SMALL = 2_000  # characters; a state under this size is stored whole


def as_change(held: JsonObject, before: Any) -> JsonObject:
    """Return the encoded event with a patch for its state, if that is exact and shorter."""
    whole = json.dumps(held.get("state"))
    if len(whole) < SMALL or before is None:
        return held
    import jsonpatch

    try:
        patch = jsonpatch.make_patch(before, held["state"]).patch
        # To jsonpatch, 1 and true are the same, and so are any two orders of an object's names.
        if len(json.dumps(patch)) >= len(whole) or json.dumps(patched(before, [patch])) != whole:
            return held
    except (ValueError, TypeError):
        return held
    rest = {name: value for name, value in held.items() if name != "state"}
    return {**rest, "event": CHANGE, "patch": patch}


def patched(state: Any, patches: list[Any]) -> Any:
    """Return a changed copy. Raise ValueError for a patch that does not apply."""
    if not all(isinstance(patch, list) for patch in patches):
        raise ValueError
    operations = [each for patch in patches for each in patch]
    if any(isinstance(each, dict) and each.get("op") == "copy" for each in operations):
        raise ValueError  # we write none, and a short line of them could fill the memory
    return with_a_patch(state, operations) if operations else state


def with_only_new_messages(snapshot: JsonObject, before: list[JsonObject]) -> JsonObject:
    """Return an encoded snapshot with a count in place of the messages that the last one had."""
    messages = snapshot.get("messages", [])
    same = sum(takewhile(bool, map(operator.eq, messages, before)))
    return {**snapshot, KEPT: same, "messages": messages[same:]} if same else snapshot


def with_all_messages(snapshot: JsonObject, before: list[JsonObject]) -> JsonObject:
    """Undo `with_only_new_messages`. Raise ValueError if the earlier messages are missing."""
    same, new = snapshot.get(KEPT, 0), snapshot.get("messages", [])
    if type(same) is not int or not 0 <= same <= len(before) or not isinstance(new, list):
        raise ValueError
    return {**snapshot, "messages": [*before[:same], *new]}
