"""The step tree, and how a report of steps is merged into it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import limits

_UNFINISHED = {"", "running", "pending", "started", "in_progress", "waiting"}
_REFUSED = {"rejected", "denied", "declined", "skipped"}
_SUCCEEDED = {"completed", "success", "done", "ok"}


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    server: str = ""
    input: Any = None
    result: Any = None
    withheld: bool = False

    @property
    def title(self) -> str:
        return f"{self.server} / {self.name}" if self.server else self.name


@dataclass(frozen=True, slots=True)
class Step:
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
    """A report may be a snapshot or an increment, so each step is matched to the row it is."""

    def __init__(self) -> None:
        self.rows: list[Step] = []
        self.changes: list[int] = []  # a row's index each time it changes; views keep their place
        self._by_call: dict[tuple[str, str], int] = {}
        self._by_time: dict[tuple[str, str], int] = {}
        self._by_key: dict[str, list[int]] = {}

    def merge(self, report: Sequence[Step]) -> None:
        totals = Counter(step.key for step in report)
        seen: Counter[str] = Counter()
        claimed: set[int] = set()
        for step in report:
            position = seen[step.key] if totals[step.key] > 1 else None
            seen[step.key] += 1
            index = self._find(step, position, claimed)
            if index is None:
                index = self._add(step)
            elif (merged := _merged(self.rows[index], step)) != self.rows[index]:
                self.rows[index] = merged
                self.changes.append(index)
            claimed.add(index)
            self._by_call.update({(step.key, c.id): index for c in step.tool_calls if c.id})
            if step.timestamp:
                self._by_time[step.key, step.timestamp] = index

    def _add(self, step: Step) -> int:
        index = len(self.rows)
        if index >= limits.STEPS:
            raise limits.too_large("The step tree", limits.STEPS, "steps")
        self.rows.append(step)
        self.changes.append(index)
        self._by_key.setdefault(step.key, []).append(index)
        return index

    def _find(self, step: Step, position: int | None, claimed: set[int]) -> int | None:
        ids = [call.id for call in step.tool_calls if call.id]
        for call_id in ids:
            if (step.key, call_id) in self._by_call:
                return self._by_call[step.key, call_id]
        namesakes = self._by_key.get(step.key, [])
        if not namesakes or (position or 0) >= len(namesakes):
            return None
        index = namesakes[-1 if position is None else position]
        same_time = self._by_time.get((step.key, step.timestamp))
        if position is None and same_time is not None and self.rows[index].finished:
            index = same_time
        row = self.rows[index]
        another_call = ids and any(call.id for call in row.tool_calls)
        began_again = row.finished and step.status and not step.finished and index != same_time
        return None if index in claimed or another_call or began_again else index


def _merged(old: Step, new: Step) -> Step:
    calls: dict[str | int, ToolCall] = {c.id or at: c for at, c in enumerate(old.tool_calls)}
    for at, call in enumerate(new.tool_calls):
        before = calls.get(call.id or at, call)
        calls[call.id or at] = replace(
            call,
            name=call.name or before.name,
            server=call.server or before.server,
            input=before.input if call.input is None else call.input,
        )
    return Step(
        key=old.key,
        label=new.label or old.label,
        status=new.status or old.status,
        duration=old.duration if new.duration is None else new.duration,
        tool_calls=tuple(calls.values()),
        text=new.text or old.text,
        timestamp=new.timestamp or old.timestamp,
    )
