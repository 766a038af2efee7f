"""What can be measured at a real kernel's sockets. Each function yields (measure, result) rows."""

import json
from bisect import bisect
from statistics import fmean, median

from .rig import PATIENCE, Metered, ask, server_log, warm_kernel
from .server import ECHOED_KEY

BARE_BATCH = """
import asyncio, os, httpx, httpx_sse

async def bare_worker(job):
    url, body = os.environ["NIU_BASE_URL"], {"content": job}
    async with httpx.AsyncClient(base_url=url, verify=False, trust_env=False) as http:
        for _ in range(20):
            await http.post("/chats", json={})
            async with httpx_sse.aconnect_sse(http, "POST", "/stream", json=body) as source:
                assert [event.json() async for event in source.aiter_sse()]
"""
BURST = json.dumps({"size": 32_000, "step": 4})
OTHERS = """
import json, os, chatlas, httpx, httpx_sse
from IPython.display import Markdown, display
url, http = os.environ["NIU_BASE_URL"], httpx.Client(trust_env=False)

def texts(job):
    with httpx_sse.connect_sse(http, "POST", url + "/stream", json={"content": job}) as source:
        yield from (e.json()["text"] for e in source.iter_sse() if e.event == "message.delta")

def bare(job):
    assert "".join(texts(job))

def idiom(job):
    handle, text = display(Markdown(""), display_id=True), ""
    for delta in texts(job):
        handle.update(Markdown(text := text + delta))

def with_chatlas(job):
    chatlas.ChatOpenAICompletions(base_url=url, model="bench", api_key="none").chat(job)

for way in (bare, idiom, with_chatlas):
    way(json.dumps({"size": 100}))
"""


