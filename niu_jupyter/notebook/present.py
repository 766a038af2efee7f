"""Runs a magic's turn, with the output that suits whoever is there."""

from ..core.errors import Stopped, TurnError
from ..core.turn.record import TurnRecord
from ..engine.batches.batch import Batch, Job
from ..engine.conversation import Attempt
from ..frontends import choice, ipython, waiting
from ..view import progress, saved


def present(attempt: Attempt, plain: bool, background: bool = False) -> None:
    """Run a turn and show it, waiting for its end unless it goes to the background.

    Raise TurnError if it fails, is stopped or is interrupted, which is what stops Run All. A
    deferred turn does not raise, nor does one whose job a later turn has finished.
    """
    frontend = choice.current(plain, waits=not background)
    state = attempt.record.state
    interrupted = False
    if run := attempt.run:
        try:
            frontend.open(run)
            run.start()
            # With nobody there the notebook is saved as soon as its cells end, so this one waits.
            if background and frontend.attended:
                frontend.leave(run)
                return
            waiting.wait(frontend, run)
        except KeyboardInterrupt:
            run.stop()
            interrupted = True
        frontend.close(run)
    else:
        frontend.show_ended(attempt.record, whole=True)
    ended_well = state.status in ("completed", "deferred") or state.opened.is_gone_on_with
    if not (ended_well or background):
        error = state.error
        raise (
            TurnError(f"The turn failed ({error.code}).")
            if error
            else Stopped("The turn was stopped.")
        )
    if interrupted:
        raise Stopped("Interrupted, but the turn had already ended.")


def show_again(subject: TurnRecord | Batch, job: Job | None, plain: bool) -> None:
    """Show the static output of a turn or batch in the running cell.

    A job that still runs is waited for first, since only finished output can be saved.
    """
    if job:
        waiting.wait(choice.current(plain), job)
    bundle = (
        progress.summary(subject) if isinstance(subject, Batch) else saved.bundle(subject.state)
    )
    ipython.show({"text/plain": bundle["text/plain"]} if plain else bundle)
