"""A batch on a plain model, beside bare Pydantic AI on the same server."""

import json

from .rig import Metered

SETUP = """
import asyncio, os, time
from niu_jupyter import ask_many
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

URL = os.environ["NIU_BASE_URL"]

def ours(prompts, most):
    assert not ask_many(prompts, model="bench", base_url=URL, concurrency=most).failed

async def bare(prompts, most):
    agent = Agent(OpenAIChatModel("bench", provider=OpenAIProvider(base_url=URL, api_key="none")))
    slots = asyncio.Semaphore(most)

    async def ask(prompt):
        async with slots, agent.run_stream(prompt) as result:
            await result.get_output()

    await asyncio.gather(*map(ask, prompts))
"""


def model_batch():
    seconds = 0.5
    most = 50
    job = json.dumps({"size": 80, "before": seconds})
    times = []
    for way in ("ours", "await bare"):
        with Metered(SETUP, f"{way}(['{{\"size\": 8}}'], 1)") as kernel:
            timed = f"{way}([{job!r}] * 1_000, {most})"
            kernel.measure(f"began = time.monotonic(); {timed}; took = time.monotonic() - began")
            times.append(kernel.value("took"))
    result = (
        f"{times[0]:.1f} s, {times[0] / times[1]:.2f} times bare Pydantic AI's {times[1]:.1f} s"
    )
    yield f"`ask_many` on a model, 1,000 prompts of {seconds} s, {most} at a time", result
