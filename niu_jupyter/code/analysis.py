"""The code that has run in one chat, and whether this process still has the names that it made."""

import re
import threading
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..core import released
from ..core.calls.code import CodeRun
from ..core.turn.state import TurnState

if TYPE_CHECKING:
    from .workspace import Workspace

# Held while code runs or a workspace changes its state, since the process has one set of settings.
one_at_a_time = threading.Lock()
_WORD = re.compile(r"\w+")


@dataclass
class Analysis:
    """A chat's runs of code. `workspaces` has those of all chats on its backend, by a run's id."""

    workspaces: MutableMapping[str, "Workspace"] = field(default_factory=dict, repr=False)
    runs: list[CodeRun] = field(default_factory=list)
    this_turn: list[CodeRun] = field(default_factory=list)
    knows_of_a_loss: bool = True  # false for a deferred call, which was written before it
    _workspace: "Workspace | None" = None
    _replaced: "Workspace | None" = None
    refused_for: set[str] = field(default_factory=set)  # lost names, in this round of calls
    _gone: set[str] = field(default_factory=set)  # lost, and not set again since
    _told: set[str] = field(default_factory=set)  # lost, and the agent has read a refusal for them

    def begin_turn(self, resumed: Iterable[CodeRun], is_resumed: bool) -> None:
        """Start a turn. A resumed one goes on from the code that ran before it was deferred."""
        known = {run.id for run in self.runs}
        self.this_turn = []
        self.knows_of_a_loss = not is_resumed
        for run in resumed:
            if run.id not in known:
                self.add(run)

    def begin_round(self) -> None:
        """Start on the calls of one message, which the agent wrote after reading any refusal."""
        if self.refused_for:
            self.knows_of_a_loss = True
            self._told |= self.refused_for
            self.refused_for = set()

    def add(self, run: CodeRun, workspace: "Workspace | None" = None) -> None:
        """Add a run: one that has just ended in this workspace, or one from a journal."""
        if workspace:
            workspace.at = run.id
            self.workspaces[run.id] = workspace
        self._workspace = self.workspaces.get(run.id)
        self.runs.append(run)
        self.this_turn.append(run)
        self._gone -= _written_by([run])

    def restore(self, state: TurnState) -> None:
        """Add the runs of a recorded turn."""
        for run in released.code_runs_in(state):
            self.add(run)

    def keep_alive(self, replaced: "Analysis | None") -> None:
        """Hold the workspace of the chat that this one replaces, since a resumed turn needs it."""
        self._replaced = replaced.held if replaced else None

    @property
    def held(self) -> "Workspace | None":
        """The workspace that this analysis keeps in memory."""
        return self._workspace or self._replaced

    def end_turn(self) -> tuple[CodeRun, ...]:
        """Return the runs of the turn that has ended."""
        ended, self.this_turn = tuple(self.this_turn), []
        return ended

    @property
    def has_lost_its_names(self) -> bool:
        workspace = self._workspace
        return bool(self.runs) and not (workspace and workspace.has(self.runs[-1].id))

    def lost_names(self) -> set[str]:
        """Return the names that the agent may count on, and that are gone."""
        if self.has_lost_its_names:
            self._gone |= _written_by(self.runs)
        return self._gone - self._told

    def with_what_leads_to(self, code: str) -> str:
        """Return the code, and after it the earlier statements that made the names which it uses.

        What those have read, it reads too.
        """
        needed = set(_WORD.findall(code))
        sources = [code]
        for statement in (each for run in reversed(self.runs) for each in reversed(run.statements)):
            if not needed.isdisjoint(statement.writes):
                needed.update(_WORD.findall(statement.source))
                sources.insert(1, statement.source)
        return "\n".join(sources)

    def workspace(self) -> "Workspace":
        """Return the workspace in this chat's state, or an empty one if that state is lost."""
        from .workspace import Workspace

        if not self._workspace or self.has_lost_its_names:
            return Workspace()
        self._workspace.check_out(self.runs[-1].id)
        return self._workspace


@dataclass(frozen=True)
class Occasion:
    """What a call to one of the user's tools belongs to."""

    analysis: Analysis
    is_a_row: bool = False
    is_over: threading.Event = field(default_factory=threading.Event)  # its turn no longer waits


def _written_by(runs: Iterable[CodeRun]) -> set[str]:
    return {name for run in runs for name in (*run.made, *run.changed)}
