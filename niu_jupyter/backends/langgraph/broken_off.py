"""Keeps a "Go on" from repeating what a graph has done.

LangGraph runs an unfinished node again, on the strength of any approval that it had been given.
"""

from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import StateUpdate

from ...core.calls.actions import CONFIRM, Ask
from ...core.errors import ServiceError
from ...core.turn import go_on
from ..calling.cards import Question
from ..in_kernel.chats import KernelChat, PastTurn
from ..in_kernel.progress import Progress
from . import history
from .graph import Graph


def tries_at(prompt: str, chat: KernelChat) -> list[PastTurn]:
    """Return the turns of the request that a "Go on" refers to, with any earlier "Go on"."""
    return [turn for turn in chat.turns if go_on.refers_to(prompt, turn.prompt)]


def refuse_to_start_over(tries: list[PastTurn]) -> None:
    """Raise ServiceError if going on from the graph's start would run finished nodes again."""
    if any(each.has_unseen_effects for each in tries):
        raise _refusal(
            "expired",
            "That request is finished, or the graph's checkpointer no longer holds it. So nothing "
            "was run. Its first prompt would run all the nodes again, also those that have acted.",
        )


async def confirm(nodes: list[str], progress: Progress) -> None:
    """Have a person confirm that these nodes run again, or raise ServiceError."""
    names = ", ".join(nodes)
    message = f"{names} broke off after an approval, and may have acted. Run it again?"
    ask = Ask("again", CONFIRM, message=message, approved_before=True, person_only=True)
    (reply,), _ = await progress.decide([Question(ask, None)], [])
    if not reply.yes:
        raise _refusal("conflict", f"{names} was not run again, since it may have acted already.")


async def leave_calls_to_the_model(
    graph: Graph, state: Any, messages: list[BaseMessage], had_a_yes: bool
) -> None:
    """Answer the calls that broke off with "may have run", so that no tool simply runs again."""
    tool_nodes = (graph.stock - graph.asking).intersection(state.next)
    only_wait = all(each.interrupts or each.result for each in state.tasks) and not had_a_yes
    if tool_nodes and not only_wait:
        # An update drops what the step's finished tasks have written, so it has to bring that.
        updates = [StateUpdate(each.result, each.name) for each in state.tasks if each.result]
        updates.append(StateUpdate({"messages": history.closing(messages, {})}, min(tool_nodes)))
        await graph.compiled.abulk_update_state(state.config, [updates])


def _refusal(code: str, said: str) -> ServiceError:
    advice = "Check what has been done, then ask for the rest in your own words."
    return ServiceError(code, said, advice, may_have_landed=False, next_step="new_chat")
