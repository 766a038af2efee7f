"""The open connections of this process, one for each profile, and the chats on them."""

import asyncio
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakSet, WeakValueDictionary

from ..backends.http import exchanges
from ..backends.http.client import Http
from ..backends.registry import BACKENDS
from ..config.profile import Profile, SandboxSetup
from ..core.errors import ConfigError
from ..core.secrets import Secret
from ..core.turn.events import MessageId
from ..core.turn.history import Message
from ..core.turn.masking import Passwords
from ..runtime import loop
from ..runtime.interrupts import uninterrupted
from .approvals import Approvals

if TYPE_CHECKING:
    from ..sandbox import Sandbox


class Connection:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.http = Http(profile)
        self.backend = BACKENDS[profile.protocol](self.http)
        self.approvals = Approvals(self.backend)
        self.warned = False
        self.first_prompts: dict[str, str] = {}  # the start of each, by chat
        self.sandbox = _sandboxes.get(profile.sandbox)  # the one inside this process
        self.holders: WeakSet[object] = WeakSet()  # the chats that are in someone's hands
        self.conversations: WeakValueDictionary[str, Conversation] = WeakValueDictionary()

    @property
    def in_use(self) -> bool:
        return bool(self.holders) or any(
            each.unfinished for each in list(self.conversations.values())
        )

    def conversation(self, chat_id: str | None) -> "Conversation":
        """Everyone who joins one chat shares its queue."""
        conversation = self.conversations.get(chat_id or "") or Conversation(self)
        conversation.identify(chat_id)
        conversation.pinned = conversation.pinned or bool(chat_id)
        return conversation


class Conversation:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.id: str | None = None
        self.pinned = False  # the user chose this chat, so no journal may put another in its place
        self.passwords = Passwords()
        self.queue = asyncio.Lock()
        self.unfinished: list[Any] = []  # its runs, in order
        loop.tenants.add(self)

    def leave_loop(self) -> object:
        unfinished, self.unfinished, self.queue = self.unfinished, [], asyncio.Lock()
        return unfinished

    def identify(self, chat_id: str | None) -> None:
        if chat_id and not self.id:
            self.id = chat_id
            self.connection.conversations[chat_id] = self

    def reconnect(self, connection: Connection) -> bool:
        """Go on with corrected settings. False, with no change, if they name another server."""
        old = self.connection
        if connection.profile.server != old.profile.server:
            return False
        if self.id and connection is not old:
            connection.approvals.take_over(self.id, old.approvals)
            connection.backend.take_over(self.id, old.backend)
            connection.conversations.setdefault(self.id, self)
        self.connection = connection
        return True

    def move_to(self, chat_id: str) -> None:
        """Go on in the chat of a recorded turn."""
        if chat_id and chat_id != self.id:
            if self.id and self.connection.conversations.get(self.id) is self:
                del self.connection.conversations[self.id]
            self.id = None
            self.identify(chat_id)

    async def history(self) -> list[Message]:
        if exchanges.current.get(None) is None:
            exchanges.current.set(exchanges.Tapes(self.passwords))
        rows = await self.connection.backend.history(self.id) if self.id else []
        return list(map(self.passwords.in_message, rows)) if self.passwords else rows

    def read_history(self) -> list[Message]:
        """`history`, from another thread."""
        return loop.run(self.history())

    async def cancel(self, message_id: MessageId | None) -> None:
        await self.connection.backend.cancel(self.id or "", message_id)


_lock = threading.Lock()
_connections: list[tuple[Profile, Connection]] = []
_sandboxes: dict[object, "Sandbox"] = {}


def connect(profile: Profile) -> Connection:
    with _lock:
        for known, connection in _connections:
            if known == profile:
                return connection
        reachable = _with_sandbox(profile, profile.sandbox) if profile.sandbox else profile
        with uninterrupted():  # httpx imports its transport here
            connection = Connection(reachable)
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
            loop.run(entry[1].http.close())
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
