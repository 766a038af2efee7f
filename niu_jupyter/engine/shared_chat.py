"""What all conversations in one chat have in common: its id, its queue and its passwords."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ..backends import tapes
from ..backends.base import Sink
from ..core.chat.history import Message
from ..core.turn.events import MessageId, Notice
from ..core.turn.masking import Passwords
from ..runtime import loop
from .connection import Connection


class SharedChat:
    """One chat's id, its queue of turns and its passwords.

    Two `Chat` objects with the same id share one of these, so their turns run one at a time.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.id: str | None = None
        self.pinned = False  # the user chose this chat, so no journal may put another in its place
        self.passwords = Passwords()
        self.allowed: set[str] = set()  # as server/name: tools whose calls need no further card
        self.unfinished: list[Any] = []  # its runs, in order
        self._queue = asyncio.Lock()
        loop.reset_on_fork.add(self)

    @classmethod
    def join(cls, connection: Connection, chat_id: str | None) -> "SharedChat":
        """Return the connection's chat with this id, or a new one. Giving an id pins it."""
        chat: SharedChat = connection.chats.get(chat_id or "") or cls(connection)
        chat.identify(chat_id)
        chat.pinned = chat.pinned or bool(chat_id)
        return chat

    @asynccontextmanager
    async def after_earlier_turns(self, turn: Sink) -> AsyncIterator[None]:
        """Wait for the turns ahead in this chat, then hold the queue until the block ends."""
        if has_to_wait := self._queue.locked():
            turn.emit(Notice("progress", "queued"))
        async with self._queue:
            if has_to_wait:
                turn.emit(Notice("progress"))
            yield

    async def wait_behind(self, other: Any) -> None:
        """Wait for a run of another chat, whose cards meanwhile count as ahead of this chat's."""
        self.unfinished.insert(0, other)
        try:
            await other.finished.wait_on_the_loop()
        finally:
            if other in self.unfinished:
                self.unfinished.remove(other)

    def reset_after_fork(self) -> object:
        inherited = self.unfinished
        self.unfinished = []
        self._queue = asyncio.Lock()
        return inherited

    def identify(self, chat_id: str | None) -> None:
        """Take the id that the server has given, unless there is one already."""
        if chat_id and not self.id:
            self.id = chat_id
            self.connection.chats[chat_id] = self

    def reconnect(self, connection: Connection) -> bool:
        """Switch to a connection with corrected settings, and take the chat's state along.

        Return False, and change nothing, if it leads to another server.
        """
        old = self.connection
        if connection.profile.server != old.profile.server:
            return False
        if self.id and connection is not old:
            old.restore(self.id)
            connection.ledger.take_over(self.id, old.ledger)
            connection.backend.take_over(self.id, old.backend)
            connection.chats.setdefault(self.id, self)
        self.connection = connection
        return True

    def move_to(self, chat_id: str | None) -> None:
        """Switch to the chat id that a journal has chosen. With None, the next turn makes one."""
        if chat_id != self.id:
            if self.id and self.connection.chats.get(self.id) is self:
                del self.connection.chats[self.id]
            self.id = None
            self.identify(chat_id)

    async def history(self) -> list[Message]:
        """Return the chat's messages from its backend, with its passwords masked."""
        if tapes.current.get(None) is None:
            tapes.current.set(tapes.Tapes(self.passwords))
        self.connection.restore(self.id)
        rows = await self.connection.backend.history(self.id) if self.id else []
        rows = [self.connection.with_cards(self.id, row) for row in rows]
        return list(map(self.passwords.in_message, rows)) if self.passwords else rows

    async def cancel(self, chat_id: str | None, message_id: MessageId | None) -> None:
        await self.connection.backend.cancel(chat_id or self.id or "", message_id)
