"""What the engine must know of the program around it. A front end that knows more sets these."""

import getpass
import os
from collections.abc import Callable

# Whether the process has been told to end.
is_ending: Callable[[], bool] = bool

# Names the page from which the running cell came, and is new after each reload. "" for none.
page: Callable[[], str] = str


def user() -> str:
    """Return who this process says that its user is. Anyone can set that."""
    try:
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (OSError, KeyError):
        return ""
