"""Reads the turns and results that `pickling` wrote."""

import json
from typing import Any

from ..core.errors import UsageError
from ..core.turn import codec
from .pickling import FORMAT
from .results import Results, Setup
from .turn import Turn, unpickled


def load(kind: str, version: int, text: str, *objects: Any) -> Turn | Results:
    """Return the turn or the results that a pickle holds."""
    if version > FORMAT:
        raise UsageError(
            f"This pickle has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade niu_jupyter."
        )
    stored = json.loads(text)
    if kind == "turn":
        return unpickled(list(map(codec.decode, stored["log"])), stored["is_typed"], *objects)
    turns, index, cells = objects
    results = Results(turns, Setup.from_json(stored["setup"], index, cells))
    vars(results)["_prompts"] = stored["prompts"]
    return results
