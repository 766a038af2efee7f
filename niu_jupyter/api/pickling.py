"""Writes the stored form of turns and results: a version and JSON, beside the user's own objects.

A pickle names only `niu_jupyter._unpickled`, so our modules and fields are free to change.
"""

import json
from typing import Any

from .. import _unpickled

FORMAT = 2


def pickled(kind: str, stored: dict[str, Any], *users_objects: Any) -> tuple[Any, ...]:
    """Return what `__reduce__` gives for a turn or for results."""
    return _unpickled, (kind, FORMAT, json.dumps(stored), *users_objects)
