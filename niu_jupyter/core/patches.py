"""Applies a JSON Patch, from a server or from a journal."""

import json
from typing import Any

from . import limits


def patched(document: Any, patch: Any) -> Any:
    """Return a copy with a JSON Patch applied. Raise ValueError for one that does not apply."""
    import jsonpatch  # imported on first use, as few agents send a patch

    if not isinstance(patch, list) or not all(isinstance(each, dict) for each in patch):
        raise ValueError
    document, patch = json.loads(json.dumps([document, patch]))
    try:
        for operation in patch:
            document = jsonpatch.apply_patch(document, [operation], in_place=True)
            # Each "copy" operation can double the document's size.
            if operation["op"] == "copy" and len(json.dumps(document)) > limits.EVENT_BYTES:
                raise limits.too_large("The agent's state", limits.EVENT_BYTES, "bytes")
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
        raise ValueError from None
    return document
