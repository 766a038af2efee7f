"""One clock for all live output, which keeps the kernel's traffic low however much streams."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context

from ....runtime import loop

MESSAGES_A_SECOND = 250  # Jupyter starts to drop output at 1,000
BYTES_A_SECOND = 500_000
SAVED_UP = 0.2  # seconds of unused allowance that can be saved up for a burst
REST_PER_PAINT = 3  # painting takes at most a quarter of the loop's time
LONGEST_FRAME = 1.0
CHORES_A_FRAME = 10
# Seconds by which a frame is delayed, so that it follows the stream reads due at the same moment. A
# frame painted just before them would always show text that is one frame old.
AFTER_READING = 0.002

Task = Callable[[], None]


class Clock:
    """Schedules repaints in frames, within an allowance of messages and bytes per second.

    Frames run on the background loop. After a quiet spell a frame is painted at once.
    """

    def __init__(self) -> None:
        self._dirty: dict[Task, Context] = {}
        self._chores: deque[tuple[Task, Context]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._next_frame = 0.0
        self._paid_until = 0.0  # when what has been sent is back within the allowance
        self._painted = False

    def request(self, paint: Task, context: Context) -> None:
        """Run `paint` in the next frame, only once however often it is requested."""
        self._dirty[paint] = context
        self._schedule()

    def eventually(self, chore: Task, context: Context) -> None:
        """Queue a task that is not urgent. Each frame runs a few of them."""
        self._chores.append((chore, context))
        self._schedule()

    def charge(self, size: int = 0) -> None:
        """Count one message to the browser."""
        now = time.monotonic()
        cost = max(1 / MESSAGES_A_SECOND, size / BYTES_A_SECOND)
        self._paid_until = min(max(self._paid_until, now - SAVED_UP) + cost, now + LONGEST_FRAME)
        self._painted = True

    def _schedule(self) -> None:
        if self._timer is None:
            wait = max(self._next_frame, self._paid_until) - time.monotonic()
            self._timer = loop.get().call_later(
                wait + AFTER_READING if wait > 0 else 0, self._frame
            )

    def _frame(self) -> None:
        began = time.monotonic()
        next_frame = loop.next_frame()
        self._painted = False
        tasks = list(self._dirty.items())
        self._dirty = {}
        tasks += [self._chores.popleft() for _ in range(min(CHORES_A_FRAME, len(self._chores)))]
        try:
            for task, context in tasks:
                context.run(task)  # ipykernel 7 finds the cell through context variables
        finally:
            now = time.monotonic()
            if self._painted:
                rest = min((now - began) * REST_PER_PAINT, LONGEST_FRAME)
                self._next_frame = max(next_frame, now + rest)
            self._timer = None
            if self._dirty or self._chores:
                self._schedule()


clock = Clock()
