"""Open calls as the lines of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.text import as_text, visible
from ..core.turn.actions import TOOL, Ask
from .language import say
from .markup import literal, tag

MOST_COLUMNS = 6
LONGEST_CELL = 80


@dataclass(frozen=True)
class Line:
    """One call as a line of the review table, with a cell for each of its arguments."""

    label: str
    tool: str
    cells: dict[str, str]
    has_more: bool  # its card shows something that no column can

    @classmethod
    def of(cls, label: str, ask: Ask) -> "Line":
        given = ask.tools[0].input
        named = given if isinstance(given, dict) else {"input": given}
        cells = {visible(name): visible(as_text(each) or '""') for name, each in named.items()}
        is_long = any(
            len(each) > LONGEST_CELL or "\n" in each for each in (*cells, *cells.values())
        )
        has_more = is_long or ask.rest is not None or ask.tools[0].code is not None
        return cls(visible(label), visible(ask.tools[0].name), cells, has_more)

    def holds(self, sought: str) -> bool:
        """Return whether any of the line's text contains `sought`, ignoring case."""
        return (
            sought.casefold() in " ".join([self.label, self.tool, *self.cells.values()]).casefold()
        )

    def is_clipped(self, columns: Sequence[str]) -> bool:
        """Return whether a table with these columns would hide any part of the call."""
        return self.has_more or not self.cells.keys() <= set(columns)

    def html(self, columns: Sequence[str], is_repeat: bool) -> str:
        mark = say("repeat") if is_repeat else say("clipped") if self.is_clipped(columns) else ""
        cells = [self.cells.get(name, "") for name in columns]
        return row([self.label, self.tool, *cells], f"⚠ {mark}" if mark else "")


def fits_a_line(ask: Ask) -> bool:
    """Return whether an ask can be a line of the table: it must be for exactly one tool call."""
    return ask.kind == TOOL and len(ask.tools) == 1


def row(cells: Sequence[str], mark: str = "") -> str:
    """Return the HTML of one row, with long cells cut short and `mark` at its end."""
    shown = (each if len(each) <= LONGEST_CELL else f"{each[:LONGEST_CELL]}…" for each in cells)
    spans = "".join(f"<span>{literal(each)}</span>" for each in shown)
    return tag("div", "niu-cells", f"{spans}<b>{literal(mark)}</b>")
