"""The step tree, and how a report of steps is merged into it."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import limits

LOCAL = "notebook"  # the server name given to the user's own functions
PYTHON = "python"  # the tool that runs an agent's code
_UNFINISHED = {"", "running", "pending", "started", "in_progress", "waiting"}
_REFUSED = {"rejected", "denied", "declined", "skipped"}
_SUCCEEDED = {"completed", "success", "done", "ok"}


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One use of a tool, with its input and, once known, its result."""

    id: str | None
    name: str
    server: str = ""
    input: Any = None
    result: Any = None
    withheld: bool = False
    traceback: str = field(default="", repr=False)  # of the user's function, if it raised

    @property
    def digest(self) -> str:
        """A hash of the server, the tool's name and the input, which identifies a repeat."""
        written = json.dumps([self.server, self.name, self.input], sort_keys=True)
        return hashlib.sha256(written.encode()).hexdigest()[:24]

    def is_among(self, names: Collection[str]) -> bool:
        """Return whether the tool is in `names`, either by its name or as server/name."""
        return self.name in names or f"{self.server}/{self.name}" in names

    @property
    def code(self) -> str | None:
        """The code of a call to the python tool, or None unless that is the call's only input."""
        is_python = (self.server, self.name) == (LOCAL, PYTHON) and isinstance(self.input, dict)
        code = self.input.get("code") if is_python and len(self.input) == 1 else None
        return code if isinstance(code, str) else None

    @property
    def title(self) -> str:
        return f"{self.server} / {self.name}" if self.server else self.name


@dataclass(frozen=True, slots=True)
class Step:
    """One unit of work that an agent reports, such as reasoning or a group of tool calls."""

    key: str
    label: str = ""
    status: str = ""
    duration: float | None = None  # milliseconds
    tool_calls: tuple[ToolCall, ...] = ()
    text: str = ""  # the model's reasoning
    timestamp: str = ""

    @property
    def finished(self) -> bool:
        return self.status not in _UNFINISHED

    @property
    def succeeded(self) -> bool:
        return self.status in _SUCCEEDED

    @property
    def refused(self) -> bool:
        return self.status in _REFUSED


class StepTree:
    """The steps of one turn, merged from the server's reports.

    A report may list all steps or only the changed ones, so each reported step is matched to the
    existing row that it describes, or else added as a new row.
    """

    def __init__(self) -> None:
        # A row's index is appended each time it changes. A view remembers how far it has read.
        self.changes: list[int] = []
        self.overflowed = False  # steps past the limit were left out
        self._rows: list[Step] = []
        # A row's calls are stored apart from its other fields (its head) and joined when it is
        # read, so that updating one call does not copy them all.
        self._heads: list[Step] = []
        self._calls: list[dict[str | int, ToolCall]] = []
        self._stale: dict[int, None] = {}  # a set would take three times the memory
        self._by_call: dict[tuple[str, str], int] = {}
        self._by_time: dict[tuple[str, str], int] = {}
        self._by_key: dict[str, list[int]] = {}

    @property
    def rows(self) -> list[Step]:
        """The steps in order, each with its latest tool calls."""
        for index in self._stale.copy():
            self._stale.pop(index, None)
            changes = len(self.changes)
            calls = tuple(self._calls[index].values())
            self._rows[index] = replace(self._heads[index], tool_calls=calls)
            if len(self.changes) != changes:  # another thread changed a row meanwhile
                self._stale[index] = None
        return self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StepTree) and self.rows == other.rows

    def merge(self, report: Sequence[Step]) -> set[str]:
        """Merge a report into the rows, and return the statuses of the rows that changed."""
        earlier_changes = len(self.changes)
        totals = Counter(step.key for step in report)
        seen: Counter[str] = Counter()
        claimed: set[int] = set()
        for step in report:
            position = seen[step.key] if totals[step.key] > 1 else None
            seen[step.key] += 1
            index = self._find(step, position, claimed)
            if index is None and len(self._rows) >= limits.STEPS:
                self.overflowed = True
                continue
            if index is None:
                index = self._add(step)
            elif self._update(index, step):
                self.changes.append(index)
                self._stale[index] = None
            claimed.add(index)
            self._by_call.update({(step.key, c.id): index for c in step.tool_calls if c.id})
            if step.timestamp:
                self._by_time[step.key, step.timestamp] = index
        return {self._heads[index].status for index in self.changes[earlier_changes:]}

    def _add(self, step: Step) -> int:
        index = len(self._rows)
        self._heads.append(replace(step, tool_calls=()) if step.tool_calls else step)
        self._calls.append({call.id or at: call for at, call in enumerate(step.tool_calls)})
        self._rows.append(step)
        self.changes.append(index)
        self._by_key.setdefault(step.key, []).append(index)
        return index

    def _update(self, index: int, step: Step) -> bool:
        """Merge a step into the row at `index`, and return whether the row changed."""
        calls = self._calls[index]
        before = self._heads[index]
        self._heads[index] = _merged(before, step)
        changed = self._heads[index] != before
        for at, call in enumerate(step.tool_calls):
            known = calls.get(call.id or at)
            merged = _merged_call(known or call, call)
            calls[call.id or at] = merged
            changed = changed or merged != known
        return changed

    def _find(self, step: Step, position: int | None, claimed: set[int]) -> int | None:
        """Return the index of the row that a reported step describes, or None for a new step.

        `position` is the step's rank among those with its key, if the report has several. `claimed`
        holds the rows already matched to other steps of the report.
        """
        ids = [call.id for call in step.tool_calls if call.id]
        for call_id in ids:
            if (step.key, call_id) in self._by_call:
                return self._by_call[step.key, call_id]
        namesakes = self._by_key.get(step.key, [])
        if not namesakes or (position or 0) >= len(namesakes):
            return None
        index = namesakes[-1 if position is None else position]
        same_time = self._by_time.get((step.key, step.timestamp))
        if position is None and same_time is not None and self._heads[index].finished:
            index = same_time
        row = self._heads[index]
        another_call = ids and any(call.id for call in self._calls[index].values())
        began_again = row.finished and step.status and not step.finished and index != same_time
        return None if index in claimed or another_call or began_again else index


def _merged(old: Step, new: Step) -> Step:
    return Step(
        key=old.key,
        label=new.label or old.label,
        status=new.status or old.status,
        duration=old.duration if new.duration is None else new.duration,
        text=new.text or old.text,
        timestamp=new.timestamp or old.timestamp,
    )


def _merged_call(old: ToolCall, new: ToolCall) -> ToolCall:
    return replace(
        new,
        name=new.name or old.name,
        server=new.server or old.server,
        input=old.input if new.input is None else new.input,
    )
