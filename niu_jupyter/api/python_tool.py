"""The tool called `python`, which runs an agent's code once it is approved.

The code gets copies of the user's data, and the names that it makes belong to its chat. So a
recorded turn, which runs no code, leaves the notebook as a live one does.
"""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ..code.analysis import Occasion, one_at_a_time
from ..code.running import Running
from ..core.calls.steps import PYTHON
from ..core.errors import UsageError
from ..core.secrets import mask_keys_in
from ..core.turn.request import CheckedCall, Tool, ToolResult
from ..data import variables
from ..data.tools import Functions
from ..data.values import ValueWriter
from ..frontends import ipython
from ..runtime import main_thread
from .options.attachments import of_picture

_RULES = (
    "The python tool runs your code as a notebook cell: the user sees it and its output, so do not "
    "repeat a table in your answer. You may use top-level await{magics}. "
    "It gets its own copy of each frame, array and plain value."
)


# Journals know the tool by this docstring, so anything new that the agent is told goes in _RULES.
def python(code: str) -> None:
    """Run Python on the user's data. You get what it prints, its last value and its figures.

    Names that you make last for this chat. Change the user's objects only if you are asked to.
    """


class _UsersVariables(Mapping[str, Any]):
    """A live view of the notebook's variables, without those that IPython has put there."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names
        self._hidden = getattr(ipython.shell(), "user_ns_hidden", {})

    def __getitem__(self, name: str) -> Any:
        value = self._names[name]
        if name.startswith("__") or (name in self._hidden and self._hidden[name] is value):
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in list(self._names) if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)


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
        self._usable = users_names if about is None else _UsersVariables(users_names)
        listed = variables.offered(dict(self._usable))
        described = ValueWriter(budget).clip("variables", variables.described(listed, about or ""))
        rules = _RULES.format(magics=", display(), magics and ! lines" if ipython.shell() else "")
        self.offered = (*self.offered[:-1], replace(self.offered[-1], note=f"{rules}\n{described}"))
        self._listed = listed
        self._about = about

    @property
    def users_names(self) -> Mapping[str, Any]:
        """All that the code can use, which is more than the agent is told of."""
        return ChainMap(self._listed, self._usable)  # type: ignore[arg-type]  # it is only read

    @cached_property
    def offered_in_format_1(self) -> tuple[Tool, ...]:
        digest = variables.digest_in_format_1(self._listed, self._about)
        return (*self.offered[:-1], replace(self.offered[-1], defaults=digest))

    def call(self, call: CheckedCall, occasion: Occasion) -> ToolResult:
        """Run a tool. The agent's code runs one call at a time, through `main_thread`."""
        if call.name != PYTHON:
            return super().call(call, occasion)
        with one_at_a_time:
            work = partial(self._as_the_caller, self._run, call.values["code"], occasion)
            return main_thread.run(work)

    def _run(self, code: str, occasion: Occasion) -> ToolResult:
        if occasion.is_over.is_set():  # its turn was stopped while another chat's code ran
            return ToolResult("This call was not run.", failed=True, did_not_run=True)
        mask_keys_in(os.environ)
        users = dict(self._usable)
        shows_charts = bool(ipython.kernel()) and not occasion.is_a_row
        shell = ipython.shell()
        running = Running(occasion.analysis, users, shell, self._budget, self.written, shows_charts)
        return running.run(code)
