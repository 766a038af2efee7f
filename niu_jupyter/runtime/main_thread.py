"""Runs work on the main thread while it waits for a turn, so an interrupt can stop the work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
GRACE = 0.25  # seconds; a cell starts its turn just before it begins to wait

_jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_wakers: list[Callable[[], None]] = []


def run(work: Callable[[], T]) -> T:
    """Run the work on the main thread, and block until it returns.

    If the main thread is not `serving` within `GRACE` seconds, it runs on the calling thread.
    """
    outcome: Future[T] = Future()
    _jobs.put((work, outcome))
    while True:
        for wake in list(_wakers):
            wake()
        with suppress(TimeoutError):
            return outcome.result(GRACE)
        if not _wakers and outcome.cancel():
            return work()


@contextmanager
def serving(wake: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Accept work from `run` for the length of the block, if this is the main thread.

    Yields a function that runs the next piece of queued work. `wake` is called when there is some.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    try:
        _wakers.append(wake)
        yield _do_next
    finally:
        _wakers.remove(wake)


def _do_next() -> None:
    try:
        work, outcome = _jobs.get_nowait()
    except Empty:
        return
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(work())
        finally:
            if not outcome.done():  # an interrupt, which ends the turn too
                outcome.set_exception(CancelledError())
