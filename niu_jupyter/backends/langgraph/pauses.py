"""Turns a graph's interrupts into cards, and their decisions into the values that it resumes with.

An interrupt holds the same value here as when a server passes it on, so AG-UI's reading is used.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...core.turn.replies import may_mean_no
from ..agui import frameworks
from ..agui.asking import interrupts
from ..in_kernel.progress import Progress
from ..payloads import cleaned
from .history import as_json


class _TypedNo(str):
    """A typed no. It equals its text, and is false, so `if interrupt("Go ahead?"):` stops."""

    def __bool__(self) -> bool:
        return False


async def answers_to(paused: Sequence[Any], progress: Progress) -> dict[str, Any]:
    """Have the interrupts decided, and return each one's answer by its id."""
    read = [interrupts.read(_as_given(each), progress) for each in paused]
    cards = [card for each in read for card in each.cards]
    # Here a typed no can be made false, so it need not be refused.
    cards = [replace(card, ask=replace(card.ask, text_may_mean_yes=False)) for card in cards]
    replies, _ = await progress.decide(cards, [])
    answers = {}
    for each in read:
        own, replies = replies[: len(each.cards)], replies[len(each.cards) :]
        answer = each.answer(own).get("payload")
        is_typed = own[0].content is answer and isinstance(answer, str)
        is_a_typed_no = is_typed and may_mean_no(str(answer))
        answers[each.id] = _TypedNo(answer) if is_a_typed_no else answer
    return answers


def _as_given(interrupt: Any) -> dict[str, Any]:
    raw = {"id": interrupt.id, "response_schema": getattr(interrupt, "response_schema", None)}
    return frameworks.of_pause(cleaned(as_json({"value": interrupt.value, "rawEvent": raw})))
