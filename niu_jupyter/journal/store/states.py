"""Stores an agent's state as what has changed since the entry above."""

import json
from typing import Any

from ...core.jsons import JsonObject
from ...core.patches import patched as with_a_patch

CHANGE = "held_change"  # stored in place of "held", the file's name for a history snapshot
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
