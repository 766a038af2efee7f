"""A batch on a model, beside its peers on the same server."""

import re
from pathlib import Path
from statistics import median

from .rig import Metered

SETUP = """
import asyncio, json, os, tempfile
import chatlas, openai
from niu_jupyter import ask_many
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRequest
from pydantic_ai.direct import model_request
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

URL = os.environ["NIU_BASE_URL"]
AT_ONCE = 50

class Review(BaseModel):
    topic: str
    stars: int

def prompts(rows):
    return [json.dumps({"size": 80, "row": row}) for row in range(rows)]

def new_model():
    return OpenAIChatModel("bench", provider=OpenAIProvider(base_url=URL, api_key="none"))

def new_agent(has_a_tool):
    def stock(item: str) -> int:
        return 1

    return Agent(new_model(), tools=[stock] * has_a_tool)

async def ours(rows, agent=None, **options):
    where = {"agent": agent} if agent else {"model": "bench", "base_url": URL}
    assert not ask_many(prompts(rows), concurrency=AT_ONCE, **where, **options).failed

async def ours_with_a_journal(rows):
    with tempfile.TemporaryDirectory() as folder:
        await ours(rows, journal=f"{folder}/rows.niu.jsonl")

async def by_chatlas(rows, schema=None):
    chat = chatlas.ChatOpenAICompletions(base_url=URL, model="bench", api_key="none")
    limits = {"max_active": AT_ONCE, "rpm": 10**9, "on_error": "stop"}
    if schema:
        await chatlas.parallel_chat_structured(chat, prompts(rows), schema, **limits)
    else:
        await chatlas.parallel_chat(chat, prompts(rows), **limits)

async def bare(rows, ask):
    left = iter(prompts(rows))

    async def work():
        for prompt in left:
            await ask(prompt)

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))

def directly():
    model = new_model()
    return lambda prompt: model_request(model, [ModelRequest.user_text_prompt(prompt)])

def by_the_client():
    create = openai.AsyncOpenAI(base_url=URL, api_key="none").chat.completions.create
    return lambda prompt: create(model="bench", messages=[{"role": "user", "content": prompt}])
"""
WAYS = {
    "`ask_many` on a model": "ours({})",
    "… with a schema": "ours({}, schema=Review)",
    "… with a journal": "ours_with_a_journal({})",
    "chatlas's `parallel_chat`": "by_chatlas({})",
    "… `parallel_chat_structured`": "by_chatlas({}, Review)",
    "Pydantic AI's `model_request`": "bare({}, directly())",
    "The OpenAI client": "bare({}, by_the_client())",
    "`ask_many` on an agent": "ours({}, new_agent(False))",
    "… its `Agent.run`": "bare({}, new_agent(False).run)",
    "`ask_many` on an agent with a tool": "ours({}, new_agent(True))",
    "… its own `Agent.run`": "bare({}, new_agent(True).run)",
}
ROWS = 500
ROUNDS = 3


def model_batch():
    spent = {name: [] for name in WAYS}
    with Metered(SETUP) as kernel:
        for rows in (50, *[ROWS] * ROUNDS):  # the first round loads the libraries
            for name, way in WAYS.items():
                code = f"await {way.format(rows)}"
                spent[name].append(kernel.measure(code, closes_its_widgets=False)[2])
    for name, seconds in spent.items():
        yield name, f"{median(seconds[1:]) / ROWS * 1000:.1f} ms of CPU for a row"


def batch_memory():
    spent = []
    for rows in (10_000, 100_000):
        with Metered(_ONLY_OURS, _LABEL.format(50)) as kernel:
            spent.append(kernel.measure(_LABEL.format(rows))[2])
            # getrusage would give the peak of this process, which the kernel was forked from.
            status = Path(f"/proc/{kernel.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
    yield (
        "100,000 short rows, from a frame to a frame",
        f"{peak / 1e6:.0f} MB at the peak; {spent[1] / spent[0]:.1f} times the CPU of 10,000",
    )


_ONLY_OURS = "import os, pandas\nfrom niu_jupyter import ask_many"
_LABEL = """rows = pandas.DataFrame({{"row": range({})}})
where = {{"model": "bench", "base_url": os.environ["NIU_BASE_URL"], "concurrency": 50}}
results = ask_many('{{"size": 80, "row": {{{{ row }}}} }}', rows=rows, **where)
assert set(results.to_frame().niu_status) == {{"completed"}}"""
