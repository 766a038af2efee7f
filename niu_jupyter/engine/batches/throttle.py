"""How many turns of a batch run at once: half as many after a 429, then slowly more again."""

import asyncio
import math
import time
from contextlib import suppress

from ...core.errors import ServiceError
from .pace import Pace

LONGEST_NAP = 0.25  # seconds; a row that waits for the pace must notice a stop


class Throttle:
    """The slots of a batch. A turn needs one to run, and their number adapts to rate limits."""

    def __init__(self, most: int, pace: Pace) -> None:
        self.most = most
        self.pace = pace
        self.waves = 0  # of refusals, since a row last succeeded
        self.limit = float(most)
        self.halted: ServiceError | None = None  # why nothing more may be sent
        self._running: set[object] = set()
        self._refused: set[object] = set()
        self._resume_at = 0.0
        self._changed = asyncio.Event()
        self._returning = asyncio.Lock()
        self._pacing = asyncio.Lock()

    def has_a_slot(self, turn: object) -> bool:
        return turn in self._running

    async def keep_pace(self, turn: object, prompt: str) -> None:
        """Wait until the pace lets the turn send a request, or the batch sends no more."""
        if self.pace.is_limited:
            async with self._pacing:
                while (wait := self.pace.wait) > 0 and self.limit < math.inf and not self.halted:
                    await asyncio.sleep(min(wait, LONGEST_NAP))
                self.pace.book(turn, prompt)

    async def admit(self, turn: object) -> None:
        """Wait for a slot. Turns that were rate-limited go before new ones."""
        while self.limit < math.inf and turn not in self._running:
            pause = self._resume_at - time.monotonic()
            ahead = len(self._running) + (0 if turn in self._refused else len(self._refused))
            if pause <= 0 and ahead < int(self.limit):
                break
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if pause > 0 else None):
                    await self._changed.wait()
        self._refused.discard(turn)
        self._running.add(turn)

    async def readmit(self, turn: object) -> None:
        """Wait for a slot again, for a turn that released its own.

        Such turns queue on a lock, or each release would wake all of them.
        """
        async with self._returning:
            await self.admit(turn)

    def slow_down(self, turn: object, pause: float) -> None:
        """Halve the limit after a 429, free the turn's slot, and admit none for `pause` s."""
        now = time.monotonic()
        if now >= self._resume_at:  # one wave of refusals counts once
            self.limit = max(1.0, self.limit / 2)
            self.waves += 1
        self._resume_at = max(self._resume_at, now + pause)
        self._running.discard(turn)
        self._refused.add(turn)
        self._changed.set()

    def release(self, turn: object, succeeded: bool) -> None:
        """Free a turn's slot. Each success raises the limit a little, up to `most`."""
        self._running.discard(turn)
        self._refused.discard(turn)
        self.waves = 0 if succeeded else self.waves
        if succeeded and self.limit < self.most:
            self.limit = min(self.most, self.limit + 1 / self.limit)
        self._changed.set()

    def open_wide(self) -> None:
        """Lift the limit after a stop, so that the waiting turns get through and are cancelled."""
        self.limit = math.inf
        self._changed.set()
