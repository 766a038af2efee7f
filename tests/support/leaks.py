"""Finds the turns that a test has left running. It also runs inside the shared kernel."""

from niu_jupyter.runtime import loop

GRACE = 1  # seconds, for a turn that is just ending


def stop_all():
    """The prompts of the turns that had to be stopped."""
    leaked = []
    for run in [
        run for each in list(loop.reset_on_fork) for run in getattr(each, "unfinished", ())
    ]:
        try:
            run.finished.wait(GRACE)
        except TimeoutError:
            leaked.append(run.request.prompt)
            run.stop()
            run.finished.wait(30)
    return leaked
