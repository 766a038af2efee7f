import threading
import time

TIMEOUT = 30


def until(condition, timeout=TIMEOUT):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        threading.Event().wait(0.005)
    return value


def finished(turn):
    """Waits without standing in for a person, so open actions stay open."""
    list(turn.events(TIMEOUT))
    return turn


def next_action(turn):
    return until(lambda: turn.actions)[0]
