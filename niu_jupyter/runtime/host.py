"""Hooks that tell the engine about the program around it.

The defaults suit a plain script. A front end that knows more replaces `is_ending` and `page`.
"""

import getpass
import os
from collections.abc import Callable


def _not_ending() -> bool:
    return False


def _no_page() -> str:
    return ""


# Returns whether the process has been told to end.
is_ending: Callable[[], bool] = _not_ending

# Returns an id for the browser page that sent the running cell, or "" if there is no page.
# The id changes each time the page is reloaded.
page: Callable[[], str] = _no_page


def user() -> str:
    """Return the user's name as this process reports it, or "". Anyone can set it to anything."""
    try:
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (OSError, KeyError):
        return ""
