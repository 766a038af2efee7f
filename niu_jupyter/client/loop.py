"""The one background event loop on which all I/O and all painting happen."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_thread: threading.Thread | None = None
_unfinished: set[Future[Any]] = set()  # asyncio holds its tasks only weakly


def get() -> asyncio.AbstractEventLoop:
    global _loop, _thread
    with _lock:
        # A forked child inherits the loop but not its thread.
        if _loop is None or _thread is None or not _thread.is_alive():
            _loop = asyncio.new_event_loop()
            _thread = threading.Thread(target=_loop.run_forever, name="niu-client", daemon=True)
            _thread.start()
        return _loop


def call(function: Callable[..., object], *args: object) -> None:
    get().call_soon_threadsafe(function, *args)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    future = asyncio.run_coroutine_threadsafe(work, get())
    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    return future


def run(work: Coroutine[Any, Any, T]) -> T:
    """Block until the work is done. An interrupt abandons it."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()
