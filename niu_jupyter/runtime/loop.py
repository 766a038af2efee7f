"""The one background event loop on which all I/O and all painting happen."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from .interrupts import Finish, uninterrupted

T = TypeVar("T")

FRAME = 1 / 50  # seconds; streams are read, and then painted, once per frame


class LoopBound(Protocol):
    """An object with state tied to the loop. Add it to `reset_on_fork` to reset it in a fork."""

    def reset_after_fork(self) -> object:
        """Drop loop-bound state in a forked child, and return it so that it is kept alive."""


reset_on_fork: WeakSet[LoopBound] = WeakSet()
_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_unfinished: set[object] = set()  # asyncio holds its tasks only weakly
_inherited: list[object] = []  # never freed: closing them would disturb the parent's sockets


def get() -> asyncio.AbstractEventLoop:
    """Return the background loop, starting its thread on first use."""
    global _loop
    if _loop:
        return _loop
    with uninterrupted(), _lock:
        if _loop is None:
            fresh = asyncio.new_event_loop()
            threading.Thread(target=fresh.run_forever, name="niu-client", daemon=True).start()
            _loop = fresh
        return _loop


def next_frame() -> float:
    """Return the loop time at which the next frame starts.

    All callers get the same time, so the loop wakes only once for all of them.
    """
    return (get().time() // FRAME + 1) * FRAME


def call(function: Callable[..., object], *args: object) -> None:
    """Schedule a function to run on the loop. Any thread may call this."""
    get().call_soon_threadsafe(function, *args)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the loop, and return a future for its result."""

    async def keep_referenced() -> T:
        _unfinished.add(task := asyncio.current_task())
        try:
            return await work
        finally:
            _unfinished.discard(task)

    return asyncio.run_coroutine_threadsafe(keep_referenced(), get())


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop, and block until it returns. An interrupt cancels it."""
    finished = Finish()
    tasks: list[asyncio.Task[T]] = []

    def begin() -> None:
        tasks.append(asyncio.create_task(work))
        tasks[0].add_done_callback(lambda _: finished.set())

    def abandon() -> None:
        for task in tasks:
            task.cancel()

    try:
        call(begin)
        finished.wait()
    except BaseException:
        call(abandon)
        raise
    return tasks[0].result()


def _start_afresh() -> None:
    """Forget the parent's loop in a forked child, which inherits the loop but not its thread."""
    global _lock, _loop
    _inherited.extend([_loop, *(each.reset_after_fork() for each in reset_on_fork)])
    _lock = threading.Lock()
    _loop = None


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_start_afresh)
