"""Runs a magic's turn, with the output that suits its audience."""

from ..api.turn import Turn
from ..client.engine.run import Run
from ..core.errors import TurnError
from ..frontends.jupyter import screen
from ..frontends.terminal.transcript import Transcript
from ..frontends.waiting import Host


def present(turn: Turn, plain: bool, background: bool = False) -> None:
    """Raises unless the turn completes, which is what stops Run All."""
    run, audience = turn._run, screen.audience(plain)
    # A test runner sees only what is published once, so it gets only the finished output.
    published_once = audience == "nobody" and screen.in_kernel() and not plain
    transcript = None if audience == "buttons" or published_once else Transcript(run)
    host, interrupted, run.has_output = Host(plain, transcript), False, True
    try:
        if audience == "buttons":
            _show_live(run, background)
        turn._start(wait=False)
        # With nobody there the notebook is saved as soon as its cells end, so this one waits.
        if background and audience != "nobody":
            if transcript:
                print("Running in the background. %niu last waits for it and asks its decisions.")
            return
        host.wait(run)
    except KeyboardInterrupt:
        run.stop()
        interrupted = True
    if transcript:
        transcript.finish()
    elif published_once:
        screen.show(host.bundle(run))
    if turn.status != "completed" and not background:
        raise TurnError(
            f"The turn failed ({turn.error.code})." if turn.error else "The turn was stopped."
        )
    if interrupted:
        raise TurnError("Interrupted, but the turn had already ended.")


def _show_live(run: Run, background: bool) -> None:
    from ..view.live.views import LiveTurn

    # Their cards show in this turn's output too, since nothing else says what it waits for.
    in_sight = [view.job for view in screen.views_in_this_cell()]
    ahead = [
        each for each in run.conversation.unfinished if each.has_cards and each not in in_sight
    ]
    view, run.has_cards = LiveTurn(run, ahead), True
    view.in_background = background
    screen.show_live(view)


def show_again(turn: Turn, plain: bool) -> None:
    """A turn that still runs is waited for, since its output could not be saved before."""
    host = Host(plain)
    host.wait(turn._run)
    bundle = host.bundle(turn._run)
    screen.show({"text/plain": bundle["text/plain"]} if plain else bundle)
