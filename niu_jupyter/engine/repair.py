"""Checks an answer against its schema, and gives one that does not fit one more turn.

The repair is a turn of its own to the server and to a journal. To the user both are one turn.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from ..core.errors import Misfit, ServiceError, described
from ..core.text import one_line
from ..core.turn import effects, usage
from ..core.turn.events import Delta, Ended, Notice, Opened, Recorded, Steps
from ..core.turn.request import Request
from . import delivery
from .decisions import Policy
from .run import Run
from .throttle import Throttle


class Shape(Protocol):
    def asking(self, prompt: str) -> str: ...

    def repairing(self, problems: str) -> str: ...

    def read(self, answer: str) -> Any:
        """Raises Misfit if the answer does not fit."""


@dataclass(frozen=True)
class Checking:
    shape: Shape
    throttle: Throttle | None = None

    async def __call__(self, run: Run, ended: Ended) -> Ended:
        try:
            await self._read(run, run.state.text if ended.text is None else ended.text)
        except Misfit as misfit:
            return await self._repair(run, ended, str(misfit))
        except ServiceError as error:
            return replace(ended, status="failed", error=error)
        return ended

    async def _read(self, run: Run, answer: str) -> None:
        try:
            # A validator is the user's code, and may block.
            run.value = await asyncio.to_thread(self.shape.read, answer)
        except Misfit:
            raise
        except (Exception, SystemExit) as bug:
            said = f"The schema's own code raised {one_line(described(bug), 200)}."
            raise ServiceError("schema_error", said, "Fix its validator.") from None

    async def _repair(self, run: Run, first: Ended, problems: str) -> Ended:
        repair = _plan(run, self.shape.repairing(problems))
        if repair.is_new and self.throttle and self.throttle.halted:
            return _misfit(first, problems, "The brake held back its repair.")
        run.emit(Notice("progress", "repairing", {"problems": _in_a_line(problems)}))
        await run.follow_with(repair)
        state, ended = repair.state, _take_in(run, first, repair)
        if state.status == "cancelled":
            return replace(ended, status="cancelled")
        if state.error:
            is_safe = not state.sent or effects.safe_to_retry(state)
            return _misfit(ended, problems, f"Its repair failed. {state.error}", is_safe)
        try:
            await self._read(run, state.text)
        except Misfit as misfit:
            return _misfit(ended, str(misfit), "This was its second try.")
        except ServiceError as error:
            return replace(ended, status="failed", error=error)
        run.emit(Notice("repair", "repaired", {"problems": _in_a_line(problems)}))
        return ended


def _plan(run: Run, prompt: str) -> Run:
    """With no rule that approves, and never in a mode that lets the server act unasked."""
    first, key = run.request, f"{run.state.sought_key}:repair"
    may_be_stored = first.chosen_key or run.state.opened.original
    request = Request(
        prompt, None, first.metadata, first.stream, key if may_be_stored else None, key
    )
    if recording := run.recording and run.recording.follow_up(request):
        request = recording.request
    opened = Opened(request, run.state.opened.features, journaled=bool(recording))
    return Run(
        run.conversation, opened, Policy(), partial(delivery.live, run.conversation), recording
    )


def _take_in(run: Run, first: Ended, repair: Run) -> Ended:
    """One end for both: the steps and tokens of the two, and the later answer if it is whole."""
    state = repair.state
    if state.sent and state.recorded_at is None:
        run.emit(Recorded(""))
    run.emit(Steps(first.steps))
    run.emit(Steps(tuple(replace(step, key=f"repair:{step.key}") for step in state.steps.rows)))
    if refused := [ask.subject for ask in state.asks]:
        run.emit(Notice("repair asked", "repair_refused", {"subject": ", ".join(refused)}))
    text = state.text if state.status == "completed" else first.text
    if state.status == "completed":
        run.emit(Delta(state.text, replace=True))
    used = {**state.usage, **first.usage, **usage.summed([first.usage, state.usage])}
    return replace(first, text=text, steps=(), usage=used, by_server=not state.abandoned)


def _misfit(ended: Ended, problems: str, more: str, retryable: bool = True) -> Ended:
    said = f"The answer does not fit the schema ({_in_a_line(problems)}). {more}"
    return replace(
        ended, status="failed", error=ServiceError("bad_shape", said, retryable=retryable)
    )


def _in_a_line(problems: str) -> str:
    return one_line("; ".join(problems.splitlines()), 300).removesuffix(".")
