"""The one file that leans on ipykernel's internals.

A kernel queues widget messages behind the running cell, so a button could never answer a cell that
waits for it. The tap takes our own widgets' messages out of the shell stream as they arrive, and
hands them to the thread that paints. Everything else goes to the kernel as before, in order.

ipykernel 7 reads that stream on a thread of its own, so the tap always hears. ipykernel 6 reads it
between cells, and a cell of ours that waits has to poll.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

_CONTROL_TARGET = "jupyter.widget.control"  # through which a reloaded page asks for all widgets
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_COMM_MESSAGES = ("comm_open", "comm_msg", "comm_close")
_POLLIN = 1
_HANDLERS = ("shell_main", "run_in_context")  # ipykernel 7's coroutines for a shell message
# The browser holds back an edit until the one before it is acknowledged. A kernel that reads
# messages only between cells keeps reading for this many seconds after each one. Otherwise the next
# cell could start first, and the remaining edits would be stuck behind it.
LISTENS_ON = 0.4


@dataclass(frozen=True)
class CellRequest:
    """A page's request to run a cell. Output that names it as its parent lands in that cell."""

    id: str
    page: str  # the id of the browser page, which is new after each reload
    cell_id: str | None
    header: dict[str, Any] = field(repr=False, compare=False)

    @property
    def cell(self) -> tuple[str, str]:
        return self.page, self.cell_id or self.id

    @classmethod
    def of(cls, message: Any) -> "CellRequest | None":
        """Return the request in a kernel message, or None if it is not an execute request."""
        header = (message or {}).get("header", {})
        if header.get("msg_type") != "execute_request":
            return None
        return cls(header["msg_id"], header["session"], message["metadata"].get("cellId"), header)


def accepts_input(kernel: Any) -> bool:
    """Return whether the current request allows input().

    Those of nbval, nbconvert and papermill do not, which is how we know that nobody is there.
    """
    return bool(getattr(kernel, "_allow_stdin", False))


def connection_file(kernel: Any) -> str:
    """Return the path of the kernel's connection file, or "" if it has none."""
    return str(getattr(getattr(kernel, "parent", None), "connection_file", ""))


def can_tap(kernel: Any) -> bool:
    """Return whether this kernel has the internals that the tap relies on."""
    needs = ("session", "comm_manager", "iopub_socket", "get_parent", "_publish_status")
    receiver = getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)
    return callable(receiver) and all(hasattr(kernel, name) for name in needs)


def hears_during_cells(kernel: Any) -> bool:
    """Return whether the kernel reads messages while a cell runs, as ipykernel 7 does."""
    return getattr(kernel, "shell_channel_thread", None) is not None


def current_request(kernel: Any) -> CellRequest | None:
    """Return the running cell's request. A widget's callback belongs to no cell, and gets None."""
    return CellRequest.of(kernel.get_parent("shell"))


def output_is_captured(kernel: Any) -> bool:
    """Return whether an Output widget captures what is displayed now."""
    parent = kernel.get_parent("shell").get("header", {}).get("msg_id")
    callbacks = [comm._msg_callback for comm in list(kernel.comm_manager.comms.values())]
    widgets = (getattr(callback, "__self__", None) for callback in callbacks)
    return bool(parent) and any(getattr(widget, "msg_id", None) == parent for widget in widgets)


def widget_view(widget: Any) -> dict[str, Any]:
    """Return the MIME bundle that displays a widget."""
    return {_WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}}


def display_under(
    kernel: Any, request: CellRequest, bundle: dict[str, Any], display_id: str, update: bool = False
) -> None:
    """Show something in that request's cell, from any thread, even before the cell runs."""
    content = {"data": bundle, "metadata": {}, "transient": {"display_id": display_id}}
    kind = "update_display_data" if update else "display_data"
    kernel.session.send(kernel.iopub_socket, kind, content, parent=request.header)


def clear_under(kernel: Any, request: CellRequest) -> None:
    """Clear the output of that request's cell, from any thread."""
    kernel.session.send(kernel.iopub_socket, "clear_output", {"wait": False}, parent=request.header)


