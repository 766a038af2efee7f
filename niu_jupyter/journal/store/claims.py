"""Tells whether the process that began an entry is still at work on it.

A claim is a small file that names its process's own lock file, and the system frees that lock when
the process dies. So thousands of claims need one open file. All are in the temporary folder, so
only processes of one machine see each other's claims.
"""

import atexit
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import portalocker

_own: dict[str, BinaryIO] = {}  # this process's lock file, by its name


def claim(entry_id: str) -> None:
    """Without a temporary folder there is no claim, and others take the turn for cut off."""
    with suppress(OSError, portalocker.LockException):
        if not _own or not _path(next(iter(_own))).exists():  # the folder may have been cleaned
            _close()
            name = uuid4().hex
            _own[name] = _path(name).open("ab")
            portalocker.lock(_own[name], portalocker.LOCK_EX | portalocker.LOCK_NB)
        _path(entry_id).write_text(next(iter(_own)))


def release(entry_id: str) -> None:
    with suppress(OSError):
        _path(entry_id).unlink()


def is_claimed(entry_id: str) -> bool:
    try:
        with _path(_path(entry_id).read_text()).open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return True
    except (OSError, ValueError, portalocker.LockException):
        pass
    return False


def _path(name: str) -> Path:
    digest = hashlib.sha256(name.encode()).hexdigest()[:24]  # the name may be anyone's text
    return Path(tempfile.gettempdir(), f"niu-claim-{digest}")


def _close() -> None:
    while _own:
        _own.popitem()[1].close()


@atexit.register
def _remove() -> None:
    names = list(_own)
    _close()
    for name in names:
        release(name)


if hasattr(os, "register_at_fork"):  # a child would keep its parent's claims alive
    os.register_at_fork(after_in_child=_close)
