"""The chats that the server holds, in memory, and the starting of turns in them."""

import asyncio
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from uuid import uuid4

from .tools import Toolbox
from .turn import Agent, Turn


@dataclass
class Chat:
    id: str = field(default_factory=lambda: str(uuid4()))
    turns: list[Turn] = field(default_factory=list)
    by_key: dict[str, Turn] = field(default_factory=dict)

    def rows(self) -> list[dict[str, Any]]:
        return [row for turn in self.turns for row in (turn.prompt_row(), turn.row())]


class Service:
    def __init__(self, agent: Agent, tools: Toolbox, token: str) -> None:
        self.agent, self.tools, self.token = agent, tools, token
        self.chats: dict[str, Chat] = {}
        self._message_ids = count(2, 2)  # a prompt has the id before its answer's

    def new_chat(self) -> Chat:
        chat = Chat()
        self.chats[chat.id] = chat
        return chat

    def restore(self, chat_id: str, exchanges: list[tuple[str, str]]) -> None:
        """A chat that already holds these prompts and answers."""
        chat = Chat(chat_id)
        for prompt, answer in exchanges:
            turn = Turn(next(self._message_ids), chat_id, prompt, self.tools, chat.turns)
            turn.restore(answer, self.agent)
            chat.turns.append(turn)
        self.chats[chat_id] = chat

    def start(self, chat: Chat, prompt: str, key: str | None = None, **options: Any) -> Turn:
        turn = Turn(next(self._message_ids), chat.id, prompt, self.tools, chat.turns, **options)
        chat.turns.append(turn)
        if key:
            chat.by_key[key] = turn
        turn.start(self.agent)
        return turn

    async def stop_turns(self) -> None:
        running = [t for chat in self.chats.values() for t in chat.turns if not t.ended.is_set()]
        for turn in running:
            turn.cancel()
        await asyncio.gather(*(turn.ended.wait() for turn in running))
