"""The tool called `python`, which runs an agent's code on the user's variables once it is approved.

The code sees those variables, but the names that it makes belong to its chat. So a recorded turn,
which runs no code, leaves the notebook's names as a live one does.
"""

import ast
import base64
import io
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ..core.errors import UsageError
from ..core.secrets import mask_keys_in
from ..core.turn.request import Attachment, CheckedCall, Tool, ToolResult
from ..core.turn.steps import PYTHON
from ..data import variables
from ..data.tools import Functions
from ..data.values import ValueWriter
from ..frontends import ipython
from ..runtime import main_thread
from .options.attachments import of_picture

MOST_PICTURES = 8
MOST_PRINTED = 1_000_000  # characters that are kept of an endless print
_FILE = "<agent's code>"
_LENT = "__lent__"  # in a chat's names: the user's, as they were when its code last ran
_one_at_a_time = threading.Lock()


def python(code: str) -> None:
    """Run Python on the user's data. You get what it prints, its last value and its figures.

    Names that you make last for this chat. Change the user's objects only if you are asked to.
    """


class WithPython(Functions):
    """A toolbox with the user's functions and the `python` tool."""

    def __init__(
        self, tools: list[Any], budget: int, users_names: Mapping[str, Any], about: str | None
    ) -> None:
        """Offer the tools, and describe the user's variables to the agent.

        Those that the text `about` names come first. It is None where the user has listed them.
        """
        if any(getattr(each, "__name__", "") == PYTHON for each in tools):
            raise UsageError("One of the tools is called python too. Rename it.")
        super().__init__([*tools, python], budget, of_picture)
        self._users_names = users_names
        hidden = getattr(ipython.shell(), "user_ns_hidden", {})
        listed = variables.offered(users_names, hidden)
        note = ValueWriter(budget).clip("variables", variables.described(listed, about or ""))
        self.offered = (*self.offered[:-1], replace(self.offered[-1], note=note))
        self._listed = listed
        self._about = about

    @property
    def users_names(self) -> Mapping[str, Any]:
        return self._listed

    @cached_property
    def offered_in_format_1(self) -> tuple[Tool, ...]:
        digest = variables.digest_in_format_1(self._listed, self._about)
        return (*self.offered[:-1], replace(self.offered[-1], defaults=digest))

    def call(self, call: CheckedCall, names: dict[str, Any]) -> ToolResult:
        """Run a tool. The agent's code runs one call at a time, through `main_thread`."""
        if call.name != PYTHON:
            return super().call(call, names)
        with _one_at_a_time:
            return main_thread.run(
                partial(self._as_the_caller, self._run, call.values["code"], names)
            )

    def _run(self, code: str, names: dict[str, Any]) -> ToolResult:
        """Run the code, and return what it printed, its last value or error, and its figures."""
        mask_keys_in(os.environ)
        notes = _lend(self._users_names, names, code)
        writer = ValueWriter(self._budget)
        last = ToolResult("")
        with _captured() as (printed, pictures):
            try:
                value = _last_value(code, names)
                if value is not None and not _is_of_a_plot(value):
                    last = self.written("the last value", value)
                elif value is not None and not _is_pyplots(value):
                    pictures += filter(None, [of_picture("figure", value)])
            except (Exception, SystemExit) as error:
                last = ToolResult(writer.clip_start("the traceback", _traceback(error)), True)
        pictures += last.pictures
        if len(pictures) > MOST_PICTURES:
            notes.append(f"Only {MOST_PICTURES} figures are sent.")
        parts = [writer.clip("what was printed", printed.getvalue()).rstrip(), last.text, *notes]
        text = "\n".join(filter(None, parts)) or ("A picture." if pictures else "It ran.")
        cut = writer.shortened | last.shortened
        return ToolResult(text, last.failed, cut, tuple(pictures[:MOST_PICTURES]))


def _lend(users_names: Mapping[str, Any], names: dict[str, Any], code: str) -> list[str]:
    """Bring the user's variables up to date in `names`. Of two values, the one set last holds.

    Returns a note for each name in the code that both the chat and the user have set.
    """
    before = names.pop(_LENT, {})
    # IPython's own exit would end the kernel.
    now = {n: v for n, v in dict(users_names).items() if "ExitAutocall" not in type(v).__name__}
    now = {"exit": sys.exit, "quit": sys.exit, **now}
    own = {n: v for n, v in names.items() if n not in before or before[n] is not v}
    kept = {n: v for n, v in own.items() if n not in now or (n in before and before[n] is now[n])}
    names.clear()
    names.update(now | kept | {_LENT: now})
    return [
        f"Note: {name} is what your earlier code set, and not the user's {name}."
        if name in kept
        else f"Note: the user has set {name} since your code did, and it is theirs now."
        for name in sorted(own.keys() & now.keys() & variables.named_in(code, now))
    ]


def _last_value(code: str, names: dict[str, Any]) -> Any:
    """Run the code as a cell does, and return the value of its last expression, if any."""
    linecache.cache[_FILE] = len(code), None, code.splitlines(keepends=True), _FILE
    tree = ast.parse(code, _FILE)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, _FILE, "exec"), names)
    return (
        eval(compile(ast.Expression(last.value), _FILE, "eval"), names)
        if isinstance(last, ast.Expr)
        else None
    )


def _traceback(error: BaseException) -> str:
    """Format the error's traceback, starting at the agent's own code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != _FILE:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _is_of_a_plot(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return type(first).__module__.partition(".")[0] in ("matplotlib", "seaborn")


def _is_pyplots(value: Any) -> bool:
    """Return whether the value belongs to a pyplot figure, which `_captured` collects anyway."""
    number = getattr(getattr(value, "figure", value), "number", None)
    return isinstance(value, list) or number in _figure_numbers()


def _figure_numbers() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


class _Printed(io.StringIO):
    """Keeps what this thread writes. The others' output goes where it did."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.current_thread()
        self._others = sys.stdout

    def write(self, text: str) -> int:
        if threading.current_thread() is not self._thread:
            return self._others.write(text)
        return super().write(text) if self.tell() < MOST_PRINTED else len(text)


@contextmanager
def _captured() -> Iterator[tuple[_Printed, list[Attachment]]]:
    """Collect what the code prints or displays, and the pyplot figures that it opens."""
    printed = _Printed()
    pictures: list[Attachment] = []

    def take_display(message: dict[str, Any]) -> None:
        shown = message["content"].get("data", {})
        if png := shown.get("image/png"):
            encoded = png if isinstance(png, str) else base64.b64encode(png).decode()
            pictures.append(Attachment("figure", "image/png", "".join(encoded.split())))
        elif "text/plain" in shown:
            print(shown["text/plain"], file=printed)

    publisher: Any = ipython.shell().display_pub if ipython.kernel() else None
    earlier = _figure_numbers()
    can_hook = hasattr(publisher, "register_hook")  # a hook holds only for its own thread
    if can_hook:
        publisher.register_hook(take_display)
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield printed, pictures
    finally:
        if can_hook:
            publisher.unregister_hook(take_display)
        for number in sorted(_figure_numbers() - earlier):
            figure = sys.modules["matplotlib.pyplot"].figure(number)
            sys.modules["matplotlib.pyplot"].close(figure)
            with suppress(Exception):  # a figure that cannot be drawn must not lose the rest
                pictures += filter(None, [of_picture("figure", figure)])