class Cells:
    """Tracks which cell runs, which ran last, and which were queued since the tap was installed."""

    def __init__(self, shell: Any, on_end: Callable[[], None]) -> None:
        self._kernel = shell.kernel
        self._events = shell.events
        self._on_end = on_end
        self._lock = threading.Lock()
        self._queued: list[CellRequest] = []
        self.last_queued_at = 0.0
        self.running = current_request(self._kernel)
        self.last = self.running
        self.executions: dict[str, str] = {}  # the id of each cell's last request that ran
        self._events.register("pre_run_cell", self._began)
        self._events.register("post_run_cell", self._ended)

    def queue(self, request: CellRequest) -> None:
        with self._lock:
            self._queued.append(request)
            self.last_queued_at = time.monotonic()

    def queue_ahead(self, requests: list[CellRequest]) -> None:
        """Add requests that came before all that are known."""
        with self._lock:
            known = [self.running, *self._queued]
            self._queued[:0] = [each for each in requests if each not in known]

    def queued(self) -> list[CellRequest]:
        with self._lock:
            return list(self._queued)

    def remove(self) -> None:
        self._events.unregister("pre_run_cell", self._began)
        self._events.unregister("post_run_cell", self._ended)

    def acknowledge(self, message: Any) -> None:
        """Tell the browser that a message is handled, without making a busy kernel look idle."""
        with self._lock:
            self._kernel._publish_status("idle", "shell", parent=message)
            if self.running:
                self._kernel._publish_status("busy", "shell", parent=self.running.header)

    def _began(self, _: object = None) -> None:
        self.running = current_request(self._kernel)
        if self.running and self.running.cell_id:
            self.executions[str(self.running.cell_id)] = self.running.id
        self.last = self.running or self.last
        with self._lock:
            if self.running and self.running in self._queued:  # those before it were aborted
                del self._queued[: self._queued.index(self.running) + 1]

    def _ended(self, _: object = None) -> None:
        with self._lock:
            self.running = None
        self._on_end()


