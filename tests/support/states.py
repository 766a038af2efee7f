from niu_jupyter.core.turn.events import Asked, Decided, Delivered
from niu_jupyter.core.turn.state import TurnState


def folded(log):
    state = TurnState()
    for event in log:
        state.apply(event)
    return state


def deciding(ask, reply=None):
    """The events of one ask, and of its reply if there is one."""
    return [Asked(ask), *([Decided(ask.key, reply), Delivered(ask.key)] if reply else [])]
