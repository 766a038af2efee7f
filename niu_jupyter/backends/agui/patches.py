"""Applies a server's JSON Patch to the agent's state, or to an activity."""

import json
from copy import deepcopy
from typing import Any

from ...core import limits
from ..payloads import cleaned, misshapen, records


def patched(document: Any, patch: Any, kind: str) -> Any:
    import jsonpatch  # on first use, as few agents send one

    if not isinstance(patch, list) or patch != records(patch):
        raise misshapen(f"A {kind} event", "has a patch that is no list of operations")
    document = deepcopy(document)
    try:
        for operation in patch:
            document = jsonpatch.apply_patch(document, [operation], in_place=True)
            # Each copy can double it.
            if operation["op"] == "copy" and len(json.dumps(document)) > limits.EVENT_BYTES:
                raise limits.too_large("The agent's state", limits.EVENT_BYTES, "bytes")
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
        raise misshapen(f"A {kind} event", "has a patch that does not apply") from None
    return cleaned(document)
