"""Ends a row's try that takes too long. Waiting for a person or for the pace does not count."""

import asyncio

from ...core.errors import ServiceError
from ..turn.run import Run
from .throttle import Throttle

_NOT_AT_WORK = ("resending", "asked_elsewhere")


class Timeouts:
    """One timer for each run that is at work. Only the loop may use it."""

    def __init__(self, seconds: float | None, throttle: Throttle) -> None:
        self._seconds = seconds
        self._throttle = throttle
        self._timers: dict[Run, asyncio.TimerHandle] = {}

    def watch(self, run: Run) -> None:
        """Start the run's timer, or drop it if the run is waiting. Call it after each change."""
        if self._seconds is None:
            return
        progress = run.state.notices.get("progress")
        is_waiting = run.state.status != "running" or (progress and progress.code in _NOT_AT_WORK)
        if is_waiting or not self._throttle.has_a_slot(run):
            self.forget(run)
        elif run not in self._timers:
            self._timers[run] = asyncio.get_running_loop().call_later(self._seconds, self._end, run)

    def forget(self, run: Run) -> None:
        if timer := self._timers.pop(run, None):
            timer.cancel()

    def _end(self, run: Run) -> None:
        said = f"The row had no answer after {self._seconds:g} s."
        # In the kernel, all that it has done shows in its steps. A server may have done more.
        is_local = run.chat.connection.profile.local is not None
        run.stop(ServiceError("timeout", said, "Raise timeout.", retryable=is_local))
