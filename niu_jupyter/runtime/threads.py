"""Runs a user's function in its own thread, so that it cannot block anything else."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


async def in_own_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run a function that may block forever in a new daemon thread, and await its result.

    A thread pool would run out of threads, and would keep the process from ending.
    """
    outcome: Future[Callable[[], T]] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            value = function(*arguments)
            outcome.set_result(lambda: value)
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            outcome.set_result(partial(_raise, error))

    threading.Thread(target=copy_context().run, args=[work], name="niu-call", daemon=True).start()
    return (await asyncio.wrap_future(outcome))()


def _raise(error: BaseException) -> NoReturn:
    """Raise the error in the awaiting task. Set on a future, SystemExit would end the loop."""
    raise error
