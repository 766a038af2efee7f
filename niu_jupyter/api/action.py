"""One decision that a turn waits for, and the guarantee that it is sent once."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Literal

from ..client.transport import loop
from ..client.transport.interrupts import Finish, uninterrupted
from ..core import forms
from ..core.errors import ServiceError, UsageError, described
from ..core.turn.actions import PLAN, QUESTION, TOOL, Ask, Decision, Reply
from ..core.turn.steps import ToolCall

Stage = Literal["open", "sending", "decided", "retired"]


class Pending:
    """The state of an action, shared by its card, the policy and the public Action."""

    def __init__(
        self, ask: Ask, post: Callable[[Reply], Awaitable[None]], changed: Callable[[], None]
    ) -> None:
        self.ask = ask
        self.fields = forms.fields_of(ask.schema)
        self.stage: Stage = "open"
        self.for_person = False  # no rule decided it
        self.reply: Reply | None = None  # set while it has reached the server, or may have
        self.error: ServiceError | None = None
        self.sending: Future[None] | None = None
        self._post, self._changed = post, changed
        self._closed = False
        self._lock = threading.Lock()

    @property
    def unsettled(self) -> bool:
        return self.stage in ("open", "sending")

    @property
    def takes_free_text(self) -> bool:
        return self.ask.kind == QUESTION and self.ask.schema is None and not self.ask.url

    @property
    def decision(self) -> Decision | None:
        return Decision(self.ask, self.reply, self.stage == "decided") if self.reply else None

    def answer(self, content: Mapping[str, Any] | str | None) -> Reply:
        """A checked reply to a question."""
        if self.takes_free_text:
            if not isinstance(content, str) or not content.strip():
                raise UsageError("This question needs an answer in words.")
            return Reply(True, content=content)
        if isinstance(content, str):
            raise UsageError("This question takes a dict with the form's fields, not text.")
        if content is not None and not isinstance(content, Mapping):
            raise UsageError("This question takes a dict with the form's fields.")
        checked, problems = forms.check(self.fields, content or {})
        if problems:
            raise UsageError(" ".join(problems))
        return Reply(True, content=None if self.ask.schema is None else checked)

    def send(self, reply: Reply) -> Future[None]:
        """Post the reply, from any thread. Of two callers only the first gets through."""
        reply = replace(
            reply,
            feedback=_json_copy(reply.feedback, "feedback"),
            content=_json_copy(reply.content, "answer"),
        )
        if reply.feedback and self.ask.kind != PLAN:
            raise UsageError("Only a plan takes feedback.")
        with uninterrupted(), self._lock:
            if not self.ask.answerable:
                raise UsageError("This client cannot answer that request. Cancel the turn.")
            if self.stage != "open":
                raise UsageError("This action is already decided, or its turn is over.")
            if self.reply and self.reply != reply:
                raise UsageError("The first decision may have arrived, so only it can be sent.")
            in_doubt = self.reply is not None
            self.stage, self.reply, self.error = "sending", reply, None
            self.sending = sending = Finish()
            loop.submit(self._deliver(reply, in_doubt, sending))
            return sending

    def retire(self) -> None:
        with self._lock:
            self._closed = True
            if self.stage == "open":
                self.stage = "retired"

    async def settle(self, seconds: float | None) -> None:
        if self.stage == "sending" and self.sending:
            await asyncio.wait([asyncio.wrap_future(self.sending)], timeout=seconds)

    async def _deliver(self, reply: Reply, in_doubt: bool, sending: Finish) -> None:
        error = None
        try:
            self._changed()
            await self._post(reply)
        except ServiceError as failure:
            # After a send in doubt, "already decided" means that the first one did arrive.
            error = None if in_doubt and failure.status == 409 else failure
        except Exception as bug:  # it must not leave the action sending for good
            error = ServiceError("client_error", described(bug), "Please report it.")
        with self._lock:
            self.error = error
            self.stage = "decided" if not error else "retired" if self._closed else "open"
            if error and not in_doubt and (error.status == 409 or not error.may_have_landed):
                self.reply = None
        try:
            self._changed()
        finally:
            sending.set_result(None)


def _json_copy(value: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The {what} must be text or JSON. {error}. Nothing was sent.") from None


class Action:
    """Something that the agent waits for. Each method posts the decision, once."""

    type: ClassVar[str] = "action"

    def __init__(self, pending: Pending, by: str = "") -> None:
        self._pending, self._by = pending, by

    @property
    def id(self) -> Any:
        return deepcopy(self._pending.ask.id)

    @property
    def kind(self) -> str:
        """tool_approval, plan_approval, elicitation, auth_required, or a kind we do not know."""
        return self._pending.ask.kind

    @property
    def payload(self) -> Any:
        """A copy of the request as the server sent it."""
        return deepcopy(self._pending.ask.payload)

    @property
    def tools(self) -> tuple[ToolCall, ...]:
        return deepcopy(self._pending.ask.tools)

    @property
    def open(self) -> bool:
        return self._pending.stage == "open"

    def approve(self, feedback: str = "") -> None:
        """Let the tools run, or the plan go ahead."""
        if self.kind not in (TOOL, PLAN):
            raise UsageError(f"approve() is for tools and plans, and this is {self.kind}.")
        self._send(True, feedback)

    def reject(self, feedback: str = "") -> None:
        """Say no: reject a tool or plan, decline a question, or cancel a sign-in."""
        self._send(False, feedback)

    def submit(self, answer: Mapping[str, Any] | str | None = None) -> None:
        """Answer a question: a dict for a form, text where it has none, nothing for a link."""
        if self.kind != QUESTION:
            raise UsageError(f"submit() is for questions, and this is {self.kind}.")
        self._send(True, content=self._pending.answer(answer).content)

    def _send(self, yes: bool, feedback: str = "", content: Any = None) -> None:
        self._pending.send(
            Reply(yes, "" if feedback is None else feedback, content, self._by)
        ).result()
        if self._pending.error:
            raise self._pending.error

    def __repr__(self) -> str:
        return f"<Action {self.kind!r} {self._pending.ask.subject!r} {self._pending.stage}>"
