"""Open calls as the lines of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ..core.calls.actions import TOOL, Ask
from ..core.text import as_text, visible
from .language import say, unmistakable
from .markup import literal, tag

MOST_COLUMNS = 6
LONGEST_CELL = 600
MOST_LINES = 8  # of one cell


@dataclass(frozen=True)
class Line:
    """One call as a line of the review table, with a cell for each of its arguments."""

    label: str
    prompt: str
    tool: str
    cells: dict[str, str]
    numbers: dict[str, Decimal]  # the arguments that are numbers
    has_more: bool  # its card shows something that no column can

    @classmethod
    def of(cls, label: str, ask: Ask) -> "Line":
        given = ask.tools[0].input
        named = given if isinstance(given, dict) else {"input": given}
        cells = {visible(name): visible(as_text(each) or '""') for name, each in named.items()}
        is_long = any(_cut(each) != each for each in (*cells, *cells.values()))
        amounts = {visible(n): each for n, each in named.items() if type(each) in (int, float)}
        numbers = {name: Decimal(str(each)) for name, each in amounts.items()}
        name, _, prompt = visible(label).partition(": ")
        has_more = is_long or ask.rest is not None or ask.tools[0].code is not None
        return cls(name, prompt, visible(ask.tools[0].name), cells, numbers, has_more)

    def holds(self, sought: str) -> bool:
        """Return whether any of the line's text contains `sought`, ignoring case."""
        shown = [self.label, self.prompt, self.tool, *self.cells.values()]
        return sought.casefold() in " ".join(shown).casefold()

    def sort_key(self, column: int, columns: Sequence[str]) -> tuple[bool, Decimal, str]:
        """Return what orders it by this column: the prompt, the tool, or an argument."""
        name = columns[column - 2] if column >= 2 else None
        number = None if name is None else self.numbers.get(name)
        text = (self.prompt, self.tool)[column] if name is None else self.cells.get(name, "")
        return number is None, number or Decimal(), text.casefold()

    def is_clipped(self, columns: Sequence[str]) -> bool:
        """Return whether a table with these columns would hide any part of the call."""
        return self.has_more or not self.cells.keys() <= set(columns)

    def html(self, columns: Sequence[str], is_repeat: bool) -> str:
        mark = say("repeat") if is_repeat else say("clipped") if self.is_clipped(columns) else ""
        cells = [self.tool, *(self.cells.get(name, "") for name in columns)]
        spans = (
            f'<span>{literal(self.label)}</span><span class="niu-dim">{literal(self.prompt)}</span>'
        )
        spans += "".join(f"<span>{literal(_cut(each))}</span>" for each in cells)
        return tag("div", "niu-cells", f"{spans}<b>{literal(mark and f'⚠ {mark}')}</b>")


def fits_a_line(ask: Ask) -> bool:
    """Return whether an ask can be a line of the table: it must be for exactly one tool call."""
    return ask.kind == TOOL and len(ask.tools) == 1


def about_the_ticks(ticked: Sequence[Line], hidden: int, columns: Sequence[str]) -> str:
    """Return how many lines are ticked, how many the filter hides, and their numbers' sums."""
    if not ticked:
        return ""
    said = [say("{count:,} ticked", "{count:,} ticked", count=len(ticked))]
    if hidden:
        said.append(
            say(
                "{count:,} of them hidden by the filter",
                "{count:,} of them hidden by the filter",
                count=hidden,
            )
        )
    for name in columns:
        # A sum that left out a line, as one whose amount is text, would mislead.
        holding = [line for line in ticked if name in line.cells]
        if holding and all(name in line.numbers for line in holding):
            total = sum(line.numbers[name] for line in holding)
            said.append(say("sum of {name}: {total}", name=name, total=unmistakable(f"{total:f}")))
    return literal(" · ".join(said))


def _cut(cell: str) -> str:
    kept = "\n".join(cell[:LONGEST_CELL].split("\n")[:MOST_LINES])
    return cell if kept == cell else f"{kept}…"
