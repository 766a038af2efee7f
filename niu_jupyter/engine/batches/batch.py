"""Runs many turns, so many at a time, and tries a row again after a failure that may pass."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from ...core.chat import usage
from ...core.errors import PASSING, Deferral, NiuError, ServiceError
from ...core.secrets import masked
from ...core.text import one_line
from ...core.turn import effects
from ...core.turn.record import TurnRecord
from ...runtime import loop
from ...runtime.interrupts import Finish
from ..turn.resending import delay_after
from ..turn.run import Run
from ..turn.watchers import Watchers
from .brake import Brake
from .row import KEPT_WHOLE, Row
from .throttle import Throttle
from .timeouts import Timeouts
from .totals import Totals

ROWS_PER_SLICE = 256  # that end unsent before anything else gets the loop
_MAY_PASS = ("timeout", "server_error", "rate_limited", "connection_lost", "silence", "interrupted")


class Batch:
    """The rows of a batch, started as the throttle allows, and their totals.

    Like a run, it can be started and stopped from any thread and in any order.
    """

    def __init__(
        self, rows: list[Row], throttle: Throttle, brake: Brake, timeout: float | None
    ) -> None:
        self.rows = rows
        self.throttle = throttle
        self.totals = Totals(rows)
        self.watchers = Watchers()
        self.run_watchers: list[Callable[[Run], None]] = []  # told of each run before it starts
        self.finished = Finish()
        self.name = "RESULTS"  # of the variable that advice names, or a placeholder for it
        self.equal_prompts = 0  # that were asked although an earlier row has the same
        self.is_review = False
        self.cells_then: set[str] = set()  # the executions that ran or were queued at its end
        self.stopping = False
        self.seconds: float | None = None
        self._brake = brake
        self._timeouts = Timeouts(timeout, throttle)
        self._began = 0.0
        self._active: dict[Run, Row] = {}
        self._errors: dict[Row, list[ServiceError]] = {}  # of the rows that get another try
        self._pausing: set[asyncio.Task[None]] = set()
        self._has_stopped = asyncio.Event()
        self._begun = False
        self.is_left_for_later = False  # a person has deferred the rest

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
        loop.call(self._has_stopped.set)
        loop.call(self._begin)

    def defer(self) -> None:
        """Defer the rows that wait at a card, and those that have yet to resume. Loop only."""
        self.is_left_for_later = True
        for run in self.runs():
            if run.needs_person:
                run.defer()
            elif run.resumes and not run.state.askings:
                run.stop()

    def runs(self) -> list[Run]:
        """Return the runs that have been admitted and have not ended."""
        return list(self._active)

    @property
    def records(self) -> list[TurnRecord]:
        return [row.planned.record for row in self.rows]

    @property
    def outcomes(self) -> Counter[str]:
        return self.totals.outcomes

    @property
    def not_sent(self) -> int:
        return self.outcomes["not_sent"]

    @property
    def waiting_to_start(self) -> int:
        running = sum(row.copies for row in list(self._active.values()))
        return self.totals.rows - self.outcomes.total() - running

    @property
    def seconds_left(self) -> float | None:
        """The time left at the pace so far, or None if nothing tells it.

        That is so until one round of rows has ended, and once only stragglers are left.
        """
        totals = self.totals
        has_ended_early = self.stopping or self.throttle.halted
        if totals.asked < self.throttle.most or has_ended_early or not self.waiting_to_start:
            return None
        return (time.monotonic() - self._began) / totals.asked * (totals.to_ask - totals.asked)

    def label_of(self, run: Run) -> str:
        row = self._active.get(run)
        return label(row) if row else ""

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            loop.submit(self._drive())

    async def _drive(self) -> None:
        self._began = time.monotonic()
        for at, row in enumerate(self.totals.due):
            halted = self.throttle.halted
            if (self.stopping or halted) and await row.end_unsent(
                None if self.stopping else halted
            ):
                self._count(row, was_new=True)
                if at % ROWS_PER_SLICE == 0:
                    await asyncio.sleep(0)
            else:
                await self._start(row)
        while self._active or self._pausing:
            for run in self.runs():
                await run.finished.wait_on_the_loop()
            await asyncio.gather(*self._pausing)
            await asyncio.sleep(0)  # a task that has ended leaves the set only now
        self.seconds = time.monotonic() - self._began
        self.watchers.clear()
        self.finished.set()

    async def _start(self, row: Row) -> None:
        if not (run := row.run()):
            return
        await self.throttle.admit(run)
        if run.is_new:
            await self.throttle.keep_pace(run, run.request.prompt)
        for watcher in self.run_watchers:
            watcher(run)
        self._active[run] = row
        run.watchers.add(partial(self._changed, run))
        if self.stopping or (self.is_left_for_later and run.resumes):
            run.stop()
        elif self.throttle.halted and run.is_new:
            run.stop(self.throttle.halted)
        elif not run.stopping:  # the user may have cancelled this one turn
            self._timeouts.watch(run)
            run.start()
        run.finished.then(partial(self._ended, run))

    def _ended(self, run: Run) -> None:
        row = self._active.pop(run)
        state = run.state
        self._timeouts.forget(run)
        delay = self._delay_before_another_try(row, run)
        if run.is_new or (state.recorded_at is None and state.status == "completed"):
            self.throttle.halted = self.throttle.halted or self._brake.count(state, delay is None)
        if self.throttle.pace.is_limited:
            requests = sum(tape.call in ("turn", "stream", "send") for tape in run.tapes)
            self.throttle.pace.settle(run, requests, usage.tokens(state.usage))
        if delay is not None and state.error and state.error.code == "rate_limited":
            self.throttle.slow_down(run, delay)
        self.throttle.release(run, state.status == "completed")
        if delay is None:
            self._count(row, run.is_new)
        else:
            pausing = asyncio.create_task(self._try_again(row, run, delay))
            self._pausing.add(pausing)
            pausing.add_done_callback(self._pausing.discard)

    def _delay_before_another_try(self, row: Row, run: Run) -> float | None:
        """Return the seconds until the row is asked again, or None if this was its last try."""
        error = run.state.error
        if not error or self.stopping or self.throttle.halted or run.state.recorded_at:
            return None
        has_had_its_tries = error.cause == PASSING or error.retry_after is not None
        is_final = has_had_its_tries or error.details.get("retryable") is False
        may_pass = error.code in _MAY_PASS or error.cause == "cut"
        if is_final or not (may_pass and effects.safe_to_retry(run.state)):
            return None
        self._errors.setdefault(row, []).append(error)
        return delay_after(self._errors[row], self.throttle)

    async def _try_again(self, row: Row, failed: Run, delay: float) -> None:
        try:
            await asyncio.wait_for(self._has_stopped.wait(), delay)
        except TimeoutError:
            if not self.throttle.halted and _is_planned_again(row, self.throttle):
                self.totals.add_usage(failed.state)
                await self._start(row)
                return
        self._count(row, failed.is_new)

    def _count(self, row: Row, was_new: bool) -> None:
        self._errors.pop(row, None)
        self.totals.add(row, was_new)
        if self.totals.ended > KEPT_WHOLE:
            row.shrink()
        self.watchers.notify(True)

    def _changed(self, run: Run, only_text: bool) -> None:
        if only_text:
            return
        if run.state.askings:
            if run.needs_person and run.chat.connection.backend.holds_history:
                self.throttle.release(run, False)  # it holds no connection while it waits
                run.readmit = partial(self._readmit, run)
            self.watchers.notify(run.state.status != "waiting")  # only a question wakes the cell
        elif "progress" in run.state.notices:
            self.watchers.notify(True)
        self._timeouts.watch(run)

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
        self._timeouts.watch(run)


def _is_planned_again(row: Row, throttle: Throttle) -> bool:
    try:
        row.try_again(throttle)
    except NiuError:  # such as a damaged journal; the row keeps its failure
        return False
    return True


Job = Run | Batch


def label(row: Row) -> str:
    """Return the row's name with the start of its prompt."""
    return f"{masked(row.name)}: {one_line(row.planned.record.request.prompt, 80)}"


def label_of(job: Job, run: Run) -> str:
    """Return the label of the run's row in a batch, or "" for a single turn."""
    return job.label_of(run) if isinstance(job, Batch) else ""


def first_record_of(job: Job) -> TurnRecord:
    """Return the record of a turn, or of a batch's first row."""
    return job.rows[0].planned.record if isinstance(job, Batch) else job.record
