"""Chooses the front end that suits whoever runs this code."""

import sys

from . import ipython
from .frontend import Frontend
from .jupyter import screen
from .jupyter.frontend import Jupyter
from .terminal.frontend import Terminal


def current(plain: bool = False) -> Frontend:
    if not ipython.kernel():
        return Terminal(attended=plain or bool(sys.stdin and sys.stdin.isatty()))
    attended = screen.has_person()
    if plain or (attended and not screen.tap()):
        return Terminal(attended)
    return Jupyter(screen.tap())
