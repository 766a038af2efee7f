"""Decides the actions that need no person, and those for which there is none."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..core.actions import NO, QUESTION, TOOL, Reply
from ..core.errors import ServiceError, UsageError
from ..core.events import Notice
from ..core.secrets import masked
from ..core.text import one_line
from .action import Action, Pending

if TYPE_CHECKING:
    from .run import Run

Decider = Callable[[Action], bool | None]


@dataclass(frozen=True)
class Policy:
    allow: frozenset[str] = frozenset()
    allow_unattended: frozenset[str] = frozenset()
    on_action: Decider | None = None


async def screen(run: "Run", pending: Pending) -> None:
    """Apply the user's rules to a new action, and pass on what they leave open."""
    ask, policy = pending.ask, run.policy
    if ask.answerable and ask.covered_by(policy.allow):
        await _send(pending, Reply(True, by="--allow"))
    elif ask.answerable and policy.on_action:
        await _consult(run, pending, policy.on_action)
    await pending.settle(run.conversation.connection.profile.idle_timeout)
    if pending.stage == "open":
        pending.for_person = True
        if run.unattended:
            await decide_unattended(run, pending)
        run.actions_changed()


async def decide_unattended(run: "Run", pending: Pending) -> None:
    ask = pending.ask
    if not ask.answerable:
        message = f"The agent waits for {one_line(ask.kind, 60)!r}, which this client cannot give."
        run.stop(ServiceError("unknown_action", message, "Ask in the service's own UI."))
        return
    if pending.error:
        pass  # a rule has decided and its POST failed; nothing is sent again unasked
    elif ask.covered_by(run.policy.allow_unattended):
        await _send(pending, Reply(True, by="--allow-unattended"))
    elif pending.stage == "open":
        note = f"{NO[ask.kind][1].capitalize()} {ask.subject}: nobody is here to decide."
        if ask.kind == TOOL and ask.tools:
            note += (
                f" To approve it in such runs: --allow-unattended {ask.subject.replace(' ', '')}"
            )
        run.emit(Notice(f"unattended {ask.id}", note))
        await _send(pending, Reply(False, by="unattended"))
    if pending.stage == "open" and pending.error:
        message = f"The decision on {ask.subject} was not delivered. {pending.error.message}"
        run.stop(ServiceError("decision_failed", message, pending.error.advice))


async def _consult(run: "Run", pending: Pending, decider: Decider) -> None:
    action = Action(pending, by="callback")

    def decide() -> None:
        verdict = decider(action)
        if verdict is True and action.open:
            action.submit() if action.kind == QUESTION else action.approve()
        elif verdict is False and action.open:
            action.reject()

    try:
        await asyncio.to_thread(decide)  # the user's code may block
    except Exception as error:
        if not pending.error:
            said = one_line(masked(f"{type(error).__name__}: {error}"), 300)
            run.emit(Notice(f"callback {pending.ask.id}", f"on_action raised {said}"))
            await _send(pending, Reply(False, by="the callback failed"))


async def _send(pending: Pending, reply: Reply) -> None:
    with suppress(UsageError):  # someone else was first
        await asyncio.wrap_future(pending.send(reply))
