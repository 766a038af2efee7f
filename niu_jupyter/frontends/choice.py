"""Chooses the front end that suits whoever runs this code."""

import sys

from ..engine.turn.run import Run
from . import ipython
from .frontend import Frontend
from .jupyter import screen, voila
from .jupyter.frontend import Jupyter
from .terminal.frontend import Terminal


def current(plain: bool = False, waits: bool = True) -> Frontend:
    """Return the front end for this process: widgets in a notebook, otherwise text.

    `plain` asks for text even in a notebook. `waits` is false if the caller goes on while its job
    runs.
    """
    if not ipython.kernel():
        return Terminal(attended=plain or bool(sys.stdin and sys.stdin.isatty()))
    if voila.serves_this_kernel():  # Voilà has no input(), so text is not an option
        holds_page = waits and screen.cell_is_running()
        return Jupyter(None if holds_page else screen.tap(), holds_page)
    attended = screen.has_person()
    tap = screen.tap()
    return Terminal(attended) if plain or (attended and not tap) else Jupyter(tap)


def is_attended(plain: bool = False, waits: bool = True) -> bool:
    """Return whether a person is there to decide. The arguments are those of `current`."""
    if ipython.kernel() and not voila.serves_this_kernel():  # without setting up a front end
        return screen.has_person()
    return current(plain, waits).attended


def show_while_it_runs(run: Run) -> bool:
    """Show a background run as live widgets. Return False if nobody would see them update."""
    frontend = current(waits=False)
    if shown := isinstance(frontend, Jupyter) and frontend.attended:
        frontend.open(run)
        frontend.leave(run)
    return shown
