"""Waits for a job, and meanwhile puts its actions to whoever is there."""

import asyncio
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..api.batch import Batch
from ..client.engine.run import Run
from ..client.host import Job
from ..client.transport.interrupts import Wakeup
from ..view import progress, saved
from ..view.undrawable import undrawable
from .jupyter import screen
from .terminal import transcript as terminal

POLL = 0.02  # for kernels that cannot wake a waiting cell
HEARTBEAT = 0.5


class Host:
    def __init__(self, plain: bool = False, transcript: terminal.Transcript | None = None) -> None:
        self._audience = screen.audience(plain)
        self._transcript = transcript
        self._tap = screen.tap()
        self._due = math.inf

    def wait(self, job: Job, timeout: float | None = None) -> None:
        """An interrupt cancels the job, waits for the server to agree, and is raised again."""
        self._due = math.inf if timeout is None else time.monotonic() + timeout
        try:
            self._wait(job)
        except KeyboardInterrupt:
            job.stop()
            self._due = math.inf
            self._wait(job)
            raise
        if isinstance(job, Run) and not job.has_output and "unconfirmed" in job.state.notices:
            job.has_output = True
            print(job.state.notices["unconfirmed"], file=sys.stderr)

    def run_batch(self, batch: Batch) -> None:
        """An interrupt stops the batch and is not raised again, or its results would be lost."""
        if self._audience == "buttons":
            from ..view.live.batch import LiveBatch

            for run in batch.all:
                run.has_cards = True
            screen.show_live(LiveBatch(batch))
        try:
            batch.start()
            self._wait(batch)
        except KeyboardInterrupt:
            batch.stop()
            with suppress(KeyboardInterrupt):  # a second one only gives up on the server's word
                self._wait(batch)
        if self._audience != "buttons" and screen.shell():
            screen.show(progress.summary(batch))
        elif self._audience != "buttons" and batch.warning:
            print(batch.warning, file=sys.stderr)

    async def wait_async(self, job: Job) -> None:
        changed, running = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                running.call_soon_threadsafe(changed.set)

        try:
            with self._watching(job, wake):
                while not self._attend(job):
                    await changed.wait()
                    changed.clear()
        except (asyncio.CancelledError, KeyboardInterrupt):
            job.stop()
            raise

    def bundle(self, run: Run) -> dict[str, str]:
        return saved.bundle(run.state)

    def _wait(self, job: Job) -> None:
        changed = Wakeup()
        pause = POLL if self._tap and self._tap.must_poll else HEARTBEAT
        with self._watching(job, changed.set):
            while not self._attend(job):
                if (left := self._due - time.monotonic()) <= 0:
                    _leave_in_background(job)
                    raise TimeoutError("The turn has not ended yet. It goes on; wait again.")
                while not changed.wait(min(pause, left)) and time.monotonic() < self._due:
                    if self._tap:
                        self._tap.poll()
                changed.clear()
                if self._tap:
                    self._tap.poll()

    @contextmanager
    def _watching(self, job: Job, wake: Callable[[], None]) -> Iterator[None]:
        def watcher(only_text: bool) -> None:
            if self._transcript or not only_text:
                wake()

        self._wake = wake
        watched = {job, *job.runs()} if isinstance(job, Run) else {job}
        for each in watched:
            each.watchers += (watcher,)
        job.finished.add_done_callback(lambda _: wake())
        try:
            yield
        finally:
            for each in watched:
                each.watchers = tuple(other for other in each.watchers if other is not watcher)

    def _attend(self, job: Job) -> bool:
        """Do what is due. True once the job has ended and its output is final."""
        if self._transcript:
            self._transcript.catch_up()
        for run in job.runs():
            if not run.has_cards:
                self._put_to_person(run)
        if not job.finished.done():
            return False
        for view in screen.live_views():
            if view.job is job and not view.finished.done():
                view.finished.add_done_callback(lambda _: self._wake())
                return False
        return True

    def _put_to_person(self, run: Run) -> None:
        if self._audience == "nobody":
            run.leave_unattended()
        for pending in list(run.unsettled):
            while pending.for_person and pending.stage == "open" and not run.unattended:
                if self._audience == "buttons":
                    from ..view.live.views import LiveDecisions

                    run.has_cards = True
                    screen.show_live(LiveDecisions(run))
                    return
                if self._transcript:
                    self._transcript.end_line()
                try:
                    terminal.ask_person(run, pending)
                except EOFError:
                    run.leave_unattended()
                except Exception as error:
                    run.stop(undrawable(error))


def _leave_in_background(job: Job) -> None:
    for view in screen.live_views():
        if view.job is job:
            view.go_to_background()
