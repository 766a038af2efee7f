"""Drives a real kernel as a browser would: it runs cells, mirrors widgets and clicks them."""

import ast
import os
import re
import time
from dataclasses import dataclass, field
from html import unescape
from uuid import uuid4

import zmq
from jupyter_client import KernelManager

from tests.support.waiting import TIMEOUT

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def text_of(html):
    return unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html))


@dataclass
class Cell:
    id: str
    outputs: list = field(default_factory=list)  # display bundles, as last updated
    messages: list = field(default_factory=list)
    printed: str = ""
    error: str = ""
    line_if_saved: str = ""  # which only a notebook shows that was saved while its turn ran
    reply: dict | None = None
    idle: bool = False

    @property
    def status(self):
        return self.reply and self.reply["status"]

    @property
    def was_stopped(self):
        """Whether it says that it was stopped, with no red error, and has ended Run All."""
        html = "".join(bundle.get("text/html", "") for bundle in self.outputs)
        return self.status == "error" and not self.error and ">Stopped" in html

    @property
    def text(self):
        return self.printed + "\n".join(bundle["text/plain"] for bundle in self.outputs)


class Kernel:
    def __init__(self, cwd=None, **env):
        self._manager = KernelManager()
        self._manager.start_kernel(env={**os.environ, **env}, cwd=cwd)
        self.client = self._manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        self.widgets, self.prompts, self._cells, self._displays = {}, [], {}, {}
        self._started, self._loaded, self._poller = [], [], zmq.Poller()
        client = self.client
        self._channels = (client.iopub_channel, client.shell_channel, client.stdin_channel)
        for channel in self._channels:
            self._poller.register(channel.socket, zmq.POLLIN)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    @property
    def busy(self):
        return any(not cell.reply for cell in self._started)

    def start(self, code, attended=True, stop_on_error=False, **options):
        """Sends a cell. With `stop_on_error`, its failure drops the cells behind it."""
        options.update(allow_stdin=attended, stop_on_error=stop_on_error)
        cell = self._track(self.client.execute(code, **options))
        self._started.append(cell)
        return cell

    def start_from_page(self, code, cell_id, page=None):
        """As JupyterLab runs a cell. `page` stands for a page that was loaded afresh."""
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": True}
        content["stop_on_error"] = False
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        message["header"]["session"] = page or message["header"]["session"]
        self.client.shell_channel.send(message)
        self._started.append(cell := self._track(message["header"]["msg_id"]))
        return cell

    def load_widgets(self, page=None):
        """The states of all widgets, asked for as a reloaded page does."""
        comm_id = uuid4().hex
        opening = {"comm_id": comm_id, "target_name": "jupyter.widget.control", "data": {}}
        session = self.client.session
        message = session.msg("comm_open", opening, metadata={"version": "1.0.0"})
        message["header"]["session"] = page or message["header"]["session"]
        self.client.shell_channel.send(message)
        self.send(comm_id, {"method": "request_states"})
        states = self.until(lambda: self._loaded and [self._loaded.pop()])[0]
        self.client.shell_channel.send(session.msg("comm_close", {"comm_id": comm_id, "data": {}}))
        return states

    def finish(self, cell, timeout=TIMEOUT):
        self.until(lambda: cell.reply and cell.idle, timeout)
        return cell

    def run(self, code, attended=True, **options):
        return self.finish(self.start(code, attended, **options))

    def was_dropped(self, cell):
        """Whether a failure dropped this queued cell. It returns once new cells run again.

        For a moment after a failure, the kernel also drops cells that were sent later.
        """
        self.until(lambda: cell.reply and self.run("pass").status == "ok")
        return cell.status == "aborted"

    def value(self, expression):
        cell = self.run(f"print(repr(({expression})))")
        assert cell.status == "ok", cell.error
        return ast.literal_eval(cell.printed)

    def complete(self, code):
        return self.finish(self._track(self.client.complete(code))).reply

    def interrupt(self):
        self._manager.interrupt_kernel()

    def find(self, description):
        def match():
            usable = (i for i, state in self.widgets.items() if not state.get("disabled"))
            return [i for i in usable if self.widgets[i].get("description") == description]

        return self.until(match)[-1]

    def click(self, description, times=1):
        button = self.find(description)
        for _ in range(times):
            self.press(button)
        self.widgets[button]["disabled"] = True

    def press(self, button, **header):
        """One click, after which this helper still takes the button to be usable."""
        return self.send(button, {"method": "custom", "content": {"event": "click"}}, **header)

    def fill(self, description, **state):
        return self.edit(self.find(description), **state)

    def edit(self, widget, **state):
        self.widgets[widget].update(state)  # as a page does: ipywidgets 7 sends no echo
        return self.send(widget, {"method": "update", "state": state, "buffer_paths": []})

    def new_subshell(self):
        self.client.control_channel.send(self.client.session.msg("create_subshell_request", {}))
        return self.client.control_channel.get_msg(timeout=TIMEOUT)["content"]["subshell_id"]

    def send(self, comm_id, data, **header):
        message = self.client.session.msg("comm_msg", {"comm_id": comm_id, "data": data})
        message["header"].update(header)
        self.client.shell_channel.send(message)
        return self._track(message["header"]["msg_id"])

    def type_in(self, text):
        prompt = self.until(lambda: self.prompts and self.prompts.pop(0))
        self.client.input(text)
        return prompt

    def shows(self, text):
        """Waits until some open widget holds the text."""
        values = self.widgets.values()
        self.until(lambda: any(text in text_of(str(state.get("value"))) for state in values))

    def until(self, condition, timeout=TIMEOUT):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, [c.error for c in self._cells.values() if c.error]
            ready = dict(self._poller.poll(20))
            for channel in self._channels:
                if channel.socket in ready:
                    self._take(channel.get_msg(timeout=timeout))
        return value

    def _track(self, message_id):
        return self._cells.setdefault(message_id, Cell(message_id))

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        cell = self._track(message["parent_header"].get("msg_id"))
        cell.messages.append(message)
        display_id = content.get("transient", {}).get("display_id")
        if kind == "comm_open":
            self.widgets[content["comm_id"]] = dict(content["data"].get("state", {}))
        elif kind == "comm_msg" and content["data"].get("method") == "update_states":
            self._loaded.append(content["data"]["states"])
        elif kind == "comm_msg":
            self.widgets.get(content["comm_id"], {}).update(content["data"].get("state", {}))
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif str(display_id).endswith("-unsaved"):
            cell.line_if_saved = content["data"].get("text/html", "")
        elif kind in ("display_data", "execute_result"):
            cell.outputs.append(dict(content["data"]))
            self._displays.setdefault(display_id, []).append(cell.outputs[-1])
        elif kind == "update_display_data":
            for output in self._displays[display_id]:
                output.clear()
                output.update(content["data"])
        elif kind == "clear_output":
            cell.outputs.clear()
        elif kind == "stream":
            cell.printed += content["text"]
        elif kind == "error":
            cell.error = "\n".join(content["traceback"])
        elif kind == "input_request":
            self.prompts.append(content)
        elif kind == "status":
            cell.idle = content["execution_state"] == "idle"
        elif kind.endswith("_reply"):
            cell.reply = content
