"""Random conversations give the provider the same requests as bare Pydantic AI does."""

import asyncio
import json
import random

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolDenied

from niu_jupyter import Chat
from niu_jupyter.backends.calling.functions import REJECTED
from tests.backends.in_kernel.test_agents import restart
from tests.support.providers import plan

MODELS = ["anthropic:claude-sonnet-4-6", "openai-chat:gpt-4o", "openai-responses:gpt-6.1-sol"]


def conversation(chance):
    numbers = iter(range(100))

    def step(is_last):
        tools = [] if is_last else chance.choices(["look_up", "mail"], k=chance.randint(1, 3))
        return {
            "think": chance.choice([None, "Let me see."]),
            "say": "Done." if is_last else chance.choice([None, "One moment."]),
            "calls": [[tool, {"number": next(numbers)}] for tool in tools],
            "fail": chance.choice([None, None, None, 429, 500, 529]),
        }

    rounds = (chance.randint(0, 2) for _ in range(3))
    return [plan(*(step(False) for _ in range(count)), step(True)) for count in rounds]


def as_lines(bodies):
    """So that a failure shows where two requests differ."""
    return json.dumps(bodies, indent=1, sort_keys=True).splitlines()


def shop(model, ran):
    agent = Agent(model, system_prompt="Be brief.", instructions="Be kind.")

    @agent.tool_plain
    def look_up(number: int) -> dict:
        ran.append(number)
        return {"number": number, "error": None}

    @agent.tool_plain(requires_approval=True)
    def mail(number: int) -> str:
        ran.append(number)
        return "sent"

    return agent


def is_approved(arguments):
    return arguments["number"] % 3 != 0


async def bare(agent, prompts):
    async def ignore(_, events):
        async for _event in events:
            pass

    messages = []
    options = {"output_type": [str, DeferredToolRequests], "event_stream_handler": ignore}
    for prompt in prompts:
        result = await agent.run(prompt, message_history=messages, **options)
        while isinstance(result.output, DeferredToolRequests):
            decided = {
                call.tool_call_id: is_approved(call.args_as_dict()) or ToolDenied(REJECTED)
                for call in result.output.approvals
            }
            result = await agent.run(
                message_history=result.all_messages(),
                deferred_tool_results=DeferredToolResults(approvals=decided),
                **options,
            )
        messages = result.all_messages()


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 8))]
)
@pytest.mark.parametrize("how", ["live", "restarted", "deferred"])
@pytest.mark.parametrize("name", MODELS)
def test_the_provider_gets_the_same_requests(providers, tmp_path, name, how, seed):
    prompts = conversation(random.Random(seed))
    ran_bare, ran = [], []
    asyncio.run(bare(shop(name, ran_bare), prompts))
    expected = providers.start_over()
    rule = {"on_action": lambda card: is_approved(card.tools[0].input)}
    for upto in [3] if how == "live" else [1, 2, 3]:
        for last in [{"defer": True}, rule] if how == "deferred" else [rule]:
            restart()
            chat = Chat(agent=shop(name, ran), journal=tmp_path / "j.niu.jsonl")
            for prompt in prompts[: upto - 1]:
                chat.ask(prompt, **rule)
            turn = chat.ask(prompts[upto - 1], **last)
        turn.raise_for_status()
    assert as_lines(providers.bodies) == as_lines(expected)
    assert sorted(ran) == sorted(ran_bare)
