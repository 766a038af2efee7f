"""A batch on a plain model, beside bare Pydantic AI on the same server."""

import json

from .rig import Metered

SETUP = """
import asyncio, os
from niu_jupyter import ask_many
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

URL = os.environ["NIU_BASE_URL"]

def ours(prompts, most):
    assert not ask_many(prompts, model="bench", base_url=URL, concurrency=most).failed

async def only_the_output(agent, prompt):
    async with agent.run_stream(prompt) as result:
        await result.get_output()

async def every_event(agent, prompt):
    async with agent.run_stream_events(prompt) as events:
        assert [event async for event in events]

async def bare(prompts, most, read=only_the_output):
    agent = Agent(OpenAIChatModel("bench", provider=OpenAIProvider(base_url=URL, api_key="none")))
    slots = asyncio.Semaphore(most)

    async def ask(prompt):
        async with slots:
            await read(agent, prompt)

    await asyncio.gather(*map(ask, prompts))
"""
SECONDS = 0.5


def model_batch():
    for most in (8, 50):
        ours = _timed("ours({}, {})", most)
        bare = _timed("await bare({}, {})", most)
        yield (
            f"`ask_many` on a model, 1,000 prompts of {SECONDS} s, {most} at a time",
            f"{ours:.1f} s, {ours / bare:.2f} times bare Pydantic AI's {bare:.1f} s",
        )
    bare = _timed("await bare({}, {}, every_event)", most)
    yield (
        "… bare, reading every event as we do",
        f"{bare:.1f} s; we take {ours / bare:.2f} times that",
    )


def _timed(way, most):
    job = json.dumps({"size": 80, "before": SECONDS})
    with Metered(SETUP, way.format([json.dumps({"size": 8})], 1)) as kernel:
        return kernel.measure(way.format(f"[{job!r}] * 1_000", most))[0]
