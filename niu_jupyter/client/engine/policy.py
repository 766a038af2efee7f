"""Decides the actions that need no person, and those for which there is none."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...api.action import Action, Pending
from ...core.errors import ServiceError, UsageError, described
from ...core.text import one_line
from ...core.turn.actions import NO, QUESTION, TOOL, Reply
from ...core.turn.events import Notice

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
    await pending.settle(None)
    if pending.stage == "open" and not (run.unattended or pending.reply or ask.approved_before):
        approvals, chat_id = run.conversation.connection.approvals, run.conversation.id
        await approvals.recall(chat_id, ask)
        if pending.stage == "open":
            pending.ask = approvals.marked(chat_id, ask)
            run.state.asks[run.state.asks.index(ask)] = pending.ask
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

    failure: Future[str] = Future()

    def decide() -> None:
        try:
            _obey(action, decider(action))
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            failure.set_result(one_line(described(error), 300))
        else:
            failure.set_result("")

    # The user's code may block, and the loop's own few threads are needed to look up hosts.
    threading.Thread(target=decide, name="niu-on-action", daemon=True).start()
    if (said := await asyncio.wrap_future(failure)) and not pending.error:
        run.emit(Notice(f"callback {pending.ask.id}", f"on_action raised {said}"))
        await _send(pending, Reply(False, by="the callback failed"))


def _obey(action: Action, verdict: object) -> None:
    if verdict is None or not action.open:
        return
    if type(verdict).__name__ not in ("bool", "bool_"):  # NumPy's count too
        raise TypeError(f"Return True, False or None, not {type(verdict).__name__}.")
    if not verdict:
        action.reject()
    elif action.kind == QUESTION:
        action.submit()
    else:
        action.approve()


async def _send(pending: Pending, reply: Reply) -> None:
    with suppress(UsageError):  # someone else was first
        await asyncio.wrap_future(pending.send(reply))
