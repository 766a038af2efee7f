"""Checks an answer against its schema, and gives one that does not fit one more turn.

The repair is a turn of its own to the server and to a journal. To the user both are one turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...core.chat import usage
from ...core.errors import Misfit, ServiceError, described
from ...core.text import one_line
from ...core.turn import effects
from ...core.turn.events import Delta, Ended, Notice, Recorded, Steps
from ...core.turn.record import TurnRecord
from ...runtime.threads import in_own_thread
from ..batches.throttle import Throttle
from .options import Shape
from .run import Run

SHORT_ANSWER = 5_000  # characters that are read sooner than a thread is started


def takes_its_value(record: TurnRecord, shape: Shape | None) -> bool:
    """Set `record.value` from a recorded answer, and return False if it does not fit the schema.

    The turn then needs a run, in which `Checking` deals with the misfit.
    """
    if shape and record.state.status == "completed":
        try:
            record.value = shape.read(record.state.text)
        except (Exception, SystemExit):
            return False
    return True


@dataclass(frozen=True)
class Checking:
    """The review of a completed turn: it reads the answer as a value, with at most one repair."""

    shape: Shape
    plan_repair: Callable[[Run, str], Run]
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
            if self.shape.has_users_code or len(answer) > SHORT_ANSWER:
                run.record.value = await in_own_thread(self.shape.read, answer)
            else:
                run.record.value = self.shape.read(answer)
        except Misfit:
            raise
        except (Exception, SystemExit) as bug:
            said = f"The schema's own code raised {one_line(described(bug), 200)}."
            raise ServiceError("schema_error", said, "Fix its validator.") from None

    async def _repair(self, run: Run, first: Ended, problems: str) -> Ended:
        """Run the repair turn, and return the end that stands for both turns."""
        if not run.chat.connection.backend.can_repair:
            return _misfit(
                first, problems, "A correction would run the graph again, so none is asked."
            )
        try:
            repair = self.plan_repair(run, self.shape.repairing(problems))
        except ServiceError as error:
            return replace(first, status="failed", error=error)
        if repair.is_new and self.throttle and self.throttle.halted:
            held_back = _misfit(first, problems, "The brake held back its repair.")
            return replace(held_back, lacks_its_repair=True)
        run.emit(Notice("progress", "repairing", {"problems": _in_a_line(problems)}))
        await run.follow_with(repair)
        state = repair.state
        ended = _merge_repair(run, first, repair)
        if state.status == "cancelled":
            return replace(ended, status="cancelled")
        if state.error and state.error.code == "bad_shape":  # its library has refused it
            return _misfit(ended, problems, "This was its second try.")
        if state.error:
            is_safe = effects.safe_to_retry(state)
            return _misfit(ended, problems, f"Its repair failed. {state.error}", is_safe)
        try:
            await self._read(run, state.text)
        except Misfit as misfit:
            return _misfit(ended, str(misfit), "This was its second try.")
        except ServiceError as error:
            return replace(ended, status="failed", error=error)
        run.emit(Notice("repair", "repaired", {"problems": _in_a_line(problems)}))
        return ended


def _merge_repair(run: Run, first: Ended, repair: Run) -> Ended:
    """Merge a repair into its turn: both turns' steps and tokens, and the later answer if whole."""
    state = repair.state
    if state.sent and state.recorded_at is None:
        run.emit(Recorded(""))
    run.emit(Steps(first.steps))
    run.emit(Steps(tuple(replace(step, key=f"repair:{step.key}") for step in state.steps.rows)))
    if refused := [ask.about for ask in state.asks]:
        run.emit(Notice("repair asked", "repair_refused", {"asks": refused}))
    text = state.text if state.status == "completed" else first.text
    if state.status == "completed":
        run.emit(Delta(state.text, replace=True))
    used = {**state.usage, **first.usage, **usage.summed([first.usage, state.usage])}
    return replace(first, text=text, steps=(), usage=used, by_server=not state.abandoned)


def _misfit(ended: Ended, problems: str, more: str, retryable: bool = True) -> Ended:
    """Return the end as a failure because the answer does not fit the schema."""
    said = f"The answer does not fit the schema ({_in_a_line(problems)}). {more}"
    return replace(
        ended, status="failed", error=ServiceError("bad_shape", said, retryable=retryable)
    )


def _in_a_line(problems: str) -> str:
    return one_line("; ".join(problems.splitlines()), 300).removesuffix(".")
