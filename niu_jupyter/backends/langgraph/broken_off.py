"""Keeps a graph that goes on from its checkpoint from repeating the work that broke off.

LangGraph runs an unfinished node again, with any answer that its interrupt had been given.
"""

from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import StateUpdate

from ...core.errors import ServiceError
from ...core.turn.actions import CONFIRM, Ask
from ..calling.cards import Question
from ..in_kernel.progress import Progress
from . import history
from .graph import Graph

_ANSWER_TO_AN_INTERRUPT = "__resume__"  # the channel that a checkpoint keeps it in


async def approved_nodes(graph: Graph, state: Any) -> list[str]:
    """Return the user's own unfinished nodes that would run again on an earlier answer."""
    saved = await graph.compiled.checkpointer.aget_tuple(state.config)
    answered = {task for task, name, _ in saved.pending_writes if name == _ANSWER_TO_AN_INTERRUPT}
    own = (each for each in state.tasks if each.name in state.next and each.name not in graph.stock)
    return [each.name for each in own if each.id in answered]


async def confirm(nodes: list[str], progress: Progress) -> None:
    """Have a person confirm that these nodes run again, or raise ServiceError."""
    names = ", ".join(nodes)
    message = (
        f"{names} broke off after its question was answered, and may have acted. Run it again?"
    )
    ask = Ask("again", CONFIRM, message=message, approved_before=True, person_only=True)
    (reply,), _ = await progress.decide([Question(ask, None)], [])
    if not reply.yes:
        raise ServiceError(
            "conflict",
            f"{names} was not run again, since it may have acted already.",
            "Check what it did, then ask for the rest in your own words.",
        )


async def leave_calls_to_the_model(graph: Graph, state: Any, messages: list[BaseMessage]) -> None:
    """Answer the calls that broke off with "may have run", so that no tool simply runs again."""
    if tool_nodes := (graph.stock - graph.asking).intersection(state.next):
        # An update drops what the step's finished tasks have written, so it has to bring that.
        updates = [StateUpdate(each.result, each.name) for each in state.tasks if each.result]
        updates.append(StateUpdate({"messages": history.closing(messages, {})}, min(tool_nodes)))
        await graph.compiled.abulk_update_state(state.config, [updates])
