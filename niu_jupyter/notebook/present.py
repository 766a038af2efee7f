"""Runs a magic's turn, with the output that suits whoever is there."""

from ..core.errors import TurnError
from ..engine.batch import Job
from ..engine.run import Run
from ..frontends import choice, ipython, waiting
from ..view import progress, saved


def present(run: Run, plain: bool, background: bool = False) -> None:
    """Raises unless the turn completes, which is what stops Run All."""
    frontend, interrupted = choice.current(plain, waits=not background), False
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
    if run.state.status != "completed" and not background:
        error = run.state.error
        raise TurnError(f"The turn failed ({error.code})." if error else "The turn was stopped.")
    if interrupted:
        raise TurnError("Interrupted, but the turn had already ended.")


def show_again(job: Job, plain: bool) -> None:
    """A turn that still runs is waited for, since its output could not be saved before."""
    waiting.wait(choice.current(plain), job)
    bundle = saved.bundle(job.state) if isinstance(job, Run) else progress.summary(job)
    ipython.show({"text/plain": bundle["text/plain"]} if plain else bundle)
