"""What a person sees and does, timed in JupyterLab in Chromium against the server's clock."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import expect, sync_playwright

from tests.support.lab import Lab, launch_chromium, serve_lab

from .rig import ask, server_log

# Notes when each numbered delta has been painted: the first task after the frame that holds it.
WATCH = r"""() => {
  window.painted = [];
  new MutationObserver(records => {
    const added = records.flatMap(r => [...r.addedNodes]).map(n => n.textContent).join("");
    const newest = Math.max(-1, ...[...added.matchAll(/⟦(\d+)⟧/g)].map(m => +m[1]));
    requestAnimationFrame(() => setTimeout(() => {
      while (painted.length <= newest) painted.push(Date.now() / 1000);
    }));
    const cell = document.querySelector(".niu-live");
    if (cell && newest >= 0) requestAnimationFrame(() => cell.scrollIntoView({block: "end"}));
  }).observe(document.querySelector(".jp-Notebook"), {childList: true, subtree: true});
}"""
ONE_WIDGET = """
import collections, os, httpx, httpx_sse, ipywidgets
display(widget := ipywidgets.HTML())
last, url = collections.deque(maxlen=20), os.environ["NIU_BASE_URL"] + "/stream"
http = httpx.Client(trust_env=False)
with httpx_sse.connect_sse(http, "POST", url, json=dict(content={job!r})) as source:
    for event in source.iter_sse():
        last.append(event.json().get("text", ""))
        widget.value = "".join(last)
print("bench")
"""
CLICK = r"""() => {
  window.clicked = [];
  setInterval(() => {
    const button = document.querySelector(".niu-card:not(.niu-settled) button:not([data-hit])");
    if (button?.textContent != "Approve") return;
    button.dataset.hit = 1;
    setTimeout(() => { clicked.push(Date.now() / 1000); button.click(); }, 200);
  }, 50);
}"""


@contextmanager
def opened(cell):
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        serve_lab(Path(folder)) as server,
    ):
        lab = Lab(launch_chromium(playwright).new_page(), Path(folder), *server)
        lab.create(ask(size=400, rate=100), cell, "print('over')")
        server_log()
        yield lab


def run(lab, script):
    lab.page.evaluate(script)
    lab.run_all()
    # Asked rarely, because a locator that polls a long page would itself slow it.
    lab.page.wait_for_function(
        "[...document.querySelectorAll('.jp-OutputArea')].at(-1).textContent.includes('over')",
        polling=1000,
        timeout=300_000,
    )
    expect(lab.output(2)).to_contain_text("bench")


def delays_of(cell):
    with opened(cell) as lab:
        run(lab, WATCH)
        pairs = zip(server_log()["sent"], lab.page.evaluate("painted"), strict=True)
        return [(painted - sent) * 1000 for sent, painted in pairs]


def p95(runs, part):
    return median(quantiles(delays[part], n=20)[-1] for delays in runs)


def visible():
    job = {"size": 100_000, "step": 40, "rate": 100, "marked": True, "before": 1, "after": 2}
    runs = [delays_of(ask(**job)) for _ in range(3)]
    start, end = p95(runs, slice(400)), p95(runs, slice(-400, None))
    yield (
        "Delta sent to text painted, p95",
        f"{start:.0f} ms at the start of 100 kB, {end:.0f} ms at its end",
    )
    yield (
        "… the first delta, and the last before a pause",
        f"{median(run[0] for run in runs):.0f} ms, {median(run[-1] for run in runs):.0f} ms",
    )
    bare = delays_of(ONE_WIDGET.format(job=json.dumps(job)))
    yield "… one stock widget with the last 20 deltas, p95", f"{p95([bare], slice(None)):.0f} ms"


def clicks():
    for name, burst in (
        ("Click to POST received, median", 0),
        ("… during 2,000 deltas a second", 2000),
    ):
        with opened(ask(actions=15, burst=burst, size=4)) as lab:
            run(lab, CLICK)
            pairs = zip(lab.page.evaluate("clicked"), server_log()["decided"], strict=True)
            yield name, f"{median(posted - clicked for clicked, posted in pairs) * 1000:.0f} ms"


READ_THE_PAGE = """
import time
from dataclasses import replace
from statistics import median
from niu_jupyter.frontends.jupyter import screen
%niu journal bench.niu.jsonl
seconds = []
for number in range(21):
    began = time.perf_counter()
    assert screen.read_page(replace(screen.current_request(), id=str(number)))
    seconds.append(time.perf_counter() - began)
print(f"{median(seconds[1:]) * 1000:.0f} ms; {seconds[0] * 1000:.0f} ms at first")
"""


def page():
    with opened(READ_THE_PAGE) as lab:
        lab.create(*["%%niuchat\nCount to 3"] * 100, READ_THE_PAGE)
        lab.run_cell(0)
        lab.run_cell(101)
        expect(lab.output(101)).to_contain_text("at first")
        said = lab.output(101).inner_text().splitlines()[-1]
        yield "Reading a page of 100 chat cells", said
