"""Runs many turns, so many at a time."""

import asyncio
import time
from collections import Counter
from functools import partial
from typing import Any

from ...core.chat import usage
from ...core.errors import Deferral
from ...core.turn import effects
from ...core.turn.events import Notice
from ...core.turn.record import TurnRecord
from ...core.turn.state import TurnState
from ...runtime import loop
from ...runtime.interrupts import Finish
from ..conversation import Attempt
from ..turn.run import Run
from ..turn.watchers import Watchers
from .brake import Brake
from .throttle import Throttle


class Batch:
    """The runs of many turns, started as the throttle allows, and their totals.

    Like a run, it can be started and stopped from any thread and in any order.
    """

    def __init__(self, attempts: dict[Attempt, str], throttle: Throttle, brake: Brake) -> None:
        self.labels = {attempt.record: label for attempt, label in attempts.items()}
        self.records = list(self.labels)
        self.to_run = [attempt.run for attempt in attempts if attempt.run]
        self.throttle = throttle
        self._brake = brake
        self.outcomes: Counter[str] = Counter()
        self.watchers = Watchers()
        self.finished = Finish()
        self.recorded = 0
        self.tokens = 0
        self.cost = 0.0
        self.tokens_now = 0  # of the turns that were not recorded
        self.cost_now = 0.0
        self.is_review = False
        self._began = 0.0
        self._to_ask = sum(run.is_new for run in self.to_run)
        self._asked = 0
        self.stopping = False
        self.seconds: float | None = None
        self.warning: Notice | None = None
        self._active: dict[Run, None] = {}
        self._begun = False
        self._rest_is_to_be_deferred = False
        for attempt in attempts:
            self._add_usage(usage.summed(attempt.earlier_usage()))
            if not attempt.run:
                self._count(attempt.record.state)

    def start(self) -> None:
        loop.call(self._begin)

    def stop(self) -> None:
        """Stop the batch. A row that waits at a card is deferred if it can be, else cancelled."""
        self.stopping = True
        for run in self.runs():
            if run.needs_person and run.can_defer:
                run.defer()
            else:
                run.stop()
        loop.call(self.throttle.open_wide)
        loop.call(self._begin)

    def defer(self) -> None:
        """Defer the rows that wait at a card, and those that have yet to resume. Loop only."""
        self._rest_is_to_be_deferred = True
        for run in self.runs():
            if run.needs_person:
                run.defer()
            elif run.resumes and not run.state.askings:
                run.stop()

    def runs(self) -> list[Run]:
        """Return the runs that have been admitted and have not ended."""
        return list(self._active)

    @property
    def not_sent(self) -> int:
        return self.outcomes["not_sent"]

    @property
    def seconds_left(self) -> float | None:
        """The time left at the pace so far, or None until one round of turns has ended.

        Recorded turns take no time, so they are left out.
        """
        if self._asked < self.throttle.most or self.stopping or self.throttle.halted:
            return None
        return (time.monotonic() - self._began) / self._asked * (self._to_ask - self._asked)

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            loop.submit(self._drive())

    async def _drive(self) -> None:
        self._began = time.monotonic()
        for run in self.to_run:
            await self.throttle.admit(run)
            self._active[run] = None
            run.watchers.add(partial(self._changed, run))
            run.finished.then(partial(self._ended, run))
            if self.stopping or (self._rest_is_to_be_deferred and run.resumes):
                run.stop()
            elif self.throttle.halted and run.is_new:
                run.stop(self.throttle.halted)
            else:
                run.start()
        for run in self.runs():
            await run.finished.wait_on_the_loop()
        self.seconds = time.monotonic() - self._began
        self.watchers.clear()
        self.finished.set()

    def _add_usage(self, used: dict[str, Any]) -> None:
        self.tokens += usage.tokens(used) or 0
        self.cost += usage.cost(used) or 0

    def _count(self, state: TurnState) -> None:
        self.outcomes[effects.outcome(state)] += 1
        self._add_usage(state.usage)
        self.recorded += state.recorded_at is not None
        about_a_call = state.notices.get("deferred") or state.notices.get("result")
        self.warning = about_a_call or self.warning or state.notices.get("unconfirmed")

    def _ended(self, run: Run) -> None:
        del self._active[run]
        self._count(run.state)
        self._asked += run.is_new
        if run.state.recorded_at is None:
            self.tokens_now += usage.tokens(run.state.usage) or 0
            self.cost_now += usage.cost(run.state.usage) or 0
        if run.is_new or (run.state.recorded_at is None and run.state.status == "completed"):
            self.throttle.halted = self.throttle.halted or self._brake.count(run.state)
        self.throttle.release(run, run.state.status == "completed")
        self.watchers.notify(True)

    def _changed(self, run: Run, only_text: bool) -> None:
        if run.state.askings and not only_text:
            if run.needs_person and run.chat.connection.backend.holds_history:
                self.throttle.release(run, False)  # it holds no connection while it waits
                run.readmit = partial(self._readmit, run)
            self.watchers.notify(run.state.status != "waiting")  # only a question wakes the cell
        elif not only_text and "progress" in run.state.notices:
            self.watchers.notify(True)

    async def _readmit(self, run: Run) -> None:
        """Wait for a slot for a decided row, or raise Deferral if the batch has stopped.

        A row that is decided but has no slot has run nothing yet, so it can still be deferred.
        """
        try:
            await self.throttle.readmit(run)
        except asyncio.CancelledError:
            if not (self.stopping and run.can_defer):
                raise
        if run.can_defer and (self.stopping or (self.throttle.halted and run.resumes)):
            raise Deferral


Job = Run | Batch


def label_of(job: Job, run: Run) -> str:
    """Return the label of the run's row in a batch, or "" for a single turn."""
    return job.labels[run.record] if isinstance(job, Batch) else ""


def records_of(job: Job) -> list[TurnRecord]:
    """Return the records of all of a job's turns."""
    return job.records if isinstance(job, Batch) else [job.record]
