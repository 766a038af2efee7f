"""Support for Voilà, which runs every cell and then draws a page where only widgets change."""

import os
from typing import Any

from ...core.errors import ConfigError, UsageError
from .. import ipython
from . import kernel

_place: Any = None


def serves_this_kernel() -> bool:
    """Return whether Voilà started this kernel."""
    # A kernel that the app starts, as papermill does, inherits the variable but has another id.
    kernel_id = os.environ.get("VOILA_KERNEL_ID")
    return bool(kernel_id and kernel_id in kernel.connection_file(ipython.kernel()))


def keep_a_place() -> None:
    """Put an empty box under the running cell, since the page drops what a callback displays."""
    shell = ipython.shell()

    def display_box(_: object = None) -> None:
        global _place
        import ipywidgets

        shell.events.unregister("post_run_cell", display_box)
        _place = ipywidgets.VBox()
        shell.display_pub.publish(kernel.widget_view(_place))

    if serves_this_kernel() and kernel.current_request(shell.kernel):
        shell.events.register("post_run_cell", display_box)
        shell.events.register("post_run_cell", _explain_our_error)


def _explain_our_error(outcome: Any) -> None:
    """Show the cause of a config or usage error, since Voilà says only that a cell failed."""
    if isinstance(error := outcome.error_in_exec, ConfigError | UsageError):
        from ...view import parts, saved
        from ...view.words import failures

        said = failures.for_a_visitor(error)
        ipython.show(saved.page(parts.notice(said), said))


def has_a_place() -> bool:
    """Return whether the box that `keep_a_place` asked for has been displayed."""
    return _place is not None


def put_in_place(widget: Any) -> None:
    """Add a widget to the box that `keep_a_place` has displayed."""
    _place.children += (widget,)
