"""The event loop for users' own async code. If that blocks, Stop and the paint still work."""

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
    """One for each process, since a forked child inherits a loop but not its thread."""
    loop = asyncio.new_event_loop()

    def run_for_good() -> None:
        while True:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):  # asyncio passes these on from a task
                continue

    threading.Thread(target=run_for_good, name="niu-users-code", daemon=True).start()
    return loop


def _get() -> asyncio.AbstractEventLoop:
    with _lock:
        return _started(os.getpid())


def run(work: Awaitable[T]) -> T:
    """Block until the work is done. It always runs on one loop, so it can keep its clients."""

    async def wait() -> T:
        return await work

    return asyncio.run_coroutine_threadsafe(wait(), _get()).result()


async def iterate(make: Callable[[], AsyncIterator[T]]) -> AsyncGenerator[T]:
    """Yield here what is made there. Closing this cancels the work, and does not wait for it."""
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
