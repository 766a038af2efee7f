"""Stops Run All after the running cell, without an exception that would lose the cell's results."""

import threading
from typing import Any

from ...core.errors import Stopped
from .. import ipython
from . import screen


def stop_after_this_cell(why: str, is_said: bool = True) -> bool:
    """Mark the cell as failed once it ends, so that the kernel drops the cells queued behind it.

    Return False if no cell of a kernel is running here.
    """
    if not screen.current_request() or threading.current_thread() is not threading.main_thread():
        return False
    events = ipython.shell().events

    def fail(result: Any) -> None:
        events.unregister("post_run_cell", fail)
        if result and result.success:
            result.error_in_exec = Stopped(why)
            print(why + "\n" if is_said else "", end="", flush=True)

    events.register("post_run_cell", fail)
    return True
