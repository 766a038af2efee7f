"""The seam through which the client reaches whoever sits in front of it, without importing them."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING, Protocol

from .transport.interrupts import uninterrupted

if TYPE_CHECKING:
    from ..api.batch import Batch
    from .engine.run import Run, Watcher


class Job(Protocol):
    """What can be waited for: a turn, or a batch of them."""

    finished: Future[None]
    watchers: tuple["Watcher", ...]

    def runs(self) -> list["Run"]: ...
    def stop(self) -> None: ...


class Host(Protocol):
    def wait(self, job: Job, timeout: float | None) -> None:
        """Block until the job ends, putting its actions to the person if there is one."""

    async def wait_async(self, job: Job) -> None: ...
    def run_batch(self, batch: "Batch") -> None: ...
    def bundle(self, run: "Run") -> dict[str, str]: ...


locate: Callable[[], Host]  # set when the package is imported
preferred_profile: Callable[[], str] = str  # what %config says, while the extension is loaded


@cache
def load() -> None:
    """Import the host before anything is sent. An interrupted import can keep Python's lock."""
    with uninterrupted():
        locate()  # noqa: F821