def burst():
    with warm_kernel() as kernel:
        kernel.measure(OTHERS)
        cells = [f"%%niuchat\n{BURST}"]
        cells += [f"{way}({BURST!r})" for way in ("bare", "with_chatlas", "idiom")]
        # In turns, so that a slow spell of the machine falls on all of them.
        rounds = [[kernel.measure(cell) for cell in cells] for _ in range(5)]
    ours, bare, *others = (
        [median(each) for each in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    seconds, size, _ = ours
    yield "8,000 deltas (32 kB) at full speed", f"{seconds:.2f} s, {size / 1e3:.0f} kB"
    yield "… a bare httpx-sse loop", f"{bare[0]:.2f} s; we take {seconds / bare[0]:.1f} times that"
    for name, (theirs, sent, _) in zip(("chatlas", "Markdown on each delta"), others, strict=True):
        ratios = f"{theirs / seconds:.0f} times our time, {sent / size:,.0f} times our bytes"
        yield f"… {name}", f"{theirs:.1f} s, {sent / 1e6:.0f} MB: {ratios}"


def mixed():
    job = json.dumps({"shape": "mixed", "size": 32_000, "step": 4})
    with warm_kernel() as kernel:
        kernel.measure(OTHERS)
        cells = (f"%%niuchat\n{job}", f"idiom({job!r})")
        rounds = [[kernel.measure(cell)[0] for cell in cells] for _ in range(3)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield (
        "8,000 deltas of headings, lists and short code blocks",
        f"{ours:.2f} s; Markdown on each delta takes {theirs / ours:.0f} times that",
    )


def paced():
    job = json.dumps({"size": 10_000, "step": 4, "rate": 250})
    with warm_kernel() as kernel:
        kernel.measure(OTHERS)
        cells = (f"%%niuchat\n{job}", f"bare({job!r})")
        rounds = [[kernel.measure(cell)[2] for cell in cells] for _ in range(5)]
    ours, bare = map(median, zip(*rounds, strict=True))
    yield (
        "CPU for 10 s at 250 deltas a second",
        f"{ours:.2f} s, {ours / bare:.2f} times a bare httpx-sse loop's {bare:.2f} s",
    )


def growth():
    with warm_kernel() as kernel:
        for shape in ("prose", "code", "table", "list"):
            short = [
                kernel.measure(ask(shape=shape, size=6_000, step=8, rate=250)) for _ in range(3)
            ]
            _, size, cpu = kernel.measure(ask(shape=shape, size=60_000, step=8, rate=250))
            _, short_size, short_cpu = map(fmean, zip(*short, strict=True))
            ratios = f"{size / short_size:.1f} times the bytes, {cpu / short_cpu:.1f} times the CPU"
            yield (
                f"60 kB against 6 kB, paced: {shape}",
                f"{ratios} ({size / 1e6:.1f} MB, {cpu:.1f} s)",
            )


def scaling():
    cases = (
        ("keys", 2_000, "keys that are split across deltas"),
        ("rewrites", 1_000, "rewrites of 10 kB"),
        ("actions", 200, "approvals in a turn"),
        ("calls", 2_000, "calls in one step, each updated once"),
    )
    kept = "sum(len(event.text) for event in turn if event.type == 'delta')"
    with warm_kernel() as kernel:
        kernel.measure(f"import os; os.environ['NIU_API_KEY'] = {ECHOED_KEY!r}")
        for name, number, words in cases:
            costs = []
            for job in ({name: number}, {name: number * 10}):
                cell = ask("--new -o turn --allow gmail_send", size=4, **job)
                _, size, cpu = kernel.measure(cell)
                costs.append((cpu, size, kernel.value(kept)))
            cpu, size, text = (large / small for small, large in zip(*costs, strict=True))
            ratios = f"{cpu:.1f} times the CPU, {size:.1f} the bytes, {text:.1f} the text kept"
            yield f"{number * 10:,} {words}, against a tenth", f"{ratios} ({costs[1][0]:.1f} s)"


def messages():
    with warm_kernel() as kernel:
        for rate in (20, 200, 2000):
            kernel.traffic.clear()
            for _ in range(20):
                last = kernel.start(ask("--new --background", size=rate * 16, rate=rate))
            kernel.finish(last, PATIENCE)
            kernel.until(lambda: not kernel.widgets, PATIENCE)
            times = [moment for moment, _ in kernel.traffic]
            peak, over_three = (
                max(bisect(times, moment + span) - at for at, moment in enumerate(times)) // span
                for span in (1, 3)
            )
            yield (
                f"20 turns at {rate:,} deltas a second each",
                f"{over_three} messages a second over the busiest 3 s; {peak} in the busiest one",
            )


def steps():
    with warm_kernel() as kernel:
        costs = {n: kernel.measure(ask(steps=n, size=4, rate=25))[1] / (2 * n) for n in (50, 500)}
        yield (
            "Bytes for one step update",
            f"{costs[50]:,.0f} with 50 steps, {costs[500]:,.0f} with 500",
        )


def start_up():
    def first(code, *setup, pause=0):
        seconds = []
        for _ in range(5):
            with Metered(*setup) as kernel:
                kernel.idle(pause)
                seconds.append(kernel.measure(code)[0])
        return median(seconds) * 1000

    load = "%load_ext niu_jupyter"
    yield (
        "`%load_ext`",
        f"{first(load):.0f} ms; `import chatlas` takes {first('import chatlas'):,.0f} ms",
    )
    turn, on_sandbox = ask(size=4), "%niuchat --profile sandbox Count to 1"
    yield (
        "The first turn, 2 s after `%load_ext`",
        f"{first(turn, load, pause=2):.0f} ms, or {first(on_sandbox, load, pause=2):.0f} ms if it "
        f"starts the sandbox; the next, {first(turn, load, turn):.0f} ms",
    )
    libraries = first("import httpx, httpx_sse, ipywidgets, markdown_it")
    yield (
        "… at once, as under Run All",
        f"{first(turn, load):.0f} ms; importing our libraries alone takes {libraries:.0f} ms",
    )


def waiting():
    with warm_kernel() as kernel:
        cell = kernel.start(ask(actions=1, size=4))
        kernel.find("Approve")
        kernel.idle(1)
        before = kernel.cpu()
        kernel.idle(20)
        yield "Waiting on an approval", f"{(kernel.cpu() - before) / 20:.2%} of a core"
        kernel.click("Approve")
        kernel.finish(cell)


def leaks():
    def after(turns):
        kernel.measure(
            f"for _ in range({turns}): get_ipython().run_cell_magic('niuchat', '', {job!r})"
        )
        kernel.idle(3)
        objects = kernel.value("(gc.collect(), len(gc.get_objects()))[1]")
        process = kernel.process
        counts = len(kernel.widgets), process.num_threads(), len(process.net_connections("all"))
        return (
            "{} widgets, {} threads, {} sockets".format(*counts),
            objects,
            process.memory_info().rss,
        )

    job = json.dumps({"size": 400, "steps": 2, "rate": 4000})
    with warm_kernel() as kernel:
        kernel.run("import gc")
        early, late = after(100), after(1000)
        yield "After 100 turns", early[0]
        grown = f"{late[1] - early[1]:+,} objects, {(late[2] - early[2]) / 1e6:+.1f} MB"
        yield "After 1,000 more", f"{late[0]}; {grown}"


def batch():
    def against_the_server(code):
        server_log()
        seconds = kernel.measure(code)[0]
        return seconds, seconds / (sum(server_log()["turn_seconds"]) / 50)

    def result(code, rounds):
        seconds, ratio = sorted(against_the_server(code) for _ in range(rounds))[rounds // 2]
        return f"{seconds:.1f} s, {ratio:.2f} times the server's own time"

    with warm_kernel() as kernel:
        kernel.measure(f"from niu_jupyter import ask_many\n{BARE_BATCH}")
        for turn_seconds in (0.5, 0.1):
            job = json.dumps({"size": 80, "rate": 20 / turn_seconds})
            ours = result(f"turns = ask_many([{job!r}] * 1000, concurrency=50)", 3)
            assert kernel.value("{turn.status for turn in turns}") == {"completed"}
            yield f"`ask_many`, 1,000 prompts of {turn_seconds} s, 50 at a time", ours
        bare = f"_ = await asyncio.gather(*map(bare_worker, [{job!r}] * 50))"
        yield "… 50 bare httpx-sse loops", result(bare, 3)
