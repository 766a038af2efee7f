"""What the main thread may share with the loop, given that an interrupt can land anywhere in it.

The standard Future and Event take their lock in Python code. An interrupt there leaves it held,
and the loop then blocks on it for good.
"""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from ..core.errors import described


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold an interrupt back until the end of a short block that must not be left half done."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)


class Wakeup:
    """An interrupt-safe threading.Event for one waiter. A wait that returns True clears it."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if self._calls.empty():
            self._calls.put(None)

    def clear(self) -> None:
        with suppress(Empty):
            self._calls.get_nowait()

    def wait(self, timeout: float | None = None) -> bool:
        try:
            self._calls.get(timeout=None if timeout is None else max(0, timeout))
        except Empty:
            return False
        return True


class Finish:
    """A one-time signal that some work on the loop has finished. Any thread may wait for it."""

    __slots__ = ("_callbacks", "_guard", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._callbacks: list[Callable[[], object]] = []
        self._guard = threading.Lock()

    def set(self) -> None:
        """Mark the work as finished, and run the callbacks."""
        with self._guard:
            self.is_set = True
        while self._callbacks:
            try:
                self._callbacks.pop(0)()
            except Exception as error:  # the remaining callbacks must still run
                logging.getLogger("niu_jupyter").error("A callback failed: %s", described(error))

    def then(self, callback: Callable[[], object]) -> None:
        """Run the callback when the work finishes, or now if it already has."""
        with self._guard:
            if not self.is_set:
                self._callbacks.append(callback)
                return
        callback()

    def wait(self, timeout: float | None = None) -> None:
        """Block until the work finishes. Raise TimeoutError after `timeout` seconds."""
        over = Wakeup()
        self.then(over.set)
        if not over.wait(timeout):
            raise TimeoutError

    async def wait_on_the_loop(self) -> None:
        over = asyncio.Event()
        self.then(over.set)
        await over.wait()
