"""Gives a new file the access of an old one, so that all who share a journal can still use it."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def share_like(model: Path, new: Path) -> None:
    """Copy the owner, group, mode and access list, as far as this user may."""
    about = model.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, about.st_gid), (about.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(new, owner, group)
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(model, new)
        os.utime(new)


def locks_someone_out(old: Path, new: Path) -> bool:
    """Return whether the old file's owner or group would have less access to the new one."""
    before, after = old.stat(), new.stat()
    for_group, for_others = (before.st_mode & stat.S_IRWXG) >> 3, before.st_mode & stat.S_IRWXO
    if after.st_gid != before.st_gid and for_group != for_others:
        return True
    if after.st_uid == before.st_uid:
        return False
    left = for_group if _may_be_member(before.st_uid, after.st_gid) else for_others
    needed = (before.st_mode & (stat.S_IRUSR | stat.S_IWUSR)) >> 6
    return left & needed != needed


def _may_be_member(user: int, group: int) -> bool:
    import pwd  # which Windows lacks; there, all files have one owner id

    try:
        account = pwd.getpwuid(user)
    except KeyError:  # a container knows no account but its own
        return True
    return group in os.getgrouplist(account.pw_name, account.pw_gid)
