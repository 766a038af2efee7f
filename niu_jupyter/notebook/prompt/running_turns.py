"""Handles a background turn used in {{ … }}: waits for its ids, and refuses a partial answer."""

import time
from typing import Any

from ...api.turn import Turn
from ...core.errors import UsageError

LONGEST_WAIT = 30  # seconds; the turn may be queued behind one that waits for a person
POLL = 0.02

_IDS = {
    "chat": lambda turn: turn.chat.id,
    "chat_id": lambda turn: turn.chat_id,
    "message_id": lambda turn: turn.message_id,
}


def attribute(holder: Any, name: str) -> Any:
    """Return an attribute for {{ }}. On a running turn, wait for an id and refuse its answer."""
    if isinstance(holder, Turn) and name in _IDS:
        _wait_for_id(holder, name)
    if name in ("text", "code"):
        require_whole(holder)
    return getattr(holder, name)


def require_whole(value: Any) -> None:
    """Raise UsageError if the value is a turn whose answer is still coming."""
    if isinstance(value, Turn) and value.status in ("running", "waiting"):
        raise UsageError("Its answer is not whole yet. Call its wait() first.")


def _wait_for_id(turn: Turn, name: str) -> None:
    """Poll until the turn has this id. Interrupting the turn's own waits would cancel it."""
    deadline = time.monotonic() + LONGEST_WAIT
    while True:
        status = turn.status  # read first: the id may arrive just as the turn ends
        if _IDS[name](turn) is not None:
            return
        if status in ("completed", "failed", "cancelled"):
            raise UsageError(f"The turn is {status} and never got this id. Ask it again first.")
        if time.monotonic() > deadline:
            raise UsageError(
                f"The turn is still {status}, with no id after {LONGEST_WAIT} s. "
                "It goes on; run this again once it has answered."
            )
        time.sleep(POLL)
