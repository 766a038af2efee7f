"""A second event loop, for users' async code. If that blocks, Stop and painting still work."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_lock = threading.Lock()


@cache
def _started(process: int) -> asyncio.AbstractEventLoop:
    """Start a loop, once per process id, since a forked child inherits a loop but no thread."""
    loop = asyncio.new_event_loop()

    def run_forever() -> None:
        while True:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):  # asyncio passes these on from a task
                continue

    threading.Thread(target=run_forever, name="niu-users-code", daemon=True).start()
    return loop


def _get() -> asyncio.AbstractEventLoop:
    with _lock:
        return _started(os.getpid())


def run(work: Awaitable[T]) -> T:
    """Run an awaitable on the users' loop, and block until it returns.

    The loop is always the same one, so the user's code can reuse clients that are bound to it.
    """

    async def wait() -> T:
        return await work

    return asyncio.run_coroutine_threadsafe(wait(), _get()).result()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Begin the work there. Cancelling the future cancels the work, and does not wait for it."""
    return asyncio.run_coroutine_threadsafe(work, _get())
