"""Puts output into the notebook, and knows who is in front of it."""

import sys
import threading
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

from . import kernel

if TYPE_CHECKING:
    from ..view.live import Live

Audience = Literal["buttons", "typing", "nobody"]

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_tap: kernel.Tap | None = None
_live: set["Live"] = set()


def shell() -> Any:
    """The running IPython, without importing it where there is none."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_kernel() -> bool:
    return getattr(shell(), "kernel", None) is not None


def audience(plain: bool = False) -> Audience:
    if not in_kernel():
        return "typing" if plain or (sys.stdin and sys.stdin.isatty()) else "nobody"
    captured = type(shell().display_pub).__name__ == "CapturingDisplayPublisher"  # %%capture
    if captured or not kernel.accepts_input(shell().kernel):
        return "nobody"
    return "buttons" if not plain and kernel.can_tap(shell().kernel) else "typing"


def tap() -> kernel.Tap | None:
    """The tap, where the calling thread is the one that runs cells."""
    global _tap
    if threading.current_thread() is not threading.main_thread() or audience() != "buttons":
        return None
    if _tap is None:
        from ..view.widgets import open_ids

        _tap = kernel.Tap(shell(), open_ids, _page_reloaded)
    return _tap


def show(bundle: dict[str, str]) -> None:
    if in_kernel():
        shell().display_pub.publish(bundle)
    else:
        print(bundle["text/plain"])


def show_live(view: "Live") -> None:
    tap()
    publisher, transient = shell().display_pub, {"display_id": uuid4().hex}
    widget = {"version_major": 2, "version_minor": 0, "model_id": view.root.model_id}
    placeholder = "Running… If nothing moves here, this front end has no widgets: use --plain."
    publisher.publish({_WIDGET_VIEW: widget, "text/plain": placeholder}, transient=transient)
    _live.add(view)
    view.finished.add_done_callback(lambda _: _live.discard(view))
    view.follow(lambda bundle: publisher.publish(bundle, transient=transient, update=True))


def live_views() -> list["Live"]:
    return list(_live)


def release() -> None:
    """Stop what is live, since its buttons are about to lose their tap."""
    global _tap
    views = live_views()
    for view in views:
        view.job.stop()
    wait([view.finished for view in views])
    if _tap:
        _tap.remove()
    _tap = None


def _page_reloaded() -> None:
    for view in live_views():
        view.reloaded = True
