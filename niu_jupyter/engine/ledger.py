"""Answers the one question "was this call approved before?".

Calls are compared by `ToolCall.digest`. `turn.decisions` describes what happens to a repeat.
"""

import asyncio
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Protocol

from ..backends.base import Backend
from ..core.calls.actions import Earlier
from ..core.calls.likeness import is_alike
from ..core.calls.steps import ToolCall
from ..core.errors import NiuError

RECALL_SECONDS = 2  # how long a card may wait for its warning


class Journaled(Protocol):
    """A turn under a journal, which knows the approvals of earlier turns too. See `Recording`."""

    @property
    def entry_id(self) -> str: ...

    def earlier_approval(self, calls: Iterable[ToolCall]) -> Earlier | None:
        """Return the approval in the journal that makes one of the calls a repeat."""


@dataclass(frozen=True, eq=False)
class LedgerLine:
    """One approval of some calls, which may have reached the agent."""

    digests: frozenset[str]
    chat: str | None
    at: str = ""
    page: str = ""  # the load of the browser's page on which it was given
    entry: str = ""  # of its turn, under a journal
    calls: tuple[ToolCall, ...] = ()


class Ledger:
    """The approvals of one connection: those in memory, and the journal's if a turn has one.

    A call that its chat has approved only gets a warning on its card. A *repeat* needs a person. It
    is a call that a journal shows as approved, one from before the page was reloaded, or one that a
    "Go on" makes again.
    """

    def __init__(self, backend: Backend) -> None:
        self.known_chats: set[str | None] = set()  # begun here, or already recalled
        self._backend = backend
        self._by_chat: defaultdict[str | None, list[LedgerLine]] = defaultdict(list)
        self._on_pages: defaultdict[str, list[LedgerLine]] = defaultdict(list)  # by each digest

    def add(self, approval: LedgerLine) -> None:
        """Record an approval under its chat and, if it was given on a page, under each call."""
        self._by_chat[approval.chat].append(approval)
        for digest in approval.digests if approval.page else ():
            self._on_pages[digest].append(approval)

    def take_back(self, approval: LedgerLine) -> None:
        """Forget an approval that the agent has certainly not acted on."""
        lists = [self._by_chat[approval.chat], *(self._on_pages[d] for d in approval.digests)]
        for approvals in lists:
            with suppress(ValueError):
                approvals.remove(approval)

    def is_approved_in(self, chat: str | None, calls: Sequence[ToolCall]) -> bool:
        """Return whether this chat has approved one of the calls, which earns a warning."""
        return bool(self._in_chat(chat, calls))

    def repeated_from(
        self, calls: Sequence[ToolCall], chat: str | None, page: str, turn: Journaled | None
    ) -> Earlier | None:
        """Return the approval that makes one of the calls a repeat, if there is one."""
        on_pages = (self._on_pages.get(call.digest, ()) for call in calls if page)
        times = [each[-1].at for each in on_pages if each and each[-1].page != page]
        if turn and calls:
            # Its latest approvals may not have reached the file yet.
            times += [each.at for each in self._in_chat(chat, calls) if each.entry == turn.entry_id]
            if in_the_journal := turn.earlier_approval(calls):
                return in_the_journal
        return Earlier(max(times)) if times else None

    def alike_in(
        self, chat: str | None, calls: Sequence[ToolCall], but: Container[LedgerLine | None]
    ) -> Earlier | None:
        """Return the chat's last approved call that differs from one of these only in prose."""
        lines = (each for each in reversed(self._by_chat.get(chat, ())) if each not in but)
        for line in lines:
            for earlier, call in product(line.calls, calls):
                if earlier.name == call.name and is_alike(earlier.input, call.input):
                    return Earlier(line.at, earlier, is_alike=earlier.digest != call.digest)
        return None

    def take_over(self, chat: str, earlier: "Ledger") -> None:
        """Copy a chat's approvals from its earlier connection, after a change of settings."""
        own = self._by_chat[chat]
        own += [each for each in earlier._by_chat[chat] if each not in own]  # noqa: SLF001
        for digest, approvals in earlier._on_pages.items():  # noqa: SLF001
            self._on_pages[digest] = self._on_pages[digest] or list(approvals)

    async def recall(self, chat: str | None) -> None:
        """Read from a chat's history which calls ran before this process joined it.

        That matters after a restart. If the history is slow or fails, the card goes without a
        warning.
        """
        if chat in self.known_chats:
            return
        with suppress(TimeoutError, NiuError):
            async with asyncio.timeout(RECALL_SECONDS):
                rows = await self._backend.history(chat or "")
            self.known_chats.add(chat)
            steps = (step for row in rows for step in row.steps)
            ran = (step for step in steps if step.finished and not step.refused)
            self.add(LedgerLine(frozenset(c.digest for step in ran for c in step.tool_calls), chat))

    def _in_chat(self, chat: str | None, calls: Sequence[ToolCall]) -> list[LedgerLine]:
        digests = {call.digest for call in calls}
        return [each for each in self._by_chat.get(chat, ()) if each.digests & digests]
