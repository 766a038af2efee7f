"""Waits for a job to end, while a front end shows it and asks its questions."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..engine.batches.batch import Job
from ..engine.turn.run import Run
from ..runtime import main_thread
from ..runtime.interrupts import Wakeup
from . import ipython
from .frontend import Frontend


def wait(frontend: Frontend, job: Job, timeout: float | None = None) -> None:
    """Block until the job ends. After `timeout` seconds, raise TimeoutError and leave it running.

    An interrupt stops the job, waits for the server to confirm that, and is then raised again. The
    exception is a kernel shutdown while a journaled turn waits at a card: that turn is left running
    on its server, so that a new kernel can resume it.
    """
    try:
        _wait(frontend, job, math.inf if timeout is None else time.monotonic() + timeout)
    except KeyboardInterrupt:
        if isinstance(job, Run) and job.can_be_left and ipython.is_shutting_down():
            job.leave()
            raise
        job.stop()
        _wait(frontend, job, math.inf)
        raise


async def wait_async(frontend: Frontend, job: Job) -> None:
    """Wait for the job without blocking the caller's event loop. Cancelling this stops the job."""
    changed = asyncio.Event()
    running = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            running.call_soon_threadsafe(changed.set)

    try:
        with _watching(frontend, job, wake), main_thread.serving(wake) as do_work:
            while not frontend.attend(job, wake):
                await changed.wait()
                changed.clear()
                do_work()
    except (asyncio.CancelledError, KeyboardInterrupt):
        job.stop()
        raise


def _wait(frontend: Frontend, job: Job, due: float) -> None:
    changed = Wakeup()
    with _watching(frontend, job, changed.set), main_thread.serving(changed.set) as do_work:
        while not frontend.attend(job, changed.set):
            if (left := due - time.monotonic()) <= 0:
                frontend.leave(job)
                raise TimeoutError("It has not ended yet. It goes on; wait again.")
            changed.wait(min(frontend.longest_pause, left))
            do_work()


@contextmanager
def _watching(frontend: Frontend, job: Job, wake: Callable[[], None]) -> Iterator[None]:
    follows_text = frontend.follows_text

    def watcher(only_text: bool) -> None:
        if follows_text or not only_text:
            wake()

    watched = {job, *job.runs()} if isinstance(job, Run) else {job}
    try:
        for each in watched:
            each.watchers.add(watcher)
        job.finished.then(wake)
        yield
    finally:
        for each in watched:
            each.watchers.remove(watcher)
