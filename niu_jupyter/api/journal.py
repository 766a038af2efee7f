"""The public face of a journal's file."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import ConfigError, UsageError
from ..core.text import counted, one_line, visible
from ..data import table
from ..journal import audit
from ..journal.replay.writer import once_unlocked
from ..journal.store import removal
from ..journal.store.store import Store
from ..runtime import loop
from ..runtime.paths import typed_path
from . import arguments
from .handles import Handle

PROMPTS_SHOWN = 10


@dataclass(frozen=True)
class Removed:
    """What pruning or forgetting took out, or would."""

    prompts: list[str]
    dry_run: bool
    with_approvals: int  # how many of them had approved a call

    def __repr__(self) -> str:
        lines = [
            f"{'Would remove' if self.dry_run else 'Removed'} {counted(len(self.prompts), 'turn')}."
        ]
        lines += [f"  {one_line(prompt, 100)}" for prompt in self.prompts[:PROMPTS_SHOWN]]
        if (more := len(self.prompts) - PROMPTS_SHOWN) > 0:
            lines.append(f"  and {more:,} more")
        if self.with_approvals:
            lines.append(
                f"{self.with_approvals:,} of them approved a call, which calls() then cannot list. "
                "It is still known as a repeat."
            )
        return "\n".join(map(visible, lines))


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
        """A frame: when, chat, prompt, status, text, model, tokens, cost and superseded."""
        entries = self._inner.read()
        return frame((audit.turn(entries, e) for e in audit.listed(entries)), audit.TURNS, library)

    def calls(self, library: str = "pandas") -> Any:
        """A frame: when, prompt, tool, input, approved, by, who, ran and result.

        `who` is what the deciding process said its user was. It is a claim, not a proof.
        """
        entries = self._inner.read()
        rows = (row for entry in audit.listed(entries) for row in audit.calls(entries, entry))
        return frame(rows, audit.CALLS, library)

    def prune(self, *, before: str | date | None = None, dry_run: bool = False) -> Removed:
        """Drop superseded turns, and any from `before` this date. Deferred ones stay."""
        return self._remove(partial(removal.outdated, before=_moment(before)), dry_run)

    def forget(self, text: str, *, dry_run: bool = False) -> Removed:
        """Drop every turn that holds this text in any letter case, also in a file or in state."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError("forget() needs the text to look for, such as a customer's name.")
        return self._remove(partial(removal.holding, text=text), dry_run)

    def _remove(self, choose: removal.Choice, dry_run: object) -> Removed:
        is_dry = arguments.switch("dry_run", dry_run)
        approvals = self._inner.read().approvals.values()
        approving = {entry.id for each in approvals for entry, _ in each if entry}
        gone = loop.run(once_unlocked(partial(removal.remove, self._inner, choose, is_dry)))
        return Removed(
            [entry.request.prompt for entry in gone],
            is_dry,
            sum(entry.id in approving for entry in gone),
        )

    def __repr__(self) -> str:
        return f"<Journal {self._inner.file.path.name!r}>"


def frame(rows: Iterable[audit.Row], kinds: dict[str, str], library: str, index: Any = None) -> Any:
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
