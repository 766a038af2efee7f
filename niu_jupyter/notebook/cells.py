"""Remembers the last cells and their results, for --cells and %niu explain.

IPython's own history is empty under nbval, and holds nothing that was printed.
"""

import re
import sys
import traceback
from collections import deque
from dataclasses import dataclass
from typing import Any

REMEMBERED = 50
MOST_PRINTED = 200_000

_OURS = re.compile(r"\s*(%%niuchat\s.*|%niu(chat)?\b[^\n]*\s*)", re.DOTALL)


@dataclass(frozen=True)
class Cell:
    source: str
    printed: str = ""
    result: Any = None
    error: str = ""  # the traceback as text, so that its frames can be freed


class Recorder:
    def __init__(self, events: Any) -> None:
        self.cells: deque[Cell] = deque(maxlen=REMEMBERED)
        self._failed: Cell | None = None
        self._events = events
        self._printed: list[str] = []
        self._stream: Any = None
        events.register("pre_run_cell", self._began)
        events.register("post_run_cell", self._ended)

    def remove(self) -> None:
        self._events.unregister("pre_run_cell", self._began)
        self._events.unregister("post_run_cell", self._ended)
        self._stop_listening()

    def last_failure(self) -> Cell | None:
        """Where none was recorded, an exception from before the extension was loaded."""
        earlier = _traceback(getattr(sys, "last_value", None))
        return self._failed or (Cell("", error=earlier) if earlier else None)

    def _began(self, _: object) -> None:
        self._stop_listening()
        stream, printed, room = sys.stdout, list[str](), MOST_PRINTED
        original = stream.write

        def write(text: str) -> int:
            nonlocal room
            if room >= 0 and isinstance(text, str):
                printed.append(text[:room] + "… [more was printed]" * (len(text) > room))
                room -= len(text)
            return original(text)

        if hasattr(stream, "__dict__"):
            self._printed, self._stream = printed, (stream, write, original)
            vars(stream)["write"] = write

    def _stop_listening(self) -> None:
        if self._stream:
            (stream, write, original), self._stream = self._stream, None
            if stream.write is write:  # IPython 9 listens in the same way, and has put it back
                stream.write = original

    def _ended(self, outcome: Any) -> None:
        self._stop_listening()
        printed, self._printed = "".join(self._printed), []
        source = outcome.info.raw_cell if outcome and outcome.info else ""
        if source.strip() and not _OURS.fullmatch(source):
            error = _traceback(outcome.error_before_exec or outcome.error_in_exec)
            self.cells.append(Cell(source, printed, outcome.result, error))
            self._failed = self.cells[-1] if error else self._failed


def _traceback(error: BaseException | None) -> str:
    if not isinstance(error, Exception) or type(error).__module__.startswith("niu_jupyter."):
        return ""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
