"""What IPython offers, where there is one. It is never imported from here."""

import sys
import time
from contextlib import suppress
from typing import Any


def shell() -> Any:
    module = sys.modules.get("IPython.core.interactiveshell")
    kind = getattr(module, "InteractiveShell", None)
    return kind.instance() if kind and kind.initialized() else None


def kernel() -> Any:
    return getattr(shell(), "kernel", None)


def show(bundle: dict[str, str]) -> None:
    if kernel():
        shell().display_pub.publish(bundle)
    else:
        print(bundle["text/plain"])


def is_captured() -> bool:
    """Under %%capture."""
    return type(shell().display_pub).__name__ == "CapturingDisplayPublisher"


def configured_profile() -> str | None:
    """What %config says, while the extension is loaded."""
    return getattr(_magics(), "profile", None)


def configured_journal() -> Any:
    """The one that %niu journal has named, or None."""
    return getattr(_magics(), "journal", None)


def value_budget() -> int | None:
    return getattr(_magics(), "value_budget", None)


def has_magics() -> bool:
    return _magics() is not None


def is_ending() -> bool:
    return bool(kernel() and shell().exit_now)


def is_shutting_down() -> bool:
    """Jupyter interrupts a kernel just before it asks it to go, so this waits half a second."""
    if not kernel():
        return False
    deadline = time.monotonic() + 0.5
    with suppress(KeyboardInterrupt):  # a second one must still stop the turn
        while not shell().exit_now and time.monotonic() < deadline:
            time.sleep(0.01)
    return bool(shell().exit_now)


def _magics() -> Any:
    running = shell()
    return running.magics_manager.registry.get("Niu") if running else None
