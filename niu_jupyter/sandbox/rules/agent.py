"""The built-in agent. It has no model: the first rule that matches the prompt does the work."""

import re
from typing import Any

from ..turn import ServedTurn
from . import data_skills, faults, quotes, spanish, support_skills
from .speaker import Skill, Speaker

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

For real answers, choose a model with `%niu use`, or a server with `%niu connect`."""

NOTHING_FOUND = """\
Nothing in your library matches that. I have no model, so I can only quote the passage that shares \
most words with your question. For real answers, set `NIU_SANDBOX_MODEL_URL`."""

_GO_ON = re.compile(r"go on(?: with my request \((.*)\))?\s*(?:[.!]|$)", re.IGNORECASE)


class RuleAgent:
    """The built-in agent, which matches the prompt against rules and needs no model.

    It pauses `pace` seconds after each word, so that streaming can be watched.
    """

    model = "no model"

    def __init__(self, pace: float) -> None:
        self._pace = pace

    def notes_on(self, prompt: str, answer: str) -> list[dict[str, Any]]:
        """Return the order that a restored answer was about, so that a follow-up can mean it."""
        mention = re.search(r"(?i)(?:order|pedido) \*\*(\d+)", answer)
        return [{"order": mention[1]}] if mention else []

    async def respond(self, turn: ServedTurn) -> None:
        """Answer the turn: simulate a fault, go on with an earlier request, or apply a rule."""
        speaker = Speaker(turn, self._pace)
        turn.usage["prompt_tokens"] = len(turn.prompt.split())
        rows, turn.asked = quotes.split(turn.prompt)
        for row in rows:
            turn.quoted.append(ServedTurn(0, turn.chat_id, row["prompt"], turn.tools, ()))
            turn.quoted[-1].restore(row, self)
        if fault := faults.REQUEST.match(turn.asked):
            await faults.simulate(speaker, fault, _answer)
        elif request := _GO_ON.match(turn.asked):
            await _go_on(speaker, request[1] or "")
        else:
            await _answer(speaker, turn.asked)


async def _go_on(speaker: Speaker, quoted: str) -> None:
    """Redo the latest request that begins with the quoted words, skipping mails already sent."""
    earlier = speaker.turn.earlier
    requests = [past.asked for past in earlier if not _GO_ON.match(past.asked)]
    start = _letters(quoted.partition("…")[0])
    meant = [prompt for prompt in requests if _letters(prompt).startswith(start)]
    if not meant:
        await speaker.say("This chat has no such request to go on with.")
        return
    first = next(at for at, past in enumerate(earlier) if past.asked == meant[-1])
    speaker.already_sent = [mail for past in earlier[first:] for mail in past.effects]
    await _answer(speaker, faults.job(meant[-1]))


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text)


async def _answer(speaker: Speaker, prompt: str) -> None:
    rules: list[tuple[str, Skill]] = [*data_skills.RULES]
    if speaker.turn.tools.library.orders:
        rules += [*spanish.RULES, *support_skills.RULES]
    for pattern, skill in rules:
        if re.search(pattern, prompt, re.IGNORECASE):
            await skill(speaker, prompt)
            return
    if hits := await speaker.use("search_documents", query=prompt[:500]):
        best = hits[0]
        await speaker.say(f"From **{best['heading'] or best['file']}**:\n\n{best['text']}")
    else:
        await speaker.say(ABILITIES if speaker.turn.tools.library.orders else NOTHING_FOUND)
