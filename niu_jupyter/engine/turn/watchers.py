"""The callbacks that are told when a job changes."""

import logging
from collections.abc import Callable

from ...core.errors import described
from ...runtime import loop

# Called on the loop after each change, with whether it only needs painting, as more text does.
Watcher = Callable[[bool], None]


class Watchers:
    """The watchers of one job. Any thread may add or remove one."""

    __slots__ = ("_all", "_text_is_due")

    def __init__(self) -> None:
        self._all: dict[Watcher, None] = {}
        self._text_is_due = False

    def add(self, watcher: Watcher) -> None:
        self._all[watcher] = None

    def remove(self, watcher: Watcher) -> None:
        self._all.pop(watcher, None)

    def clear(self) -> None:
        self._all.clear()

    def notify_of_text(self) -> None:
        """Schedule one notification for all the text deltas of one read."""
        if not self._text_is_due:
            self._text_is_due = True
            loop.get().call_soon(self.notify, True)

    def notify(self, only_text: bool) -> None:
        """Call every watcher. One that raises is logged and removed."""
        self._text_is_due = False
        for watcher in tuple(self._all):
            try:
                watcher(only_text)
            except Exception as error:  # looking at a turn must not be able to break it
                self.remove(watcher)
                logging.getLogger("niu_jupyter").error("A watcher failed: %s", described(error))
