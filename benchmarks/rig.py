"""The server's process, and a kernel whose traffic is counted."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psutil

from tests.support.kernel import Kernel

PATIENCE = 900


@contextmanager
def serving():
    command = [sys.executable, "-m", "benchmarks.server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            os.environ["NIU_BASE_URL"] = process.stdout.readline().strip()
            assert os.environ["NIU_BASE_URL"], "no server, so the sandbox would be measured"
            yield
        finally:
            process.terminate()


def server_log():
    """What the server has noted since this was last called."""
    return httpx.post(f"{os.environ['NIU_BASE_URL']}/log", trust_env=False).json()


def ask(flags="", **job):
    return f"%%niuchat {flags}\n{json.dumps(job)}"


class Metered(Kernel):
    def __init__(self, *setup):
        super().__init__()
        self.traffic = []  # (time, bytes) of each message to the browser
        self.process = psutil.Process(self.value("__import__('os').getpid()"))
        session = self.client.iopub_channel.session
        deserialize = session.deserialize

        def counting(frames, **options):
            self.traffic.append((time.perf_counter(), sum(map(len, frames))))
            return deserialize(frames, **options)

        session.deserialize = counting
        for code in setup:
            self.measure(code)

    def measure(self, code, closes_its_widgets=True):
        """Seconds from the request until the kernel is idle, bytes sent, and seconds of CPU."""
        self.traffic.clear()
        cpu, began = self.cpu(), time.perf_counter()
        cell = self.finish(self.start(code), PATIENCE)
        seconds = time.perf_counter() - began
        assert cell.status == "ok", cell.error
        self.until(lambda: not (closes_its_widgets and self.widgets), PATIENCE)  # that costs too
        cell.messages.clear()
        return seconds, sum(size for _, size in self.traffic), self.cpu() - cpu

    def cpu(self):
        return sum(self.process.cpu_times()[:2])

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, PATIENCE)


def warm_kernel():
    return Metered("%load_ext niu_jupyter", ask(size=2000), ask(shape="code", size=200))
