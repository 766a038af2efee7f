"""What to do after a turn that did not complete."""

from ..core.state import TurnState

_NEXT_STEPS = {
    "retry": [("%niu retry", "asks again, as a new turn")],
    "replay": [("%niu replay", "reads the stored result with the same key; no new turn")],
    "history": [
        ("%niu history", "shows what happened, since this turn may have had effects"),
        ("%niu retry --force", "then asks again, as a new turn"),
    ],
    "cancel": [
        ("%niu cancel", "stops the turn on the server"),
        ("%niu history", "shows what happened"),
    ],
}


def next_steps(state: TurnState) -> list[tuple[str, str]]:
    """Commands to run in this order, each with what it does."""
    return _NEXT_STEPS[state.error.next_step] if state.error else []
