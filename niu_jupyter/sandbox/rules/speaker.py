"""How the built-in agent talks: word by word, at a pace that can be watched."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ..turn import ServedTurn

WORDS_PER_TOOL = 12  # a tool takes as long as this many words


class Speaker:
    """The built-in agent's way to write an answer and call tools, slowly enough to be watched.

    A simulated fault sets `after_word` or `after_mail`, to strike at that point.
    """

    def __init__(self, turn: ServedTurn, pace: float) -> None:
        self.turn = turn
        self._pace = pace
        self.after_word: Callable[[], None] = lambda: None
        self.after_mail: Callable[[], None] = lambda: None
        self.already_sent: list[Any] = []  # mails sent by the turns that this one resumes

    async def say(self, text: str) -> None:
        """Add the text to the answer word by word, counting each word as a token."""
        for word in re.findall(r"\s*\S+|\s+", text):
            self.turn.say(word)
            self.turn.usage["completion_tokens"] += 1
            self.after_word()
            await asyncio.sleep(self._pace)

    async def use(self, tool: str, **given: str) -> Any:
        """Call one tool and return its result."""
        return (await self.use_all([(tool, given)]))[0]

    async def use_all(self, calls: Iterable[tuple[str, Any]]) -> list[Any]:
        """Call several tools, with at most one approval for all, and return their results."""
        return await self.turn.use(*calls, delay=self._pace * WORDS_PER_TOOL)


Skill = Callable[[Speaker, str], Awaitable[None]]


def table(head: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """Return a Markdown table with these column names and rows."""

    def line(cells: Iterable[object]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    names = list(head)
    return "\n".join([line(names), "|---" * len(names) + "|", *map(line, rows)])
