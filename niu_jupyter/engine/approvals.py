"""Remembers the tool calls that each chat has approved, so that a card can warn of a repeat."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ..backends.base import Backend
from ..core.errors import NiuError
from ..core.turn.actions import Ask
from ..core.turn.steps import ToolCall

RECALL_SECONDS = 2  # how long a card may wait for its warning


class Approvals:
    def __init__(self, backend: Backend) -> None:
        self.known_chats: set[str | None] = set()  # begun here, or read from their history
        self._backend = backend
        self._counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)  # by chat
        self._pages: dict[str, tuple[str, str]] = {}  # for each call: the last page, and when

    def add(self, chat_id: str | None, calls: Iterable[ToolCall]) -> None:
        self._counts[chat_id].update(call.digest for call in calls)

    def take_back(self, chat_id: str | None, calls: Iterable[ToolCall]) -> None:
        self._counts[chat_id].subtract(call.digest for call in calls)

    def note_page(self, page: str, calls: Iterable[ToolCall], at: str) -> None:
        if page:
            self._pages |= {call.digest: (page, at) for call in calls}

    def forget_page(self, calls: Iterable[ToolCall]) -> None:
        for call in calls:
            self._pages.pop(call.digest, None)

    def on_another_page(self, page: str, calls: Iterable[ToolCall]) -> str:
        """When one of the calls was approved before a reload, so that its cell may look unrun."""
        last = (self._pages.get(call.digest, (page, "")) for call in calls if page)
        return max((at for other, at in last if other != page), default="")

    def take_over(self, chat_id: str, earlier: "Approvals") -> None:
        self._counts[chat_id] |= earlier._counts[chat_id]  # noqa: SLF001
        self._pages = earlier._pages | self._pages  # noqa: SLF001

    def covers(self, chat_id: str | None, ask: Ask) -> bool:
        return any(self._counts[chat_id][call.digest] > 0 for call in ask.tools)

    async def recall(self, chat_id: str | None, ask: Ask) -> None:
        """Learn what ran in a chat before this process joined it, as before a restart."""
        if chat_id in self.known_chats or not ask.tools:
            return
        with suppress(TimeoutError, NiuError):
            async with asyncio.timeout(RECALL_SECONDS):
                rows = await self._backend.history(chat_id or "")
            self.known_chats.add(chat_id)
            for step in (step for row in rows for step in row.steps):
                if step.finished and not step.refused:
                    self.add(chat_id, step.tool_calls)
