"""The one file that leans on ipykernel's internals.

A kernel queues widget messages behind the running cell, so a button could never answer a cell that
waits for it. While one of our cells waits, the tap takes our own widgets' messages out of the
shell stream, and that cell delivers them. Everything else goes to the kernel as before, in order.

A click can also come while some other cell runs, and be queued behind a cell that will wait for it.
So the tap notes our messages that it passed on, and a cell that starts to wait takes those over.
"""

import threading
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

_CONTROL_TARGET = "jupyter.widget.control"  # through which a reloaded page asks for all widgets
_COMM_MESSAGES = ("comm_open", "comm_msg", "comm_close")
_POLLIN = 1


def accepts_input(kernel: Any) -> bool:
    """False under nbval, nbconvert and papermill, whose requests say that nobody can type."""
    return bool(getattr(kernel, "_allow_stdin", False))


def can_tap(kernel: Any) -> bool:
    needs = ("session", "comm_manager", "shell_handlers", "get_parent", "_publish_status")
    receiver = getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)
    return callable(receiver) and all(hasattr(kernel, name) for name in needs)


class Tap:
    def __init__(self, shell: Any, ours: Container[str], on_reload: Callable[[], None]) -> None:
        self._kernel, self._events = shell.kernel, shell.events
        self._ours, self._on_reload = ours, on_reload
        self._stream = self._kernel.shell_stream
        self._original = self._stream._recv_callback
        self._lock = threading.Lock()
        self._kept: deque[Any] = deque()
        self._passed_on: dict[str, Any] = {}  # by message id, until the kernel gets to them
        self._taken_over: set[str] = set()
        self._waiters: list[Callable[[], None]] = []
        self._control_comm: str | None = None
        self._cell = self._kernel.get_parent("shell")
        # ipykernel 7 receives on a thread of its own. Before it, a waiting cell has to look.
        self.must_poll = getattr(self._kernel, "shell_channel_thread", None) is None
        self._stream._recv_callback = self._receive
        self._kernel_handler = self._kernel.shell_handlers["comm_msg"]
        self._kernel.shell_handlers["comm_msg"] = self._handle_unless_taken_over
        self._events.register("pre_run_cell", self._cell_began)
        self._events.register("post_run_cell", self._cell_ended)

    def remove(self) -> None:
        if self._stream._recv_callback == self._receive:
            self._stream._recv_callback = self._original
        if self._kernel.shell_handlers["comm_msg"] == self._handle_unless_taken_over:
            self._kernel.shell_handlers["comm_msg"] = self._kernel_handler
        self._events.unregister("pre_run_cell", self._cell_began)
        self._events.unregister("post_run_cell", self._cell_ended)

    @contextmanager
    def holding(self, wake: Callable[[], None]) -> Iterator[None]:
        """Keep our widgets' messages, calling `wake` for each. None is left undelivered."""
        with self._lock:
            self._waiters.append(wake)
            self._kept += self._passed_on.values()
            self._taken_over.update(self._passed_on)
            self._passed_on.clear()
        try:
            yield
        finally:
            try:
                self.deliver()
            finally:
                with self._lock:
                    self._waiters.remove(wake)
                self.deliver()

    def poll(self) -> None:
        if self.must_poll:
            self._stream.flush(_POLLIN)

    def deliver(self) -> None:
        kernel = self._kernel
        while self._kept:
            identities, message = self._kept.popleft()
            try:
                getattr(kernel.comm_manager, message["msg_type"])(self._stream, identities, message)
            finally:
                # The browser holds back a widget's next edit until it sees idle for this one.
                kernel._publish_status("idle", "shell", parent=message)
                if self._cell:
                    kernel._publish_status("busy", "shell", parent=self._cell)

    def _receive(self, frames: Any) -> Any:
        if ours := self._read_if_ours(frames):
            with self._lock:
                if self._waiters:
                    self._kept.append(ours)
                    for wake in self._waiters:
                        wake()
                    return None
                if ours[1]["msg_type"] == "comm_msg":
                    self._passed_on[ours[1]["msg_id"]] = ours
        return self._original(frames)

    def _handle_unless_taken_over(self, stream: Any, identities: Any, message: Any) -> Any:
        with self._lock:
            self._passed_on.pop(message["msg_id"], None)
            if message["msg_id"] in self._taken_over:
                self._taken_over.remove(message["msg_id"])
                return None
        return self._kernel_handler(stream, identities, message)

    def _read_if_ours(self, frames: Any) -> tuple[Any, Any] | None:
        session = self._kernel.session
        try:
            # Without its content a message's signature is checked but not used up.
            identities, parts = session.feed_identities(frames, copy=False)
            message = session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] not in _COMM_MESSAGES:
                return None
            message["content"] = content = session.unpack(message["content"])
            comm_id = content["comm_id"]
            if content.get("target_name") == _CONTROL_TARGET:
                self._control_comm = comm_id
                self._on_reload()
            is_ours = comm_id == self._control_comm or comm_id in self._ours
            return (identities, message) if is_ours else None
        except Exception:
            return None  # the kernel reports a malformed message in its own way

    def _cell_began(self, _: object = None) -> None:
        self._cell = self._kernel.get_parent("shell")

    def _cell_ended(self, _: object = None) -> None:
        self._cell = None
