"""Tells whether the process that began an entry is still at work on it.

A claim is a small file that names its process's own lock file, and the system frees that lock when
the process dies. So thousands of claims need one open file. They lie in a hidden folder beside the
journal, where every process that shares the journal finds them. The last one out removes it.
"""

import atexit
import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import portalocker

from .permissions import share_like

_CLAIM = "claim-"
_TRIES = 3  # another process may remove the empty folder just as this one enters it


@dataclass
class _Holder:
    """This process's lock file in one folder, and the entries that it has claimed there."""

    path: Path
    file: BinaryIO
    entries: set[str] = field(default_factory=set)


_holders: dict[Path, _Holder] = {}
_lock = threading.RLock()


class Claims:
    """The claims on one journal's entries."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._beside = journal.with_name(f".{journal.name[:200]}.claims")
        self._fallback = Path(tempfile.gettempdir(), f"niu-claims-{_digest(str(journal))}")

    def claim(self, entry_id: str) -> None:
        """Mark an entry as being worked on by this process.

        If no claim can be written, this fails silently, and others take the turn for cut off.
        """
        folder = self._beside if os.access(self._journal.parent, os.W_OK) else self._fallback
        for _ in range(_TRIES):
            with _lock, suppress(OSError, portalocker.LockException):
                holder = _holder_in(folder)
                holder.entries.add(entry_id)
                claim = _claim_in(folder, entry_id)
                claim.unlink(missing_ok=True)  # a dead process's may belong to another user
                claim.write_text(holder.path.name)
                share_like(self._journal, claim)
                share_like(self._journal, holder.path)
                return

    def release(self, entry_id: str) -> None:
        for folder in (self._beside, self._fallback):
            _release(folder, entry_id)

    def is_claimed(self, entry_id: str) -> bool:
        """Return whether a process that is still alive has claimed the entry."""
        return any(_is_live(_claim_in(each, entry_id)) for each in (self._beside, self._fallback))


def _holder_in(folder: Path) -> _Holder:
    holder = _holders.get(folder)
    if holder and holder.path.exists():
        return holder
    if holder:  # someone has cleaned the folder
        _holders.pop(folder).file.close()
    with suppress(FileExistsError):
        folder.mkdir()
        share_like(folder.parent, folder)
    path = folder / uuid4().hex
    holder = _holders[folder] = _Holder(path, path.open("ab"))
    portalocker.lock(holder.file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    return holder


def _release(folder: Path, entry_id: str) -> None:
    with _lock, suppress(OSError):
        holder = _holders.get(folder)
        if not holder or entry_id not in holder.entries:
            return
        holder.entries.remove(entry_id)
        _claim_in(folder, entry_id).unlink(missing_ok=True)
        if not holder.entries:
            _holders.pop(folder).file.close()
            holder.path.unlink(missing_ok=True)
            _remove_dead_claims(folder)
            folder.rmdir()  # which fails while another process has a claim there


def _remove_dead_claims(folder: Path) -> None:
    for claim in folder.glob(f"{_CLAIM}*"):
        # A claim that names nobody yet is being written.
        if (lock_file := _lock_file_of(claim)) and not _is_live(claim):
            lock_file.unlink(missing_ok=True)
            claim.unlink(missing_ok=True)


def _is_live(claim: Path) -> bool:
    """Return whether the claim's process still holds its lock file."""
    try:
        if lock_file := _lock_file_of(claim):
            with lock_file.open("rb") as file:
                portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return True
    except (OSError, portalocker.LockException):
        pass
    return False


def _lock_file_of(claim: Path) -> Path | None:
    name = claim.read_text(errors="replace")
    return claim.with_name(name) if len(name) == 32 and name.isalnum() else None


def _claim_in(folder: Path, entry_id: str) -> Path:
    return folder / f"{_CLAIM}{_digest(entry_id)}"  # the id may be anyone's text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


@atexit.register
def _release_all() -> None:
    for folder, holder in list(_holders.items()):
        for entry_id in list(holder.entries):
            _release(folder, entry_id)


def _leave_the_parents_claims() -> None:
    """Close the parent's lock files in a forked child, which would keep its claims alive."""
    global _lock
    _lock = threading.RLock()
    while _holders:
        _holders.popitem()[1].file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_claims)
