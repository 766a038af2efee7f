"""A second event loop, for users' async code. If that blocks, Stop and painting still work."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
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


async def iterate(make: Callable[[], AsyncIterator[T]]) -> AsyncGenerator[T]:
    """Run an async iterator on the users' loop, and yield its items on the caller's loop.

    Closing this generator cancels the iterator, without waiting for it to stop.
    """
    here = asyncio.get_running_loop()
    items: asyncio.Queue[Any] = asyncio.Queue()

    async def pass_on() -> None:
        async for item in make():
            here.call_soon_threadsafe(items.put_nowait, item)

    work = asyncio.run_coroutine_threadsafe(pass_on(), _get())
    work.add_done_callback(lambda _: here.call_soon_threadsafe(items.put_nowait, work))
    try:
        while (item := await items.get()) is not work:
            yield item
        work.result()
    finally:
        work.cancel()
