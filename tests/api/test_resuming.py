"""A batch whose process is killed goes on from its journal, and sends nothing twice."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster

from niu_jupyter.sandbox.server import service_of
from tests.support.waiting import TIMEOUT, until

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "label-a-table.md").read_text(encoding="utf-8")
FIRST_EXAMPLE, *_, RECIPE = re.findall(r"(?s)```python\n(.*?)```", PAGE)
RECIPE = RECIPE.replace('{"model": "anthropic:MODEL"}', "{}")  # so the test's server answers
SCHEMA = FIRST_EXAMPLE.partition("results =")[0]
FITS, NEEDS_REPAIR = "I was charged twice", "Bravo"
TOPICS = {FITS: "billing", NEEDS_REPAIR: "other"}


class Gate:
    """Notes each turn as its row and 0, or 1 for a repair, and holds up the chosen ones."""

    def __init__(self, agent):
        self.agent, self.model = agent, agent.model
        self.seen, self.holds, self.opened = [], set(), threading.Event()

    async def respond(self, turn):
        first = [*turn.earlier, turn][0]
        place = int(re.search(r"ref(\d+)", first.prompt)[1]), int("Classify" not in turn.prompt)
        self.seen.append(place)
        if place in self.holds:
            await asyncio.to_thread(self.opened.wait, TIMEOUT)
        await self.agent.respond(turn)

    def wait_until_held(self):
        until(lambda: self.holds <= set(self.seen))


@pytest.fixture
def gate(sandbox, monkeypatch, tmp_path):
    service = service_of(sandbox)
    service.agent, start = Gate(service.agent), service.start
    # It forgets idempotency keys, which would hide a turn that is sent twice.
    service.start = lambda chat, prompt, key=None, **options: start(chat, prompt, **options)
    monkeypatch.setenv("NIU_BASE_URL", sandbox.url)
    monkeypatch.setenv("NIU_API_KEY", sandbox.token)
    monkeypatch.chdir(tmp_path)
    yield service.agent
    service.agent.opened.set()


def numbered(texts):
    return [{"text": f"{text} ref{at}"} for at, text in enumerate(texts)]


def test_the_dask_recipe_outlives_a_killed_worker(gate):
    texts = [NEEDS_REPAIR if at % 50 == 7 else FITS for at in range(540)]
    tickets = pd.DataFrame(numbered(texts), index=range(1000, 1540))
    gate.holds = {(507, 1), (520, 0)}
    names = {"__name__": "__main__", "tickets": tickets}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        ThreadPoolExecutor() as pool,
        Client(cluster) as client,
    ):
        [worker] = client.run(os.getpid).values()
        running = pool.submit(exec, SCHEMA + RECIPE, names)
        gate.wait_until_held()
        os.kill(worker, signal.SIGKILL)
        gate.opened.set()
        running.result(2 * TIMEOUT)
        assert worker not in client.run(os.getpid).values()
    frame = names["frame"]
    assert len(gate.seen) == len(set(gate.seen))
    assert list(frame.index) == list(tickets.index)
    assert sorted(path.name for path in names["journals"].iterdir()) == [
        "0.niu.jsonl",
        "1.niu.jsonl",
    ]
    # A row can be killed between its line in the journal and its request.
    done = frame["niu_status"] == "completed"
    assert (~done).sum() <= 8 - len(gate.holds)
    assert frame["niu_error"][~done].str.contains("interrupted").all()
    assert list(frame["topic"][done]) == list(pd.Series(texts, tickets.index).map(TOPICS)[done])
    assert done[[1507, 1520]].all()


BATCH = """
import sys
results = ask_many(
    "Classify: {{ text }}", rows=rows, schema=Ticket, concurrency=3, journal="rows.niu.jsonl",
    protocol=protocol, agent=agent,
)
results.retry(force="--force" in sys.argv)
results.to_frame().to_json("frame.json", orient="records")
"""


@pytest.mark.parametrize(("protocol", "agent"), [("sse", None), ("ndjson", "support")])
def test_a_killed_process_sends_no_row_and_no_repair_twice(gate, protocol, agent):
    texts = [FITS, NEEDS_REPAIR] * 4
    gate.holds = {(2, 0), (3, 0), (5, 1)}
    given = f"rows, protocol, agent = {(numbered(texts), protocol, agent)!r}"
    command = [sys.executable, "-c", SCHEMA + given + BATCH]

    def run_again(*flags):
        subprocess.run([*command, *flags], stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT)
        return json.loads(Path("frame.json").read_text())

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            gate.wait_until_held()
        finally:
            process.kill()
    assert max(gate.seen) == (5, 1)
    gate.opened.set()
    rows = run_again()
    assert run_again() == rows

    lost = [2, 3, 5] if protocol == "ndjson" else []
    repaired = [1, 5, 7] if lost else [1, 3, 5, 7]
    assert sorted(gate.seen) == sorted([(at, 0) for at in range(8)] + [(at, 1) for at in repaired])
    assert [at for at, row in enumerate(rows) if "interrupted" in (row["niu_error"] or "")] == lost
    assert [row["topic"] for row in rows] == [
        None if at in lost else TOPICS[text] for at, text in enumerate(texts)
    ]

    if lost:
        assert [row["topic"] for row in run_again("--force")] == [TOPICS[text] for text in texts]
