"""The built-in agent. It has no model: the first rule that matches the prompt does the work."""

import re

from . import data_skills, faults, support_skills
from .speaker import Skill, Speaker
from .turn import Turn

ABILITIES = """\
I am the sandbox's agent. I have no model, so I follow a few rules. Try:

- *Where is order 8842? Tell the customer.* (a tool to approve)
- *Make a plan for the delayed orders.* (a plan)
- *Refund order 8840.* (a form)
- *Where is my order?* (a question)
- *Update the payment details.* (a link)
- *Book a call in my calendar.* (a connector)
- *What is the return policy?* (the library)
- *What is in the outbox?* or *Chart the orders.*
- *Summarise* a table, *write code* for it, or *classify:* a message
- *Count to 200*, or *Simulate a cut:* before any of these

For real answers, connect a server or give the sandbox a model with `NIU_SANDBOX_MODEL_URL`."""

NOTHING_FOUND = """\
Nothing in your library matches that. I have no model, so I can only quote the passage that shares \
most words with your question. For real answers, set `NIU_SANDBOX_MODEL_URL`."""


class RuleAgent:
    model = "no model"

    def __init__(self, pace: float) -> None:
        self._pace = pace

    async def respond(self, turn: Turn) -> None:
        speaker = Speaker(turn, self._pace)
        turn.usage["prompt_tokens"] = len(turn.prompt.split())
        if fault := faults.REQUEST.match(turn.prompt):
            await faults.simulate(speaker, fault[1].lower(), fault[2] or "Count to 12", _answer)
        else:
            await _answer(speaker, turn.prompt)


async def _answer(speaker: Speaker, prompt: str) -> None:
    rules: list[tuple[str, Skill]] = [*data_skills.RULES]
    if speaker.turn.tools.library.orders:
        rules += support_skills.RULES
    for pattern, skill in rules:
        if re.search(pattern, prompt, re.IGNORECASE):
            await skill(speaker, prompt)
            return
    if hits := await speaker.use("search_documents", query=prompt[:500]):
        best = hits[0]
        await speaker.say(f"From **{best['heading'] or best['file']}**:\n\n{best['text']}")
    else:
        await speaker.say(ABILITIES if speaker.turn.tools.library.orders else NOTHING_FOUND)
