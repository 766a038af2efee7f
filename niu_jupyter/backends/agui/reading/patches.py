"""Applies a server's JSON Patch to the agent's state, or to an activity."""

import json
from copy import deepcopy
from typing import Any

from ....core import limits
from ...payloads import cleaned, records


def patched(document: Any, patch: Any) -> Any:
    """Return a changed copy. Raise ValueError for a patch that does not apply."""
    import jsonpatch  # on first use, as few agents send one

    if not isinstance(patch, list) or patch != records(patch):
        raise ValueError
    document = deepcopy(document)
    try:
        for operation in patch:
            document = jsonpatch.apply_patch(document, [operation], in_place=True)
            # Each copy can double it.
            if operation["op"] == "copy" and len(json.dumps(document)) > limits.EVENT_BYTES:
                raise limits.too_large("The agent's state", limits.EVENT_BYTES, "bytes")
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
        raise ValueError from None
    return cleaned(document)
