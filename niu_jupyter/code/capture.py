"""Collects, in order, what an agent's code prints, displays and plots.

Only that code's own output is taken. What other threads write meanwhile goes where it did.
"""

import base64
import io
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any

from ..core.calls.code import Output
from ..core.secrets import masked

EACH_END = 200_000  # characters that are kept at the start and at the end of a long print
LONGEST_HTML = 1_000_000
MOST_OUTPUTS = 50
_PICTURES = ("image/png", "image/jpeg", "image/gif")
_NEEDS_SCRIPT = re.compile(r"<(script|iframe)\b", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"<[\w.]+( object)?( at 0x\w+)?>")
_current: ContextVar["Capture | None"] = ContextVar("capture", default=None)


class Capture:
    """The outputs of one run. With `shows_charts`, those that need script go to the cell."""

    def __init__(self, shows_charts: bool) -> None:
        self.outputs: list[Output] = []
        self.left_out = 0
        self.dropped: dict[int, int] = {}  # by an output's id: characters cut from its middle
        self.is_open = True
        self._shows_charts = shows_charts and threading.current_thread() is threading.main_thread()
        self._printed = io.StringIO()
        self._skipped = 0
        self._of_programs: IO[bytes] | None = None
        self._read = 0

    def write(self, text: str) -> None:
        self._take_from_programs()
        self._printed.write(text)
        if self._printed.tell() > EACH_END * 4:
            whole = masked(self._printed.getvalue())  # before the cut, which could split a key
            self._skipped += max(0, len(whole) - EACH_END * 3)
            self._printed = io.StringIO()
            self._printed.write(whole[:EACH_END] + whole[EACH_END:][-EACH_END * 2 :])

    def file_for_programs(self) -> int:
        """Return the descriptor that a subprocess should write to."""
        self._of_programs = self._of_programs or tempfile.TemporaryFile("a+b")  # noqa: SIM115
        return self._of_programs.fileno()

    def add(self, output: Output) -> None:
        self.end_print()
        if len(self.outputs) < MOST_OUTPUTS or output.kind == "error":
            self.outputs.append(output)
        else:
            self.left_out += 1

    def display(self, data: dict[str, Any]) -> bool:
        """Add a MIME bundle. Return whether it still has to be published, as a chart does."""
        output = as_output(data)
        is_published = output.kind == "chart" and self._shows_charts
        self.add(output if is_published or output.kind != "chart" else Output("unshown"))
        return is_published

    def end_print(self) -> None:
        """Make an output of what has been printed since the last one."""
        self._take_from_programs()
        text, self._printed = self._printed.getvalue().replace("\r\n", "\n"), io.StringIO()
        if skipped := self._skipped:
            text = f"{text[: EACH_END - 1]}…{text[EACH_END:]}"
        self._skipped = 0
        if text.strip():
            self.add(output := Output("text", text.rstrip()))
            self.dropped[id(output)] = skipped

    def close(self) -> None:
        self.end_print()
        self.is_open = False
        if self._of_programs:
            self._of_programs.close()

    def _take_from_programs(self) -> None:
        file, self._of_programs = self._of_programs, None  # so that `write` does not come back here
        if file:
            file.seek(self._read)
            while chunk := file.read(EACH_END):
                self._read += len(chunk)
                self.write(chunk.decode(errors="replace"))
        self._of_programs = file


def as_output(data: dict[str, Any]) -> Output:
    """Return the richest form of a MIME bundle that can be shown with no script."""
    text = str(data.get("text/plain", ""))
    html = str(data.get("text/html", ""))
    for kind in _PICTURES:
        if picture := data.get(kind):
            encoded = picture if isinstance(picture, str) else base64.b64encode(picture).decode()
            return Output("picture", url=f"data:{kind};base64,{''.join(encoded.split())}")
    is_drawn = any(kind.startswith(("application/vnd.", "application/java")) for kind in data)
    if _NEEDS_SCRIPT.search(html) or (is_drawn and not html):
        return Output("chart")
    if drawing := data.get("image/svg+xml"):
        encoded = base64.b64encode(masked(drawing).encode()).decode()
        return Output("picture", url=f"data:image/svg+xml;base64,{encoded}")
    if markdown := data.get("text/markdown"):
        return Output("markdown", str(markdown))
    if html and len(html) <= LONGEST_HTML:
        import css_inline
        import nh3

        if not text or _SAYS_NOTHING.fullmatch(text):
            text = " ".join(nh3.clean(html, tags=set()).split())
        # A Styler's colours are in a style sheet, which the view would have to drop.
        with suppress(css_inline.InlineError):
            html = css_inline.inline(html, load_remote_stylesheets=False)
        return Output("html", text, html)
    return Output("text", str(data.get("text/latex", text)))


class _Stream(io.TextIOBase):
    """Stands in for stdout or stderr. A log handler that keeps it later writes to the real one."""

    encoding = "utf-8"

    def __init__(self, real: IO[str]) -> None:
        self._real = real

    def write(self, text: str) -> int:
        if capture := _open_capture():
            capture.write(text)
            return len(text)
        return self._real.write(text)

    def flush(self) -> None:
        if not (_open_capture() or self._real.closed):
            self._real.flush()

    def fileno(self) -> int:
        capture = _open_capture()
        return capture.file_for_programs() if capture else self._real.fileno()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _open_capture() -> Capture | None:
    capture = _current.get()
    return capture if capture and capture.is_open else None


@contextmanager
def capturing(capture: Capture, shell: Any) -> Iterator[None]:
    """Send all that this context prints or displays to the capture, with its subprocesses."""
    start_program, run_command = subprocess.Popen.__init__, os.system

    def start_captured(program: Any, *arguments: Any, **options: Any) -> None:
        if _open_capture() and len(arguments) <= 1:
            unset = (name for name in ("stdout", "stderr") if options.get(name) is None)
            options |= {name: capture.file_for_programs() for name in unset}
        start_program(program, *arguments, **options)

    def run_captured(command: str) -> int:
        if _open_capture() and os.name == "posix":
            status = subprocess.call(command, shell=True)
            return status << 8 if status >= 0 else -status
        return run_command(command)

    with ExitStack() as stack:
        stack.callback(capture.close)
        stack.callback(_current.reset, _current.set(capture))
        _replace(stack, sys, "stdout", _Stream(sys.stdout))
        _replace(stack, sys, "stderr", _Stream(sys.stderr))
        _replace(stack, subprocess.Popen, "__init__", start_captured)
        _replace(stack, os, "system", run_captured)
        if shell:
            _capture_displays(stack, capture, shell.display_pub)
        yield


def _capture_displays(stack: ExitStack, capture: Capture, publisher: Any) -> None:
    publish, clear = publisher.publish, publisher.clear_output

    def publish_captured(data: dict[str, Any], *arguments: Any, **options: Any) -> None:
        if not _open_capture() or capture.display(data):
            publish(data, *arguments, **options)

    def clear_unless_captured(*arguments: Any, **options: Any) -> None:
        if not _open_capture():  # it would take the live output away
            clear(*arguments, **options)

    _replace(stack, publisher, "publish", publish_captured)
    _replace(stack, publisher, "clear_output", clear_unless_captured)


def _replace(stack: ExitStack, owner: Any, name: str, stand_in: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, stand_in)
