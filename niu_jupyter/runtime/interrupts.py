"""What the main thread may share with the loop, given that an interrupt can land anywhere in it.

The standard Future and Event take their lock in Python code. An interrupt there leaves it held,
and the loop then blocks on it for good.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue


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
    """Stands in for a threading.Event with one waiter. A wait that returns True clears it."""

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


class Finish(Future[None]):
    """The end of some work on the loop. It has no value, and cannot be cancelled."""

    def __init__(self) -> None:
        super().__init__()
        self._over = False
        self._waiting: list[Callable[[Future[None]], object]] = []
        self._guard = threading.Lock()

    def set_result(self, result: None) -> None:
        super().set_result(result)
        with self._guard:
            self._over = True
        while self._waiting:
            super().add_done_callback(self._waiting.pop(0))  # calls it now, and logs a failure

    def add_done_callback(self, fn: Callable[[Future[None]], object]) -> None:
        with self._guard:
            if not self._over:
                self._waiting.append(fn)
                return
        fn(self)

    def done(self) -> bool:
        return self._over

    def cancel(self) -> bool:
        return False

    def result(self, timeout: float | None = None) -> None:
        over = Wakeup()
        self.add_done_callback(lambda _: over.set())
        if not over.wait(timeout):
            raise TimeoutError
