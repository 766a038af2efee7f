"""The public face of one thing that the agent waits for."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

from ..core import moments
from ..core.calls.actions import CONFIRM, PLAN, QUESTION, TOOL, Reply
from ..core.calls.steps import ToolCall
from ..core.errors import UsageError
from ..core.turn import replies
from ..engine.checks import CANNOT_DEFER
from ..runtime import loop, users_loop
from .handles import detached, inner_of
from .options import arguments

if TYPE_CHECKING:
    from .turn import Turn


class Action:
    """Something that the agent waits for: approval of tools or of a plan, or an answer.

    You get one from `turn.actions`, from `turn.events()`, or as the argument of `on_action`.
    `approve`, `reject` and `submit` each post the decision once, and raise ServiceError if that
    fails. A second decision raises UsageError.
    """

    type: ClassVar[str] = "action"

    def __init__(self, turn: "Turn", key: str, by: str = "code") -> None:
        self._turn = turn
        self._run = inner_of(turn).run
        self._state = inner_of(turn).record.state
        self._asking = self._state.askings[key]
        self._by = by

    @property
    def id(self) -> Any:
        """The server's own id for this action."""
        return deepcopy(self._asking.ask.id)

    @property
    def kind(self) -> str:
        """tool_approval, plan_approval, elicitation, yes_or_no, auth_required, or another."""
        return self._asking.ask.kind

    @property
    def payload(self) -> Any:
        """A copy of the request as the server sent it."""
        return deepcopy(self._asking.ask.payload)

    @property
    def tools(self) -> tuple[ToolCall, ...]:
        """Copies of the calls that one decision covers, each with `name`, `server` and `input`."""
        return deepcopy(self._asking.ask.tools)

    @property
    def open(self) -> bool:
        """Whether it can still be decided."""
        is_live = self._run and not self._run.stopping and not self._state.recorded_at
        return bool(is_live) and self._asking.stage == "open"

    @property
    def turn(self) -> "Turn":
        """The turn in which the agent asked this."""
        return self._turn

    @property
    def approved(self) -> bool | None:
        """True for a yes that reached the server or may have, False for a no, None if undecided."""
        return self._asking.reply.yes if self._asking.reply else None

    @property
    def by(self) -> str | None:
        """Who decided, such as click, table, code, allow, always, on_action or nobody. Or None."""
        return self._asking.reply.by.removesuffix("_failed") if self._asking.reply else None

    @property
    def at(self) -> datetime | None:
        """When it was decided, in UTC. None while it is undecided."""
        return moments.parsed(self._asking.reply.at) if self._asking.reply else None

    @property
    def repeats(self) -> datetime | None:
        """When the same call was approved before, in UTC. None unless this would be a repeat."""
        return moments.parsed(self._asking.ask.approved_on)

    def approve(
        self,
        feedback: str = "",
        *,
        input: Mapping[str, Any] | None = None,
        repeat: bool = False,
        always: bool = False,
    ) -> None:
        """Let the tools run, or the plan go ahead. Only a plan takes feedback.

        Where the server offers that, `input` takes the place of the call's whole input.
        A call that `repeats` an earlier one raises UsageError, unless `repeat` is True.
        `always` also approves that tool's later calls in this chat and this kernel, but no repeat.
        """
        if self.kind not in (TOOL, PLAN, CONFIRM):
            raise UsageError(f"approve() is for tools and plans, and this is {self.kind}.")
        reply = Reply(True) if input is None else replies.edited(self._asking.ask, input)
        reply = replace(reply, repeat=arguments.switch("repeat", repeat))
        reply = replace(reply, always=arguments.switch("always", always))
        self._send(replace(reply, feedback="" if feedback is None else feedback))

    def reject(self, feedback: str = "") -> None:
        """Say no: reject a tool or plan, decline a question, or cancel a sign-in.

        `feedback` tells the agent why. It raises UsageError where a server has no place for that.
        """
        self._send(Reply(False, "" if feedback is None else feedback))

    def submit(self, answer: Mapping[str, Any] | str | None = None) -> None:
        """Answer a question: a dict for a form, text where it has none, nothing for a link.

        A form's answer is checked against its schema first, and omitted fields take their default.
        """
        if self.kind != QUESTION:
            raise UsageError(f"submit() is for questions, and this is {self.kind}.")
        self._send(replies.answer(self._asking.ask, answer))

    def defer(self) -> None:
        """End the turn as `deferred`. Asking the same again resumes it here, with no request."""
        if self._state.status == "deferred":
            return
        if not (self._run and self._run.can_defer):
            raise UsageError(CANNOT_DEFER)
        if not self.open:
            raise replies.too_late()
        self._run.defer()

    def _send(self, reply: Reply) -> None:
        """Deliver a decision. For a recorded turn, only check that it is the recorded one."""
        if self._state.recorded_at:
            if self._run:
                self._run.finished.wait()
            as_stored = replies.without_passwords(self._asking.ask, reply)
            if self._asking.reply and self._asking.reply.says_the_same(as_stored):
                return  # the program that decided it is being run again
            raise UsageError("This turn is recorded with another decision. Ask with fresh=True.")
        if not self._run:
            raise detached()
        deciding = self._run.decisions.decide(self._asking.ask.key, replace(reply, by=self._by))
        if error := loop.run(deciding):
            raise error

    def __repr__(self) -> str:
        return f"<Action {self.kind!r} {self._asking.ask.subject!r} {self._asking.stage}>"


Decider = Callable[[Action], bool | Awaitable[bool | None] | None]


def obey(action: Action, verdict: object) -> None:
    """Do what the user's `on_action` has returned."""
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


def consult(decider: Decider, run: Any, key: str) -> None:
    """Show one ask to the user's `on_action`, and do what it returns."""
    action = Action(run.handle, key, by="on_action")
    verdict = decider(action)
    obey(action, users_loop.run(verdict) if inspect.isawaitable(verdict) else verdict)
