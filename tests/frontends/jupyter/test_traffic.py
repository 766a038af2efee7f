"""Counts of what a kernel sends and keeps. Times are in benchmarks/."""

import json

from tests.support.scripted import START, action, completed, delta, sse
from tests.support.waiting import until


def size_of(messages):
    return sum(len(json.dumps(message["content"])) for message in messages)


def step(number, status="running"):
    call = {"tool_use_id": f"t{number}", "name": "search", "input": {"query": number}}
    return {"key": "search", "label": f"Step {number}", "status": status, "tool_calls": [call]}


def test_a_burst_is_not_painted_delta_by_delta(kernel, server):
    words = ["word ", "more\n\n"] * 4_000
    server.streams(START, b"".join(map(delta, words)), completed("".join(words)))
    kernel.use(server.url)
    cell = kernel.run("%%niuchat\nGo")
    assert cell.text.count("word more") == 4_000
    assert len(cell.messages) < 800


def test_one_changed_step_of_500_costs_its_row(kernel, server):
    first = [START, sse("step", steps=[step(n) for n in range(500)]), action()]
    again = sse("step", steps=[*map(step, range(499)), step(499, "failed")])
    server.streams(
        *first, server.awaits("approve-tool"), again, server.awaits("cancel"), sse("cancelled")
    )
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nGo")
    kernel.shows("Step 499")
    kernel.find("Approve")
    before = len(cell.messages)
    kernel.click("Approve")
    kernel.shows("499 · failed")
    assert size_of(cell.messages[before:]) < size_of(cell.messages[:before]) / 10
    kernel.click("Stop")
    kernel.finish(cell)


def test_turns_leave_no_widgets_threads_or_runs_behind(kernel):
    kernel.run("import gc, threading; from niu_jupyter.engine.turn.run import Run")
    census = (
        "gc.collect() * 0, threading.active_count(), sum(type(o) is Run for o in gc.get_objects())"
    )

    def after(turns):
        kernel.run(
            f"for _ in range({turns}): get_ipython().run_line_magic('niuchat', 'Count to 2')"
        )
        kernel.until(lambda: not kernel.widgets)
        return kernel.value(census)

    (_, threads, runs), (_, later_threads, _) = after(3), after(40)
    assert later_threads <= threads
    until(lambda: kernel.value(census)[2] <= runs)  # the clock holds a view until its next frame
