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

FRAME = 1 / 50  # seconds: streams are read, and then painted, on this beat


class LoopBound(Protocol):
    def reset_after_fork(self) -> object:
        """Drop loop-bound state in a forked child. It is returned so that it is not collected."""


reset_on_fork: WeakSet[LoopBound] = WeakSet()
_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_unfinished: set[object] = set()  # asyncio holds its tasks only weakly
_inherited: list[object] = []  # never freed: closing them would disturb the parent's sockets


def get() -> asyncio.AbstractEventLoop:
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
    """In the loop's time, and the same for all, so that one waking serves them."""
    return (get().time() // FRAME + 1) * FRAME


def call(function: Callable[..., object], *args: object) -> None:
    get().call_soon_threadsafe(function, *args)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    async def held() -> T:
        _unfinished.add(task := asyncio.current_task())
        try:
            return await work
        finally:
            _unfinished.discard(task)

    return asyncio.run_coroutine_threadsafe(held(), get())


def run(work: Coroutine[Any, Any, T]) -> T:
    """Block until the work is done. An interrupt abandons it."""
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
    """A forked child inherits the loop, but not its thread."""
    global _lock, _loop
    _inherited.extend([_loop, *(each.reset_after_fork() for each in reset_on_fork)])
    _lock = threading.Lock()
    _loop = None


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_start_afresh)
