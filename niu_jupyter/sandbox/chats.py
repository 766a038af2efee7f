"""The server's in-memory chats, and the service that starts turns in them."""

import asyncio
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from .tools import ShopTools
from .turn import Agent, ServedTurn


@dataclass
class StoredChat:
    """One chat's turns, in order. `by_key` finds a turn by its idempotency key."""

    id: str = field(default_factory=lambda: str(uuid4()))
    turns: list[ServedTurn] = field(default_factory=list)
    by_key: dict[str, ServedTurn] = field(default_factory=dict)
    quoted: int = 0  # how many of the first turns came from an earlier chat

    def rows(self) -> list[dict[str, Any]]:
        """Return the chat's history: a row for each prompt, and one for its answer."""
        return [row for turn in self.turns for row in (turn.prompt_row(), turn.row())]


class Service:
    """The state that all routes share: the agent, its tools, the token and the chats."""

    def __init__(self, agent: Agent, tools: ShopTools, token: str) -> None:
        self.agent = agent
        self.tools = tools
        self.token = token
        self.chats: dict[str, StoredChat] = {}
        self._last_id = 0

    def new_chat(self) -> StoredChat:
        """Create and return an empty chat."""
        chat = StoredChat()
        self.chats[chat.id] = chat
        return chat

    def restore(self, chat_id: str, rows: list[dict[str, Any]], quoted: int) -> None:
        """Create a chat that already holds these turns."""
        chat = StoredChat(chat_id, quoted=quoted)
        for row in rows:
            last_id = chat.turns[-1].id if chat.turns else 0
            is_free = type(row.get("id")) is int and row["id"] > last_id
            answer_id = row["id"] if is_free else self._next_id()
            self._last_id = max(self._last_id, answer_id)
            turn = ServedTurn(answer_id, chat_id, row["prompt"], self.tools, chat.turns)
            turn.restore(row, self.agent)
            chat.turns.append(turn)
        self.chats[chat_id] = chat

    def start(
        self, chat: StoredChat, prompt: str, key: str | None = None, **options: Any
    ) -> ServedTurn:
        """Add a turn to the chat, and have the agent start on it.

        `key` is the request's idempotency key. `options` are passed to `ServedTurn`.
        """
        turn = ServedTurn(self._next_id(), chat.id, prompt, self.tools, chat.turns, **options)
        chat.turns.append(turn)
        if key:
            chat.by_key[key] = turn
        turn.start(self.agent)
        return turn

    def _next_id(self) -> int:
        self._last_id += 2  # an answer's id is even, and its prompt's is one less
        return self._last_id

    async def stop_turns(self) -> None:
        """Cancel every running turn, and wait until all have ended."""
        running = [t for chat in self.chats.values() for t in chat.turns if not t.ended.is_set()]
        for turn in running:
            turn.cancel()
        await asyncio.gather(*(turn.ended.wait() for turn in running))
