"""The record of one piece of an agent's code that ran: what it showed, and what it did to names."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

SETTINGS = "(settings)"  # stands among names for the folder, random seeds and libraries' options


@dataclass(frozen=True, slots=True)
class Output:
    """One thing that the code showed.

    `text` is how it reads without HTML. A chart needs script, so nothing of it is kept.
    """

    kind: Literal["text", "error", "html", "markdown", "picture", "chart", "unshown"]
    text: str = ""
    html: str = field(default="", repr=False)
    url: str = field(default="", repr=False)  # of a picture, with its data


@dataclass(frozen=True, slots=True)
class Statement:
    """A top-level statement that ran, as it can be run again."""

    source: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()  # the names that it set, or whose values it may have changed
    is_shown: bool = False  # it was the last line, and its value was shown
    calls_own_code: bool = False  # it names a function or a class that the chat has defined


@dataclass(frozen=True, slots=True)
class CodeRun:
    """One call of the python tool that began to run."""

    id: str
    code: str
    statements: tuple[Statement, ...] = ()
    outputs: tuple[Output, ...] = ()
    made: tuple[str, ...] = ()  # the variables that it set, apart from modules
    changed: tuple[str, ...] = ()  # the user's variables whose copies it changed or replaced
    borrowed: dict[str, str] = field(default_factory=dict)  # the user's names; a module's import
    has_figures: bool = False  # pyplot still had some open at its end
    starts_anew: bool = False  # the names of the chat's earlier code were lost
    shared: tuple[str, ...] = ()  # the borrowed names that were not copied
    taken_back: tuple[str, ...] = ()  # the chat's names that it used after the user had set them
    renewed: tuple[str, ...] = ()  # the borrowed names of which earlier code read another value
    read_as_the_users: tuple[str, ...] = ()  # names of the chat's that a user's function never saw

    def masked(self, mask: Callable[[str], str]) -> "CodeRun":
        """Return it with `mask` applied to its code and to all that it showed as text."""
        outputs = (replace(o, text=mask(o.text), html=mask(o.html)) for o in self.outputs)
        statements = (replace(each, source=mask(each.source)) for each in self.statements)
        return replace(
            self, code=mask(self.code), statements=tuple(statements), outputs=tuple(outputs)
        )
