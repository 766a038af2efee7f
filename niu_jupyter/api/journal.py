"""The public face of a journal's file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..core.errors import ConfigError, UsageError
from ..core.text import counted, one_line, visible
from ..data import table
from ..journal import audit
from ..journal.store import removal
from ..journal.store.store import Store
from ..journal.store.words import Sought
from ..journal.writer import once_unlocked
from ..runtime import loop
from ..runtime.paths import typed_path
from .handles import Handle
from .options import arguments

PROMPTS_SHOWN = 10


@dataclass(frozen=True)
class Removed:
    """What pruning or forgetting took out, or would, and what forgetting left."""

    prompts: list[str]  # without the forgotten text
    dry_run: bool
    with_approvals: int  # how many of them had approved a call
    places: list[list[str]] = field(default_factory=list)  # for each, where it held the text
    stray_lines: int = 0  # that were torn, or held the text and were no sent turn's
    partial: int = 0  # turns that are left, with the text only inside longer words
    as_reviewer: int = 0  # turns that are left, with the text only as the name of who decided
    unsearchable: list[str] = field(default_factory=list)  # the prompts of turns that are left
    superseded: int = 0  # how many of the prompts' turns a later try had replaced

    def __repr__(self) -> str:
        verb = "Would remove" if self.dry_run else "Removed"
        lines = [f"{verb} {counted(len(self.prompts), 'turn')}."]
        if self.superseded == len(self.prompts) > 0:
            lines[0] += " Each had been replaced by a later one, so no answer in use is lost."
        elif self.superseded:
            lines[0] += f" {self.superseded:,} of them had been replaced by a later one."
        lines += _listed(self.prompts, self.places)
        if self.with_approvals:
            lines.append(
                f"{self.with_approvals:,} of them approved a call, which calls() then cannot list. "
                "It is still known as a repeat."
            )
        if self.stray_lines:
            lines.append(f"{verb} {counted(self.stray_lines, 'torn or unused line')} too.")
        if self.partial:
            lines.append(f"Left: {counted(self.partial, 'turn')} with it inside a longer word.")
        if self.as_reviewer:
            lines.append(f"Left: {counted(self.as_reviewer, 'turn')} with it as who decided.")
        if self.unsearchable:
            lines.append(
                f"Not known to be clean: {counted(len(self.unsearchable), 'turn')} with a file "
                "that cannot be searched. To remove those, add unsearchable=True or --unsearchable."
            )
            lines += _listed(self.unsearchable, [])
        return "\n".join(map(visible, lines))


def _listed(prompts: list[str], places: list[list[str]]) -> list[str]:
    lines = []
    for prompt, where in zip_longest(prompts[:PROMPTS_SHOWN], places[:PROMPTS_SHOWN]):
        lines.append(f"  {one_line(prompt, 100)}")
        lines += [f"    found in {', '.join(where)}"] if where else []
    if (more := len(prompts) - PROMPTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more")
    return lines


class Journal(Handle[Store]):
    """A journal's file, as data. It needs no server, and runs no cell.

    calls = Journal("refunds.niu.jsonl").calls()
    """

    def __init__(self, path: str | Path) -> None:
        given = typed_path(arguments.path("path", path) or arguments.refuse("path", "a path", path))
        self._inner = Store(given.resolve())
        self._inner.read()
        if not given.is_file():
            raise ConfigError(f"There is no journal at {given}. Check the path.")

    def turns(self, library: str = "pandas") -> Any:
        """Return a frame with one row for each turn.

        Its columns are when, chat, prompt, status, text, model, tokens, cost and superseded.
        """
        entries = self._inner.read()
        return frame((audit.turn(entries, e) for e in audit.listed(entries)), audit.TURNS, library)

    def calls(self, library: str = "pandas") -> Any:
        """Return a frame with one row for each tool call.

        Its columns are when, prompt, tool, input, approved, by, who, ran and result. `who` is what
        the deciding process said its user was. It is a claim, not a proof.
        """
        entries = self._inner.read()
        rows = (row for entry in audit.listed(entries) for row in audit.calls(entries, entry))
        return frame(rows, audit.CALLS, library)

    def prune(self, *, before: str | date | None = None, dry_run: bool = False) -> Removed:
        """Drop superseded turns, and any from `before` this date. Deferred ones stay."""
        is_dry = arguments.switch("dry_run", dry_run)
        approving = self._approving()
        entries = self._inner.read()
        replaced = {entry.id for entry in entries.in_order if not entries.counts(entry)}
        work = partial(removal.prune, self._inner, _moment(before), is_dry)
        gone = [entry for entry in loop.run(once_unlocked(work)) if entry.sent]
        prompts = [entry.request.prompt for entry in gone]
        ids = {entry.id for entry in gone}
        return Removed(prompts, is_dry, len(ids & approving), superseded=len(ids & replaced))

    def forget(self, text: str, *, dry_run: bool = False, unsearchable: bool = False) -> Removed:
        """Drop every turn in which a user, an agent or a tool wrote this text as whole words.

        With `unsearchable`, also drop those with a file that cannot be searched, such as a PDF.
        """
        if not isinstance(text, str) or not text.strip():
            raise UsageError("forget() needs the text to look for, such as a customer's name.")
        is_dry = arguments.switch("dry_run", dry_run)
        with_files = arguments.switch("unsearchable", unsearchable)
        sought = Sought(text)
        approving = self._approving()
        work = partial(removal.forget, self._inner, sought, with_files, is_dry)
        found = loop.run(once_unlocked(work))
        gone = [entry for entry in found.places if entry.sent]
        return Removed(
            prompts=[sought.hidden_in(entry.request.prompt) for entry in gone],
            dry_run=is_dry,
            with_approvals=sum(entry.id in approving for entry in gone),
            places=[found.places[entry] for entry in gone],
            stray_lines=found.stray_lines + len(found.places) - len(gone),
            partial=found.partial,
            as_reviewer=found.as_reviewer,
            unsearchable=[sought.hidden_in(entry.request.prompt) for entry in found.unsearchable],
        )

    def _approving(self) -> set[str]:
        """Return the ids of the turns that have approved a call."""
        approvals = self._inner.read().approvals.values()
        return {entry.id for each in approvals for entry, _ in each if entry}

    def __repr__(self) -> str:
        return f"<Journal {self._inner.file.path.name!r}>"


def frame(rows: Iterable[audit.Row], kinds: dict[str, str], library: str, index: Any = None) -> Any:
    """Return audit rows as a pandas or Polars frame. `kinds` has each column's JSON type."""
    listed = list(rows)
    columns = {name: (kind, [row[name] for row in listed]) for name, kind in kinds.items()}
    return table.frame(columns, library, index)


def _moment(given: object) -> datetime | None:
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        arguments.refuse("before", "a date, such as '2026-01-31'", given)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
