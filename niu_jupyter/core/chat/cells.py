"""A notebook's cells, as its front end reports them."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PageCell:
    """A code cell, as the browser's page shows it."""

    id: str
    source: str = ""  # only of a %%niuchat cell
    asks: bool = False  # it should show one turn
    starts_a_chat: bool = False
    source_below: str = ""  # of the next cell, only if this one has --code
    # The rest is from its output.
    turn: str = ""  # the entry that it names
    lane: str = ""  # of that turn
    source_then: str = ""  # a digest of the source that it was asked from


@dataclass(frozen=True)
class CellRun:
    """One execution of a notebook's cell, as the front end reports it."""

    id: str  # "" where the front end sends none
    execution: str
    page: tuple[PageCell, ...] | None = None  # all the code cells, where they can be read
    executions: Mapping[str, str] = field(default_factory=dict)  # each cell's last, where known
