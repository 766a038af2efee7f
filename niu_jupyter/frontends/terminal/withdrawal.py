"""An input() that gives up when its question is settled somewhere else.

Use it only for a question that cannot be answered with yes: a prompt that is left on screen could
pass its answer to the next one.
"""

import signal
import threading

from ...core.turn.state import Asking
from ...engine.turn.run import Run


class Withdrawn(BaseException):
    """Raised out of input() when its question has been settled somewhere else.

    It is not an Exception, since a kernel's input() swallows those.
    """


def input_while_open(prompt: str, run: Run, asking: Asking) -> str:
    """Read a line as input() does, but raise Withdrawn as soon as the ask is no longer open.

    Off the main thread, or on a system with no SIGURG, this is a plain input().
    """
    # Only a signal gets a thread out of input(). SIGURG is ignored if it comes late.
    wake = getattr(signal, "SIGURG", None)
    main = threading.main_thread()
    if wake is None or threading.current_thread() is not main:
        return input(prompt)

    def give_up(*_: object) -> None:
        signal.signal(wake, previous)
        raise Withdrawn

    def watcher(_: object) -> None:
        if asking.stage != "open":
            signal.pthread_kill(main.ident or 0, wake)

    previous = signal.signal(wake, give_up)
    try:
        run.watchers.add(watcher)
        watcher(None)
        return input(prompt)
    finally:
        run.watchers.remove(watcher)
        signal.signal(wake, previous)
