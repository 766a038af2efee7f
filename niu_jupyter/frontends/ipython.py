"""Access to IPython and its kernel, if they are running. This module never imports IPython."""

import sys
import time
from contextlib import suppress
from typing import Any


def shell() -> Any:
    """Return the running IPython shell, or None outside IPython."""
    module = sys.modules.get("IPython.core.interactiveshell")
    kind = getattr(module, "InteractiveShell", None)
    return kind.instance() if kind and kind.initialized() else None


def kernel() -> Any:
    """Return the running Jupyter kernel, or None in a terminal or a script."""
    return getattr(shell(), "kernel", None)


def show(bundle: dict[str, str], metadata: dict[str, Any] | None = None) -> None:
    """Display a MIME bundle in the notebook, or print its plain text if there is no kernel."""
    if kernel():
        shell().display_pub.publish(bundle, metadata)
    else:
        print(bundle["text/plain"])


def is_captured() -> bool:
    """Return whether the cell runs under %%capture, so that nobody sees its output."""
    return type(shell().display_pub).__name__ == "CapturingDisplayPublisher"


def configured_profile() -> str | None:
    """Return `%config Niu.profile`, or None if the extension is not loaded."""
    return getattr(_magics(), "profile", None)


def configured_journal() -> Any:
    """Return the journal that `%niu journal` has opened, or None."""
    return getattr(_magics(), "journal", None)


def value_budget() -> int | None:
    """Return `%config Niu.value_budget`, or None if the extension is not loaded."""
    return getattr(_magics(), "value_budget", None)


def standing_keywords() -> dict[str, Any]:
    """Return the tools and rules that `%niu use` has named, as `Chat.ask`'s keywords."""
    return magics.standing_keywords() if (magics := _magics()) else {}


def has_magics() -> bool:
    """Return whether the extension is loaded, so that `%%niuchat` and `%niu` exist."""
    return _magics() is not None


def is_ending() -> bool:
    """Return whether the kernel has already been asked to shut down."""
    return bool(kernel() and shell().exit_now)


def is_shutting_down() -> bool:
    """Return whether the interrupt that just came is the start of a kernel shutdown.

    Jupyter interrupts a kernel just before it asks it to shut down, so this waits up to half a
    second for that request.
    """
    if not kernel():
        return False
    deadline = time.monotonic() + 0.5
    with suppress(KeyboardInterrupt):  # a second interrupt must still stop the turn
        while not shell().exit_now and time.monotonic() < deadline:
            time.sleep(0.01)
    return bool(shell().exit_now)


def _magics() -> Any:
    running = shell()
    return running.magics_manager.registry.get("Niu") if running else None
