"""The open connections of this process, one for each profile."""

import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from ..backends.base import Backend
from ..backends.registry import backend_for
from ..config.local import Local
from ..config.profile import Profile, SandboxSetup
from ..core.chat.history import Message
from ..core.errors import ConfigError
from ..core.secrets import Redactor, Secret, mask_keys_in
from ..core.turn.state import Asking, TurnState
from ..runtime import loop
from ..runtime.interrupts import uninterrupted
from .ledger import Ledger

if TYPE_CHECKING:
    from ..sandbox import Sandbox
    from .journaling.restoring import RecordedChat

RECENT_AGENTS = 8  # whose chats can still be joined by id once nobody holds them


class Connection:
    """One backend, and what this process knows of its chats."""

    def __init__(self, backend: Backend, asked_for: Profile | None = None) -> None:
        self.backend = backend
        self.asked_for = asked_for or backend.profile  # the profile before a sandbox is started
        self.profile = backend.profile
        self.redactor = Redactor()
        self.ledger = Ledger(backend)
        self.warned = False  # that the server is unconfirmed
        self.first_prompts: dict[str, str] = {}  # the start of each, by chat
        self.sandbox = _sandboxes.get(self.profile.sandbox)  # the one inside this process
        self.holders: WeakSet[object] = WeakSet()  # the conversations that someone still holds
        self.chats: WeakValueDictionary[str, Any] = WeakValueDictionary()  # each SharedChat, by id
        self.recorded_chats: dict[str, RecordedChat] = {}  # those that are not rebuilt yet
        # A server's history has no cards, so they are kept here, by chat and answer.
        self._askings: dict[object, tuple[Asking, ...]] = {}

    def note_cards(self, state: TurnState) -> None:
        """Keep what an ended turn asked and was told, for its chat's history."""
        if state.askings and state.message_id is not None:
            answer = self._answer(state.chat_id, state.message_id, state.text)
            self._askings[answer] = tuple(state.askings.values())

    def with_cards(self, chat_id: str | None, row: Message) -> Message:
        """Return a row of a chat's history, with the cards that are known of it."""
        askings = row.role != "user" and self._askings.get(
            self._answer(chat_id, row.id, row.content)
        )
        return replace(row, askings=askings) if askings else row

    def _answer(self, chat_id: str | None, message_id: object, text: str) -> object:
        # Each sandbox counts its ids from the start, so there an id alone could be another's.
        return chat_id, str(message_id), text if self.sandbox else ""

    def learn_keys(self) -> None:
        """Look for keys again, since the environment and a user's agent can change at any time."""
        mask_keys_in(os.environ)
        self.redactor.learn(self.backend.api_keys())

    def restore(self, chat_id: str | None) -> None:
        """Rebuild a chat that was played from a journal, now that its history is needed."""
        if chat_id and (recorded := self.recorded_chats.pop(chat_id, None)):
            recorded.restore(chat_id, self.backend, self.sandbox)

    @property
    def in_use(self) -> bool:
        return bool(self.holders) or any(chat.unfinished for chat in list(self.chats.values()))


_lock = threading.Lock()
# An ordered set. It has no values, which an interrupt while it is read would keep alive for good.
_open: WeakKeyDictionary[Connection, None] = WeakKeyDictionary()
# Nothing else keeps a connection open, so the user's agent and deps go with their last chat.
_lasting: list[Connection] = []
_with_recent_agents: deque[Connection] = deque(maxlen=RECENT_AGENTS)
_sandboxes: dict[object, "Sandbox"] = {}


def connect(profile: Profile) -> Connection:
    """Return the open connection for a profile, opening one (and its sandbox) if there is none."""
    with _lock:
        for connection in list(_open):
            if connection.asked_for == profile:
                return connection
        reachable = _with_sandbox(profile, profile.sandbox) if profile.sandbox else profile
        local = profile.local or Local()
        with uninterrupted():
            connection = Connection(backend_for(reachable), profile)
            _open[connection] = None
            if local.deps is None:
                (_lasting if local.agent is None else _with_recent_agents).append(connection)
        return connection


def open_connections() -> list[Connection]:
    """Return the connections that are open in this process."""
    return list(_open)


def close_unused() -> None:
    """Close all but what a Chat or Turn in someone's hands still needs."""
    close_all(keep=lambda connection: connection.in_use)


def close_all(keep: Callable[[Connection], bool] = lambda _: False) -> None:
    """Close every connection that `keep` does not select, and the sandboxes left unused."""
    with _lock:
        for connection in [each for each in _open if not keep(each)]:
            del _open[connection]
            for kept in (_lasting, _with_recent_agents):
                if connection in kept:
                    kept.remove(connection)
            loop.run(connection.backend.close())
        for unused in _sandboxes.keys() - {each.asked_for.sandbox for each in _open}:
            _sandboxes.pop(unused).close()


def _with_sandbox(profile: Profile, setup: SandboxSetup) -> Profile:
    """Start the sandbox unless it runs already, and return the profile pointed at it."""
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
    """Replace the lock in a forked child, where the thread that held it does not exist."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
