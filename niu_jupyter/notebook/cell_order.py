"""Which chat a cell goes on with when it is run again under a journal.

It is the chat of the cell above it, and not that of whichever cell ran last. A kernel does not see
the notebook, so a cell is taken to stand below the one that ran before its first run.
"""

from ..api.chat import Chat


class CellOrder:
    def __init__(self) -> None:
        self._cells: list[str] = []
        self._chats: dict[str, Chat] = {}
        self._last: tuple[str, str] | None = None  # a cell, and its execution

    def chat_for(self, cell: str, execution: str) -> Chat | None:
        """None for a new cell, and for a cell's later turns: they go on with the last chat."""
        if cell not in self._chats or self._last == (cell, execution):
            return None
        return self._chats[self._cells[max(0, self._cells.index(cell) - 1)]]

    def note(self, cell: str, execution: str, chat: Chat) -> None:
        if cell not in self._chats:
            self._cells.insert(self._cells.index(self._last[0]) + 1 if self._last else 0, cell)
        self._chats[cell] = chat
        self._last = (cell, execution)
