"""Runs a magic's turn, with the output that suits its audience."""

from ..client.turn import Turn
from ..core.errors import TurnError
from ..view.terminal import Transcript
from . import screen
from .host import Host


def present(turn: Turn, plain: bool, background: bool = False) -> None:
    """Raises unless the turn completes, which is what stops Run All."""
    run, audience = turn._run, screen.audience(plain)
    # A test runner sees only what is published once, so it gets only the finished output.
    published_once = audience == "nobody" and screen.in_kernel() and not plain
    transcript = None if audience == "buttons" or published_once else Transcript(run)
    if audience == "buttons":
        from ..view.live import LiveTurn

        view, run.shown = LiveTurn(run), True
        view.in_background = background
        screen.show_live(view)
    host, interrupted = Host(plain, transcript), False
    try:
        turn._start(wait=False)
        if background and audience != "nobody":
            return
        host.wait(run)
    except KeyboardInterrupt:
        run.stop()
        interrupted = True
    if transcript:
        transcript.finish()
    elif published_once:
        screen.show(host.bundle(run))
    if turn.error:
        raise TurnError(f"The turn failed ({turn.error.code}).")
    if turn.status != "completed":
        raise TurnError("The turn was stopped.")
    if interrupted:
        raise TurnError("Interrupted, but the turn had already completed.")


def show_again(turn: Turn, plain: bool) -> None:
    bundle = Host().bundle(turn._run)
    screen.show({"text/plain": bundle["text/plain"]} if plain else bundle)
