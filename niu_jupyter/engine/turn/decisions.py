"""Who decides each ask of a turn, and the guarantee that a reply is sent once.

All of it runs on the loop, so of two deciders the first is simply first.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ...backends.base import Post, Toolbox
from ...backends.tapes import Tapes, current
from ...core import moments
from ...core.errors import (
    Deferral,
    Misfit,
    Repeat,
    ServiceError,
    UsageError,
    client_error,
    described,
)
from ...core.text import one_line
from ...core.turn import effects, replies
from ...core.turn.actions import Ask, Reply
from ...core.turn.events import Asked, Closed, Decided, Delivered, Notice, Referred
from ...core.turn.state import Asking
from ...core.turn.steps import LOCAL, ToolCall
from ...runtime import host, loop
from ..shared_chat import SharedChat
from .resending import resending
from .source import Recording, TurnIO


@dataclass(frozen=True)
class Policy:
    allow: frozenset[str] = frozenset()
    allow_unattended: frozenset[str] = frozenset()
    # The user's function, given the turn and the ask's key. It may decide, and it may block.
    on_action: Callable[[TurnIO, str], None] | None = None
    toolbox: Toolbox | None = None
    # Tools that have no effect. It is not compared, since it holds even where nothing is asked.
    read_only: frozenset[str] = field(default=frozenset(), compare=False)
    defer: bool = False  # a new ask that no rule decides is kept for later


@dataclass
class _Channel:
    """How one ask's reply gets to the agent."""

    post: Post | None
    delivered: asyncio.Future[Reply] = field(default_factory=asyncio.Future)
    last_sent: Reply | None = None  # with the passwords that the turn's state leaves out


