"""Turns a graph's interrupts into cards, and their decisions into the values that it resumes with.

An interrupt holds the same value here as when a server passes it on, so AG-UI's reading is used.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...core.calls.actions import CONFIRM
from ...core.errors import ServiceError
from ...core.turn.replies import may_mean_no
from ..agui import frameworks
from ..agui.asking import interrupts
from ..in_kernel.progress import Progress
from ..payloads import cleaned
from .history import as_json, unanswered


class _TypedNo(str):
    """A typed no. It equals its text, and is false, so `if interrupt("Go ahead?"):` stops."""

    def __bool__(self) -> bool:
        return False


def refuse_among_calls(state: Any, messages: Sequence[Any], asked_by: Container[str]) -> None:
    """Raise ServiceError if a tool has paused a node with several calls, such as a `ToolNode`."""
    is_from_a_tool = any(each.id in asked_by for each in state.interrupts)
    if not is_from_a_tool or len(unanswered(messages)) <= len(state.tasks):
        return
    said = (
        "A tool asked a question while its node ran several calls. After an answer, LangGraph "
        "would run them all again, and might give it to the wrong one. So it was not answered."
    )
    advice = (
        "Build the graph with create_agent, or bind its tools with parallel_tool_calls=False. "
        "Then start a new chat."
    )
    raise ServiceError("conflict", said, advice, next_step="new_chat")


async def answers_to(
    paused: Sequence[Any], progress: Progress, asked_by: Mapping[str, str], confirmed: set[str]
) -> dict[str, Any]:
    """Have the interrupts decided, and return each one's answer by its id.

    `asked_by` has the call in which each was raised. A call's first confirmation counts as its
    approval, so that a repeat is known. `confirmed` collects those calls.
    """
    read = [interrupts.read(_as_given(each), progress) for each in paused]
    cards = []
    for each in read:
        for card in each.cards:
            call = progress.named(asked_by.get(each.id, ""))
            if card.ask.kind == CONFIRM and call and call.id not in confirmed:
                confirmed.add(call.id)
                card = replace(card, ask=replace(card.ask, tools=(call.shown(),)))
            cards.append(card)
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
