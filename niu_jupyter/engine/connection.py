"""The open connections of this process, one for each profile."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakSet, WeakValueDictionary

from ..backends.base import Backend
from ..backends.registry import backend_for
from ..config.profile import Profile, SandboxSetup
from ..core.errors import ConfigError
from ..core.secrets import Secret
from ..runtime import loop
from ..runtime.interrupts import uninterrupted
from .approvals import Approvals

if TYPE_CHECKING:
    from ..sandbox import Sandbox


class Connection:
    """One backend, and what this process knows of its chats."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.profile = backend.profile
        self.approvals = Approvals(backend)
        self.warned = False  # that the server is unconfirmed
        self.first_prompts: dict[str, str] = {}  # the start of each, by chat
        self.sandbox = _sandboxes.get(self.profile.sandbox)  # the one inside this process
        self.holders: WeakSet[object] = WeakSet()  # the conversations that someone still holds
        self.chats: WeakValueDictionary[str, Any] = WeakValueDictionary()  # each SharedChat, by id
        self.to_restore: dict[str, Callable[[], None]] = {}  # recorded chats, not yet rebuilt

    def restore(self, chat_id: str | None) -> None:
        if restore := self.to_restore.pop(chat_id or "", None):
            restore()

    @property
    def in_use(self) -> bool:
        return bool(self.holders) or any(chat.unfinished for chat in list(self.chats.values()))


_lock = threading.Lock()
_connections: list[tuple[Profile, Connection]] = []
_sandboxes: dict[object, "Sandbox"] = {}


def connect(profile: Profile) -> Connection:
    with _lock:
        for known, connection in _connections:
            if known == profile:
                return connection
        reachable = _with_sandbox(profile, profile.sandbox) if profile.sandbox else profile
        with uninterrupted():
            connection = Connection(backend_for(reachable))
            _connections.append((profile, connection))
        return connection


def open_connections() -> list[Connection]:
    return [connection for _, connection in _connections]


def close_unused() -> None:
    """Close all but what a Chat or Turn in someone's hands still needs."""
    close_all(keep=lambda connection: connection.in_use)


def close_all(keep: Callable[[Connection], bool] = lambda _: False) -> None:
    with _lock:
        for entry in [entry for entry in _connections if not keep(entry[1])]:
            _connections.remove(entry)
            loop.run(entry[1].backend.close())
        for unused in _sandboxes.keys() - {profile.sandbox for profile, _ in _connections}:
            _sandboxes.pop(unused).close()


def _with_sandbox(profile: Profile, setup: SandboxSetup) -> Profile:
    with uninterrupted():
        from ..sandbox import Sandbox
        from ..sandbox.failure import SettingError

    if setup not in _sandboxes:
        try:
            _sandboxes[setup] = Sandbox(
                model_url=setup.model_url,
                model=setup.model,
                model_key=setup.model_key.value,
                allow_http=setup.allow_http,
                library=setup.library or "",
            )
        except SettingError as error:
            raise ConfigError(str(error)) from None
    sandbox = _sandboxes[setup]
    agent = profile.agent or "support"
    return replace(profile, base_url=sandbox.url, key=Secret(sandbox.token), agent=agent)


def _unlock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
