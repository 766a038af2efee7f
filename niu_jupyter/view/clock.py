"""One clock for all live output, which keeps the kernel's traffic low however much streams."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context

from ..client import loop

SHORTEST_FRAME = 1 / 30
MESSAGES_A_SECOND = 250  # Jupyter starts to drop output at 1,000
BYTES_A_SECOND = 500_000
REST_PER_PAINT = 3  # painting takes at most a quarter of the loop's time
LONGEST_FRAME = 1.0
CHORES_A_FRAME = 10

Task = Callable[[], None]


class Clock:
    """Used from the background loop only. After a quiet spell a frame is painted at once."""

    def __init__(self) -> None:
        self._dirty: dict[Task, Context] = {}
        self._chores: deque[tuple[Task, Context]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._next_frame = 0.0
        self._messages = self._bytes = 0

    def request(self, paint: Task, context: Context) -> None:
        self._dirty[paint] = context
        self._schedule()

    def eventually(self, chore: Task, context: Context) -> None:
        self._chores.append((chore, context))
        self._schedule()

    def charge(self, size: int = 0) -> None:
        """Count one message to the browser."""
        self._messages += 1
        self._bytes += size

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = loop.get().call_later(self._next_frame - time.monotonic(), self._frame)

    def _frame(self) -> None:
        began, self._messages, self._bytes = time.monotonic(), 0, 0
        tasks, self._dirty = list(self._dirty.items()), {}
        tasks += [self._chores.popleft() for _ in range(min(CHORES_A_FRAME, len(self._chores)))]
        try:
            for task, context in tasks:
                context.run(task)  # ipykernel 7 finds the cell through context variables
        finally:
            now = time.monotonic()
            if self._messages:
                traffic = max(self._messages / MESSAGES_A_SECOND, self._bytes / BYTES_A_SECOND)
                rest = min((now - began) * REST_PER_PAINT, LONGEST_FRAME)
                self._next_frame = max(began + max(SHORTEST_FRAME, traffic), now + rest)
            self._timer = None
            if self._dirty or self._chores:
                self._schedule()


clock = Clock()