class Decisions:
    def __init__(
        self,
        io: TurnIO,
        chat: SharedChat,
        policy: Policy,
        recording: Recording | None,
        tapes: Tapes,
    ) -> None:
        self.policy = policy
        self._tapes = tapes
        self.unattended = False
        self._io = io
        self._chat = chat
        self._recording = recording
        self._page = host.page()
        self._channels: dict[str, _Channel] = {}  # by each ask's key
        self._approving: dict[str, Asking] = {}  # by each call's digest
        self._sending: dict[str, asyncio.Task[ServiceError | None]] = {}

    def open(self, ask: Ask, post: Post | None) -> Awaitable[Reply]:
        if ask.key not in self._channels:
            if at := self._approved_on(ask.tools):
                ask = replace(ask, approved_on=at, person_only=True)
            self._channels[ask.key] = _Channel(post)
            self._io.emit(Asked(ask))
            loop.submit(self._apply_rules(self._io.state.askings[ask.key]))
        return self._channels[ask.key].delivered

    def send(self, key: str, reply: Reply) -> Awaitable[ServiceError | None]:
        """Raises UsageError if the ask cannot take this reply. A failure to send is returned."""
        asking = self._io.state.askings[key]
        channel = self._channels.get(key)  # a played ask has none
        first = asking.reply and ((channel and channel.last_sent) or asking.reply)
        if first and asking.reply and asking.reply.says_the_same(reply):
            reply = replace(reply, content=first.content, feedback=first.feedback)
        reply = replace(
            replies.sendable(replace(asking, reply=first), reply), at=moments.now(), who=host.user()
        )
        if self._io.stopping:
            raise replies.too_late()
        self._refuse_a_misfit(asking.ask, reply)
        if reply.yes and not first and not reply.may_repeat:
            self._refuse_a_repeat(asking.ask, reply)
        self._channels[key].last_sent = reply
        self._approving |= {call.digest: asking for call in asking.ask.approved_by(reply)}
        self._io.emit(Decided(key, reply))
        self._sending[key] = asyncio.create_task(self._deliver(asking, reply))
        return asyncio.shield(self._sending[key])

    async def decide(self, key: str, reply: Reply) -> ServiceError | None:
        """`send`, in the form that another thread can hand to the loop."""
        return await self.send(key, reply)

    def defer(self) -> None:
        """One wait is ended, which ends the turn."""
        waiting = [key for key, each in self._io.state.unsettled.items() if each.stage == "open"]
        if waiting and not self._io.stopping:
            self._io.emit(Closed())
            self._channels[waiting[0]].delivered.set_exception(Deferral())

    def take_back_what_was_put_off(self) -> None:
        """An approval that a deferred turn never acted on makes no repeat."""
        approvals = self._chat.connection.approvals
        for asking in effects.put_off(self._io.state):
            if asking.ask.key in self._channels and asking.reply and not asking.error:
                approved = self._approved(asking.ask, asking.reply)
                approvals.take_back(self._chat.id, approved)
                approvals.forget_page(() if asking.ask.approved_on else approved)

    def leave_unattended(self) -> None:
        """From any thread: nobody will come to decide."""

        async def decide_the_waiting() -> None:
            for asking in list(self._io.state.unsettled.values()):
                if asking.needs_person:
                    await self._decide_unattended(asking)

        if not self.unattended:
            self.unattended = True
            loop.submit(decide_the_waiting())

    async def settle(self, seconds: float) -> None:
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=seconds)

    def _approved_on(self, calls: Sequence[ToolCall]) -> str:
        """When one of these calls was approved before, if that makes it a repeat. Or else ""."""
        approvals = self._chat.connection.approvals
        calls = self._with_effects(calls)
        found = [approvals.on_another_page(self._page, calls)]
        if self._recording and calls:
            # This turn's latest approvals may not have reached the journal yet.
            own = (self._approving[c.digest].reply for c in calls if c.digest in self._approving)
            found += [self._recording.approved_on(calls), *(r.at for r in own if r and r.yes)]
        return max(found)

    def _approved(self, ask: Ask, reply: Reply) -> list[ToolCall]:
        return self._with_effects([*ask.tools, *ask.approved_by(reply)] if reply.yes else [])

    def _with_effects(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        return [call for call in calls if not call.is_among(self.policy.read_only)]

    def _refuse_a_misfit(self, ask: Ask, reply: Reply) -> None:
        toolbox = self.policy.toolbox
        if not toolbox or reply.content is None:
            return
        for call in ask.approved_by(reply):
            if call.server == LOCAL:
                try:
                    toolbox.check(call.name, call.input)
                except Misfit as misfit:
                    raise UsageError(str(misfit)) from None

    def _refuse_a_repeat(self, ask: Ask, reply: Reply) -> None:
        """Checked as a reply leaves, since an edit or another approval may have made it one."""
        if not ask.approved_on and (at := self._approved_on(ask.tools)):
            self._io.emit(Referred(ask.key, True, at))
        if at := ask.approved_on or self._approved_on([*ask.tools, *ask.approved_by(reply)]):
            raise Repeat(
                f"The same call was approved on {moments.shown(at)}, so nothing was sent. "
                "To repeat its effect, use approve(repeat=True)."
            )

    async def _deliver(self, asking: Asking, reply: Reply) -> ServiceError | None:
        key = asking.ask.key
        error = None
        current.set(self._tapes)
        try:
            await self._post(asking.ask, reply)
        except ServiceError as failure:
            # After a send in doubt, "already decided" means that the first one did arrive.
            error = None if asking.sent_before and failure.status == 409 else failure
        except Exception as bug:  # it must not leave the ask sending for good
            error = client_error(bug)
        del self._sending[key]
        self._io.emit(Delivered(key, error))
        if not error and not (delivered := self._channels[key].delivered).done():
            delivered.set_result(reply)
        return error and self._chat.passwords.in_error(error)

    async def _post(self, ask: Ask, reply: Reply) -> None:
        chat_id = self._chat.id
        approvals = self._chat.connection.approvals
        # Noted first, because the agent's next request can overtake the reply to this one.
        approved = self._approved(ask, reply)
        approvals.add(chat_id, approved)
        approvals.note_page(self._page, approved, reply.at)
        try:
            if self._recording and not self._io.stopping:
                await self._recording.commit(unless_repeated=() if reply.may_repeat else approved)
            if self._io.stopping:
                raise asyncio.CancelledError
            if post := self._channels[ask.key].post:
                await resending(self._io, partial(post, reply))
        except asyncio.CancelledError:
            approvals.take_back(chat_id, approved)
            raise ServiceError("cancelled", "The turn ended first.").before_any_effect() from None
        except ServiceError as error:
            if not error.may_have_landed:
                approvals.take_back(chat_id, approved)
            raise

    async def _apply_rules(self, asking: Asking) -> None:
        """What they leave open goes to a person."""
        ask = asking.ask
        policy = self.policy
        chat_id = self._chat.id
        approvals = self._chat.connection.approvals
        approved_before = bool(ask.approved_on) or approvals.covers(chat_id, ask)
        if asking.stage != "open":
            return
        if ask.answerable and ask.covered_by(policy.read_only):
            await self._send_by_rule(ask, Reply(True, by="read_only"))
        elif ask.answerable and ask.covered_by(policy.allow | policy.read_only):
            await self._send_by_rule(ask, Reply(True, by="allow"))
        elif ask.answerable and policy.on_action and (ask.approved_on or not ask.person_only):
            await self._consult(asking, policy.on_action)
        if sending := self._sending.get(ask.key):
            await asyncio.wait([sending])
        is_for_later = policy.defer and not (
            ask.was_deferred or ask.covered_by(policy.allow_unattended)
        )
        if asking.stage == "open" and is_for_later:
            self.defer()
        if asking.stage == "open" and not (self.unattended or asking.reply or approved_before):
            await approvals.recall(chat_id, ask)
            approved_before = approvals.covers(chat_id, ask)
        if asking.stage == "open":
            self._io.emit(Referred(ask.key, approved_before, self._approved_on(ask.tools)))
            if self.unattended:
                await self._decide_unattended(asking)

    async def _consult(self, asking: Asking, decider: Callable[[TurnIO, str], None]) -> None:
        ask = asking.ask
        failure = Future[str]()

        def decide() -> None:
            try:
                with suppress(Repeat):  # which leaves it to a person
                    decider(self._io, ask.key)
            except BaseException as error:  # even sys.exit() must not leave the turn waiting
                failure.set_result(one_line(described(error), 300))
            else:
                failure.set_result("")

        # The user's code may block, and the loop's own few threads are needed to look up hosts.
        threading.Thread(target=decide, name="niu-on-action", daemon=True).start()
        if (said := await asyncio.wrap_future(failure)) and not asking.error:
            self._io.emit(Notice(f"callback {ask.id}", "callback_failed", {"error": said}))
            await self._send_by_rule(ask, Reply(False, by="on_action_failed"))

    async def _decide_unattended(self, asking: Asking) -> None:
        ask = asking.ask
        if not ask.answerable:
            said = f"The agent waits for {one_line(ask.kind, 60)!r}, which this client cannot give."
            self._io.stop(ServiceError("unknown_action", said, "Ask in the service's own UI."))
            return
        # With an error, a rule has decided and its POST failed. Nothing is sent again unasked.
        if not asking.error and ask.covered_by(
            self.policy.allow_unattended | self.policy.read_only
        ):
            await self._send_by_rule(ask, Reply(True, by="allow_unattended"))
        if not asking.error and asking.stage == "open" and (ask.was_deferred or self.policy.defer):
            self.defer()
        if not asking.error and asking.stage == "open":
            ask = asking.ask  # which may have turned out to be a repeat
            about = {"kind": ask.kind, "subject": ask.subject, "has_tools": bool(ask.tools)}
            if ask.approved_on:
                about = {"subject": ask.subject, "at": ask.approved_on}
            code = "not_again" if ask.approved_on else "nobody_there"
            self._io.emit(Notice(f"unattended {ask.id}", code, about))
            await self._send_by_rule(ask, Reply(False, by="nobody"))
        if asking.stage == "open" and asking.error:
            said = f"The decision on {ask.subject} was not delivered. {asking.error.message}"
            self._io.stop(ServiceError("decision_failed", said, asking.error.advice))

    async def _send_by_rule(self, ask: Ask, reply: Reply) -> None:
        with suppress(UsageError):  # someone else was first, or it is a repeat
            await self.send(ask.key, reply)