class Tap:
    """Intercepts the kernel's shell stream, so that our widgets work while a cell runs.

    Messages for the comm ids in `ours` are handled through `run_soon`, and never reach the kernel's
    queue. The three callbacks report a page reload, a person's request to run a cell, and the end
    of a cell.
    """

    def __init__(
        self,
        shell: Any,
        ours: Collection[str],
        run_soon: Callable[..., None],
        on_reload: Callable[[], None],
        on_request: Callable[[CellRequest], None],
        on_cell_end: Callable[[], None],
    ) -> None:
        self._kernel = shell.kernel
        self._ours = ours
        self.cells = Cells(shell, on_cell_end)
        self.page = ""  # the page that most recently loaded or asked to run a cell
        self.page_that_clicked = ""
        self._run_soon = run_soon
        self._on_reload = on_reload
        self._on_request = on_request
        self._context = copy_context()  # ipykernel 7.0 cannot send a widget's message without one
        self._control_comms: set[str] = set()
        self._latest: dict[str | None, CellRequest] = {}  # for each cell, in order of arrival
        self._has_looked_back = False
        self._listening_until: float | None = None
        self.must_poll = not hears_during_cells(shell.kernel)
        self._stream = shell.kernel.shell_stream
        self._original = self._stream._recv_callback
        self._stream._recv_callback = self._receive

    def remove(self) -> None:
        self.cells.remove()
        if self._stream._recv_callback == self._receive:
            self._stream._recv_callback = self._original

    def overtaking(self, request: CellRequest) -> CellRequest | None:
        """Return a later request that has wiped this one's output off the page, if there is one.

        That is a request to run the same cell again, or any request from a newly loaded page.
        """
        latest = self._latest.copy()
        if request.cell_id and latest.get(request.cell_id, request) != request:
            return latest[request.cell_id]
        last = next(reversed(latest.values()), request)
        return last if last.page != request.page else None

    def is_from_an_earlier_page(self, request: CellRequest | None) -> bool:
        return bool(request and self.page and request.page != self.page)

    def poll(self) -> None:
        """Read waiting messages now, if the kernel does not read them while a cell runs."""
        if self.must_poll and threading.current_thread() is threading.main_thread():
            self._stream.flush(_POLLIN)

    def find_earlier_requests(self) -> None:
        """Learn of the cells that were queued before the tap was there, as on a first Run All.

        Only the running cell's thread may call it.
        """
        if not self._has_looked_back:
            self._has_looked_back = True
            with suppress(AttributeError, LookupError, RuntimeError):  # an unknown ipykernel
                waiting = (CellRequest.of(self._peek(each)) for each in self._waiting_frames())
                requests = sorted(filter(None, waiting), key=lambda each: each.header["date"])
                self.cells.queue_ahead(requests)
                self.page = self.page or (self.cells.running.page if self.cells.running else "")

    def _waiting_frames(self) -> list[Any]:
        """Return the messages that the kernel has yet to handle. They keep their turn."""
        if self.must_poll:
            return [arguments[0] for *_, arguments in self._kernel.msg_queue._queue]
        self._kernel.shell_channel_thread.manager._shell_channel_to_main.to_stream.flush(_POLLIN)
        frames = (getattr(task.get_coro(), "cr_frame", None) for task in asyncio.all_tasks())
        # Each is now a task, which has either begun to wait for its turn or has yet to start.
        names = (f.f_locals for f in frames if f and f.f_code.co_name in _HANDLERS)
        return [each.get("msg") or each["args"][-1] for each in names]

    def _receive(self, frames: Any) -> Any:
        message = self._peek(frames)
        if message and message["msg_type"] == "comm_info_request":
            is_held_up = self._ours and self.cells.running
            return self._list_the_comms(frames, message) if is_held_up else self._original(frames)
        if message and message["msg_type"] == "execute_request":
            content = message["content"]
            request = CellRequest.of(message)
            by_a_person = content.get("allow_stdin") and content.get("store_history")
            if request and by_a_person:
                self._latest.pop(request.cell_id, None)
                self._latest[request.cell_id] = request
                self.page = request.page
                self.cells.queue(request)
                self._on_request(request)
        elif message and self._claim(message):
            self._run_soon(self._context.run, self._deliver, message)
            if self.must_poll:
                self._keep_listening()
            return None
        return self._original(frames)

    def _list_the_comms(self, frames: Any, message: Any) -> None:
        """Answer a page that has given up on the control comm, and asks for each widget instead."""
        target = message["content"].get("target_name")
        comms = list(self._kernel.comm_manager.comms.items())
        listed = {
            n: {"target_name": c.target_name} for n, c in comms if target in (None, c.target_name)
        }
        session = self._kernel.session
        identities, _ = session.feed_identities(frames, copy=False)
        content = {"status": "ok", "comms": listed}
        session.send(self._stream, "comm_info_reply", content, message, identities)
        self._run_soon(self._context.run, self.cells.acknowledge, message)

    def _send_the_state(self, comm: Any, message: Any) -> None:
        """Send a widget's state under the message that asked for it, or the page would wait on."""
        from ipywidgets.widgets.widget import _remove_buffers

        state, paths, buffers = _remove_buffers(comm._msg_callback.__self__.get_state())
        data = {"method": "update", "state": state, "buffer_paths": paths}
        content = {"comm_id": comm.comm_id, "data": data}
        self._kernel.session.send(
            self._kernel.iopub_socket, "comm_msg", content, message, buffers=buffers
        )

    def _peek(self, frames: Any) -> Any:
        """Decode a widget message or an execute request, leaving it intact for the kernel."""
        session = self._kernel.session
        try:
            # Without its content a message's signature is checked but not used up.
            _, parts = session.feed_identities(frames, copy=False)
            message = session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] in (*_COMM_MESSAGES, "execute_request", "comm_info_request"):
                return {**message, "content": dict(session.unpack(message["content"]))}
        except Exception:
            pass  # the kernel reports a malformed message in its own way
        return None

    def _claim(self, message: Any) -> bool:
        """Return whether the tap handles this message, and note any reload or click in it."""
        comm_id = str(message["content"].get("comm_id"))
        page = message["header"]["session"]
        if message["content"].get("target_name") == _CONTROL_TARGET:
            self.page = page
            if self._ours:
                self._control_comms.add(comm_id)
                self._on_reload()
        if comm_id in self._ours:
            self.page_that_clicked = page
        is_ours = comm_id in self._ours or comm_id in self._control_comms
        # A page shows none of its widgets until it has the state of all, the user's own too.
        is_ours |= bool(self._ours and self.cells.running) and _asks_for_a_state(message)
        if message["msg_type"] == "comm_close":
            self._control_comms.discard(comm_id)
        return is_ours

    def _deliver(self, message: Any) -> None:
        manager = self._kernel.comm_manager
        try:
            if message["msg_type"] != "comm_msg":
                getattr(manager, message["msg_type"])(self._stream, [], message)
            elif comm := manager.comms.get(message["content"]["comm_id"]):
                if _asks_for_a_state(message):
                    self._send_the_state(comm, message)
                else:  # not through handle_msg, whose post_execute would flush a cell's plots
                    comm._msg_callback(message)
        finally:
            self.cells.acknowledge(message)

    def _keep_listening(self) -> None:
        already_listening = self._listening_until is not None
        self._listening_until = time.monotonic() + LISTENS_ON
        if already_listening:
            return
        try:
            while (left := self._listening_until - time.monotonic()) > 0:
                if self._stream.socket.poll(left * 1000):
                    self._stream.flush(_POLLIN)
        finally:
            self._listening_until = None


def _asks_for_a_state(message: Any) -> bool:
    data = message["content"].get("data")
    return isinstance(data, dict) and data.get("method") == "request_state"
