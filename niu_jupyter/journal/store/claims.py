"""Tells whether the process that began an entry is still at work on it.

That process locks a small file of the entry's own, and the system frees the lock when it dies.
The file is in the temporary folder, so only processes of one machine see each other's claims.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import portalocker

_held: dict[str, BinaryIO] = {}


def claim(entry_id: str) -> None:
    """Without a temporary folder there is no claim, and others take the turn for cut off."""
    with suppress(OSError, portalocker.LockException):
        _held[entry_id] = _path(entry_id).open("ab")
        portalocker.lock(_held[entry_id], portalocker.LOCK_EX | portalocker.LOCK_NB)


def release(entry_id: str) -> None:
    if file := _held.pop(entry_id, None):
        file.close()
        with suppress(OSError):
            _path(entry_id).unlink()


def is_claimed(entry_id: str) -> bool:
    try:
        with _path(entry_id).open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return True
    except (OSError, portalocker.LockException):
        pass
    return False


def _path(entry_id: str) -> Path:
    name = hashlib.sha256(entry_id.encode()).hexdigest()[:24]  # the id may be anyone's text
    return Path(tempfile.gettempdir(), f"niu-claim-{name}")


def _close_inherited() -> None:
    """A forked child would keep its parent's claims alive after the parent's death."""
    while _held:
        _held.popitem()[1].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
