"""Remembers the last cells and their output, for --cells and %niu explain.

IPython's own history is empty under nbval.
"""

import re
import sys
import traceback
from collections import deque
from dataclasses import dataclass
from typing import Any

REMEMBERED = 50
LONGEST_OUTPUT = 200_000

_OURS = re.compile(r"\s*(%%niuchat\s.*|%niu(chat)?\b[^\n]*\s*)", re.DOTALL)


@dataclass(frozen=True)
class Cell:
    """All text, so that it is what the user saw then, and keeps no object alive."""

    source: str
    output: str = ""
    error: str = ""


class Recorder:
    def __init__(self, shell: Any) -> None:
        self.cells: deque[Cell] = deque(maxlen=REMEMBERED)
        self._failed: Cell | None = None
        self._shell = shell
        self._output: list[str] = []
        self._room = 0
        self._listeners: list[tuple[Any, str, Any, Any]] = []
        shell.events.register("pre_run_cell", self._began)
        shell.events.register("post_run_cell", self._ended)

    def remove(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._began)
        self._shell.events.unregister("post_run_cell", self._ended)
        self._stop_listening()

    def last_failure(self) -> Cell | None:
        """Where none was recorded, an exception from before the extension was loaded."""
        earlier = _traceback(getattr(sys, "last_value", None))
        return self._failed or (Cell("", error=earlier) if earlier else None)

    def _began(self, _: object) -> None:
        self._stop_listening()
        self._output, self._room = [], LONGEST_OUTPUT
        write, format = sys.stdout.write, self._shell.display_formatter.format

        def write_and_note(text: str) -> int:
            written = write(text)
            self._note(text)
            return written

        def format_and_note(*args: Any, **options: Any) -> Any:
            formatted = format(*args, **options)
            self._note(f"{formatted[0].get('text/plain', '')}\n")
            return formatted

        self._listen(sys.stdout, "write", write_and_note)
        self._listen(self._shell.display_formatter, "format", format_and_note)

    def _note(self, text: str) -> None:
        if self._room >= 0:
            self._output.append(
                text[: self._room] + "… [there was more]" * (len(text) > self._room)
            )
            self._room -= len(text)

    def _listen(self, owner: Any, name: str, listener: Any) -> None:
        if hasattr(owner, "__dict__"):
            self._listeners.append((owner, name, listener, getattr(owner, name)))
            setattr(owner, name, listener)

    def _stop_listening(self) -> None:
        while self._listeners:
            owner, name, listener, original = self._listeners.pop()
            if getattr(owner, name) is listener:  # IPython 9 listens too, and may have put it back
                setattr(owner, name, original)

    def _ended(self, outcome: Any) -> None:
        self._stop_listening()
        output, self._output = "".join(self._output), []
        source = outcome.info.raw_cell if outcome and outcome.info else ""
        if source.strip() and not _OURS.fullmatch(source):
            error = _traceback(outcome.error_before_exec or outcome.error_in_exec)
            self.cells.append(Cell(source, output, error))
            self._failed = self.cells[-1] if error else self._failed


def _traceback(error: BaseException | None) -> str:
    if not isinstance(error, Exception) or type(error).__module__.startswith("niu_jupyter."):
        return ""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
