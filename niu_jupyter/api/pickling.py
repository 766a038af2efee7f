"""Writes the stored form of turns and results: a version and JSON, beside the user's own objects.

A pickle names only `niu_jupyter._unpickled`, so our modules and fields are free to change.
"""

import json
from importlib import import_module
from typing import Any

FORMAT = 2


def pickled(kind: str, stored: dict[str, Any], *users_objects: Any) -> tuple[Any, ...]:
    """Return what `__reduce__` gives for a turn or for results."""
    load = vars(import_module("niu_jupyter"))["_unpickled"]
    return load, (kind, FORMAT, json.dumps(stored), *users_objects)
