"""Remembers the last cells and their output, for --cells and %niu explain.

IPython's own history cannot serve, since it is empty under nbval.
"""

import re
import sys
import traceback
from collections import deque
from dataclasses import dataclass
from typing import Any

from ...core.errors import Stopped

REMEMBERED = 50
LONGEST_OUTPUT = 200_000

_OURS = re.compile(r"\s*(%%niuchat\s.*|%niu(chat)?\b[^\n]*\s*)", re.DOTALL)
_EXPLAINS = re.compile(r"^[ \t]*%niu[ \t]+explain\b", re.MULTILINE)


@dataclass(frozen=True)
class Cell:
    """A finished cell, stored as text so that it cannot change later or keep objects alive."""

    source: str
    output: str = ""
    stack: str = ""  # the traceback, up to the error itself
    error: str = ""


class Recorder:
    """Records the source, output and error of each cell that the user runs.

    `cells` holds the latest ones, apart from our own magics. `last_failure` is the last that
    raised.
    """

    def __init__(self, shell: Any) -> None:
        self.cells: deque[Cell] = deque(maxlen=REMEMBERED)
        self._earlier_error = _last_error()
        stack, error = _traceback(self._earlier_error)
        self.last_failure = Cell("", "", stack, error) if error else None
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

    def _began(self, _: object) -> None:
        self._stop_listening()
        self._output = []
        self._room = LONGEST_OUTPUT
        self._earlier_error = _last_error()
        write = sys.stdout.write
        format = self._shell.display_formatter.format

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
            ending = "… [there was more]" if len(text) > self._room else ""
            self._output.append(text[: self._room] + ending)
            self._room -= len(text)

    def _listen(self, owner: Any, name: str, listener: Any) -> None:
        if hasattr(owner, "__dict__"):
            self._listeners.append((owner, name, listener, getattr(owner, name)))
            setattr(owner, name, listener)

    def _stop_listening(self) -> None:
        while self._listeners:
            owner, name, listener, original = self._listeners.pop()
            # IPython 9 also patches it, and may have restored it.
            if getattr(owner, name) is listener:
                setattr(owner, name, original)

    def _ended(self, outcome: Any) -> None:
        self._stop_listening()
        output = "".join(self._output)
        self._output = []
        source = outcome.info.raw_cell if outcome and outcome.info else ""
        if not source.strip() or self._is_hidden():
            return
        raised = outcome.error_before_exec or outcome.error_in_exec
        if raised is None and _last_error() is not self._earlier_error:
            raised = _last_error()  # %run shows an error and does not raise it
        if isinstance(raised, Stopped):
            raised = None  # the user meant it, so there is nothing to explain
        cell = Cell(source, output, *_traceback(raised))
        if not _OURS.fullmatch(source):
            self.cells.append(cell)
        elif type(raised).__name__ == "UsageError":
            return  # a mistyped magic, whose error already explains the fix
        else:
            cell = Cell("", error=cell.error)  # omit the prompt, or the agent might redo it
        # If %niu explain itself fails, keep the original failure for the next attempt.
        if cell.error and not (_is_ours(raised) and _EXPLAINS.search(source)):
            self.last_failure = cell

    def _is_hidden(self) -> bool:
        """Return whether the front end, not the user, ran this cell.

        Such requests store no history. Nor do nbval's, but those also disallow stdin.
        """
        kernel = getattr(self._shell, "kernel", None)
        request = kernel.get_parent().get("content", {}) if kernel else {}
        return bool(request.get("allow_stdin")) and request.get("store_history") is False


def _last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _is_ours(error: BaseException | None) -> bool:
    return type(error).__module__.startswith("niu_jupyter.")


def _traceback(error: BaseException | None) -> tuple[str, str]:
    """Return the formatted stack and the final error message, as separate strings."""
    if error is None:
        return "", ""
    ending = "".join(traceback.format_exception_only(error))
    if _is_ours(error):
        return "", ending
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    whole = "".join(traceback.format_exception(type(error), error, frames))
    return whole.removesuffix(ending), ending
