"""Decides each ask of a turn, and guarantees that its reply is sent once.

`open` takes an ask from the backend and tries the user's rules. If none decides it, the turn is
deferred (with `defer=True`), or the ask goes to a person, or with nobody there it is rejected.
Every reply, whoever gives it, leaves through `send`.

A call is checked for being a repeat at three points:

1. In `open`, so that its card can say so.
2. In `send`, because an edit or a later approval may have made it one. This raises `Repeat`,
   and the ask stays open. It is what stops `allow` and `on_action` from approving a repeat.
3. In `_post`, under the journal's file lock, since another process may just have approved it.

All of it runs on the loop, so two deciders cannot race: the first one wins.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...backends.base import Post
from ...backends.tapes import Tapes, current
from ...core import moments
from ...core.calls.actions import Ask, Earlier, Reply
from ...core.calls.steps import LOCAL, ToolCall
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
from ...core.turn import effects, go_on, replies
from ...core.turn.events import Asked, Closed, Decided, Delivered, Notice, Referred
from ...core.turn.state import Asking
from ...runtime import host, loop
from ...runtime.threads import in_own_thread
from ..ledger import LedgerLine
from ..shared_chat import SharedChat
from .options import Policy
from .resending import resending
from .source import TurnIO

if TYPE_CHECKING:
    from ..journaling.recording import Recording


@dataclass
class _Channel:
    """How one ask's reply gets to the agent."""

    post: Post | None
    delivered: asyncio.Future[Reply] = field(default_factory=asyncio.Future)
    last_sent: Reply | None = None  # with the passwords that the turn's state leaves out
    approval: LedgerLine | None = None  # the ledger's record of that reply


class Decisions:
    """The asks of one run, and the replies to them."""

    def __init__(
        self,
        io: TurnIO,
        chat: SharedChat,
        policy: Policy,
        recording: "Recording | None",
        tapes: Tapes,
    ) -> None:
        self.policy = policy
        self._tapes = tapes
        self.unattended = False
        self._io = io
        self._chat = chat
        self._recording = recording
        self._ledger = chat.connection.ledger
        self._page = host.page()
        self._channels: dict[str, _Channel] = {}  # by each ask's key
        self._sending: dict[str, asyncio.Task[ServiceError | None]] = {}

    def open(self, ask: Ask, post: Post | None) -> Awaitable[Reply]:
        """Register an ask and start the rules on it. Return a future of its delivered reply.

        The future raises `Deferral` if the turn is deferred at this ask.
        """
        if ask.key not in self._channels:
            if earlier := self._earlier(ask.tools):
                ask = replace(ask, approved_on=earlier.at, earlier=earlier, person_only=True)
            self._channels[ask.key] = _Channel(post)
            self._io.emit(Asked(ask))
            loop.submit(self._apply_rules(self._io.state.askings[ask.key]))
        return self._channels[ask.key].delivered

    def send(self, key: str, reply: Reply) -> Awaitable[ServiceError | None]:
        """Check a reply, record it and start to deliver it.

        Raise UsageError if the ask cannot take this reply. A failure to deliver is not raised: it
        is the result of the awaitable.
        """
        asking = self._io.state.askings[key]
        channel = self._channels.get(key)  # a played ask has none
        # The reply that was tried before, if there is one.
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
        if not reply.yes:
            reply = replace(reply, told=replies.for_the_agent(asking.ask, reply))
        self._channels[key].last_sent = reply
        # Added first, because the agent's next request can overtake the reply to this one.
        calls = tuple(self._approved(asking.ask, reply))
        digests = frozenset(call.digest for call in calls)
        entry = self._recording.entry_id if self._recording else ""
        approval = LedgerLine(digests, self._chat.id, reply.at, self._page, entry, calls)
        self._channels[key].approval = approval
        self._ledger.add(approval)
        self._io.emit(Decided(key, reply))
        self._sending[key] = asyncio.create_task(self._deliver(asking, reply))
        return asyncio.shield(self._sending[key])

    async def decide(self, key: str, reply: Reply) -> ServiceError | None:
        """Call `send` from a coroutine, which another thread can hand to the loop."""
        return await self.send(key, reply)

    def defer(self) -> None:
        """Defer the turn, if it has an open ask.

        The backend is awaiting the replies. One of those futures is made to raise `Deferral`, which
        the backend catches to end the turn as deferred.
        """
        waiting = [key for key, each in self._io.state.unsettled.items() if each.stage == "open"]
        if waiting and not self._io.stopping:
            self._io.emit(Closed())
            self._channels[waiting[0]].delivered.set_exception(Deferral())

    def take_back_the_deferred(self) -> None:
        """Forget the approvals that a deferred turn never acted on, so they make no repeat."""
        for asking in effects.deferred_asks(self._io.state):
            channel = self._channels.get(asking.ask.key)
            if channel and channel.approval and not asking.error:
                self._ledger.take_back(channel.approval)

    def leave_unattended(self) -> None:
        """Note that no person will decide, and settle the waiting asks. Any thread may call it."""

        async def decide_the_waiting() -> None:
            for asking in list(self._io.state.unsettled.values()):
                if asking.needs_person:
                    await self._decide_unattended(asking)

        if not self.unattended:
            self.unattended = True
            loop.submit(decide_the_waiting())

    async def settle(self, seconds: float) -> None:
        """Wait up to `seconds` for the replies that are still being delivered."""
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=seconds)

    def _refer(self, ask: Ask, approved_before: bool) -> None:
        """Leave the ask to a person, as a repeat if it is one by now."""
        earlier = self._earlier(ask.tools)
        self._io.emit(Referred(ask.key, approved_before, earlier.at if earlier else "", earlier))

    def _earlier(self, calls: Sequence[ToolCall]) -> Earlier | None:
        """Return the approval that makes one of these calls a repeat, if there is one."""
        calls = self._with_effects(calls)
        found = self._ledger.repeated_from(calls, self._chat.id, self._page, self._recording)
        if found or not go_on.is_one(self._io.state.opened.request.prompt):
            return found
        own = [channel.approval for channel in self._channels.values()]
        return self._ledger.alike_in(self._chat.id, [c for c in calls if c.code is None], own)

    def _approved(self, ask: Ask, reply: Reply) -> list[ToolCall]:
        """Return the calls with effects that a reply approves, both as asked and as edited."""
        return self._with_effects([*ask.tools, *ask.approved_by(reply)] if reply.yes else [])

    def _with_effects(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        return [call for call in calls if not call.is_among(self.policy.read_only)]

    def _refuse_a_misfit(self, ask: Ask, reply: Reply) -> None:
        """Raise UsageError if an edited input does not fit the user's function."""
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
        """Raise Repeat if the reply would approve a call that was approved before.

        It is checked again here, since an edit or another approval may have made it a repeat.
        """
        earlier = None if ask.approved_on else self._earlier([*ask.tools, *ask.approved_by(reply)])
        if earlier and self._earlier(ask.tools):
            self._refer(ask, approved_before=True)
        if at := ask.approved_on or (earlier and earlier.at):
            raise Repeat(
                f"The same call was approved on {moments.shown(at)}, so nothing was sent. "
                "To repeat its effect, use approve(repeat=True)."
            )

    async def _deliver(self, asking: Asking, reply: Reply) -> ServiceError | None:
        """Post a reply, emit how that went, and wake the backend if it arrived."""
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
        if reply.always and not error:
            self._chat.allowed.update(f"{call.server}/{call.name}" for call in asking.ask.tools)
            for later in list(self._io.state.unsettled.values()):
                if later.needs_person:
                    loop.submit(self._apply_the_chats_allowance(later))
        if not error and not (delivered := self._channels[key].delivered).done():
            delivered.set_result(reply)
        return error and self._chat.passwords.in_error(error)

    async def _post(self, ask: Ask, reply: Reply) -> None:
        """Store the reply in the journal, then send it. Undo an approval that never left."""
        channel = self._channels[ask.key]
        approval = channel.approval
        assert approval
        try:
            if self._recording and not self._io.stopping:
                unless_repeated = () if reply.may_repeat else self._approved(ask, reply)
                await self._recording.commit_decision(unless_repeated)
            if self._io.stopping:
                raise asyncio.CancelledError
            if channel.post:
                await resending(self._io, partial(channel.post, reply))
        except asyncio.CancelledError:
            self._ledger.take_back(approval)
            raise ServiceError("cancelled", "The turn ended first.").before_any_effect() from None
        except ServiceError as error:
            if not error.may_have_landed:
                self._ledger.take_back(approval)
            raise

    async def _apply_rules(self, asking: Asking) -> None:
        """Try read_only, allow, on_action and the chat's allowance; or else defer or ask."""
        ask = asking.ask
        policy = self.policy
        chat_id = self._chat.id
        is_marked = bool(ask.approved_on) or ask.approved_before
        approved_before = is_marked or self._ledger.is_approved_in(chat_id, ask.tools)
        if asking.stage != "open":
            return
        if ask.answerable and ask.covered_by(policy.read_only):
            await self._send_by_rule(ask, Reply(True, by="read_only"))
        elif ask.answerable and ask.covered_by(policy.allow | policy.read_only):
            await self._send_by_rule(ask, Reply(True, by="allow"))
        elif ask.answerable and policy.on_action and (ask.approved_on or not ask.person_only):
            await self._consult(asking, policy.on_action)
        await self._apply_the_chats_allowance(asking)
        if sending := self._sending.get(ask.key):
            await asyncio.wait([sending])
        is_to_be_deferred = policy.defer and not (
            ask.was_deferred or ask.covered_by(policy.allow_unattended)
        )
        if asking.stage == "open" and is_to_be_deferred:
            self.defer()
        needs_no_warning = self.unattended or asking.reply or approved_before or not ask.tools
        if asking.stage == "open" and not needs_no_warning:
            await self._ledger.recall(chat_id)
            approved_before = self._ledger.is_approved_in(chat_id, ask.tools)
        if asking.stage == "open":
            self._refer(ask, approved_before)
            if self.unattended:
                await self._decide_unattended(asking)

    async def _apply_the_chats_allowance(self, asking: Asking) -> None:
        """Approve a call to a tool that is allowed in this chat, unless it has had that input."""
        ask, opened = asking.ask, self._io.state.opened
        takes_no_rule = asking.error or opened.request.is_repair or opened.original
        if self._chat.allowed and ask.answerable and asking.stage == "open" and not takes_no_rule:
            is_again = self._ledger.is_approved_in(self._chat.id, self._with_effects(ask.tools))
            if not is_again and ask.covered_by(self._chat.allowed | self.policy.read_only):
                await self._send_by_rule(ask, Reply(True, by="always"))

    async def _consult(self, asking: Asking, decider: Callable[[TurnIO, str], None]) -> None:
        """Call the user's `on_action` in a thread of its own. If it fails, reject the ask."""
        ask = asking.ask
        try:
            await in_own_thread(decider, self._io, ask.key)
        except Repeat:  # the ask stays open for a person
            return
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            if asking.error:
                return
            said = one_line(described(error), 300)
            self._io.emit(Notice(f"callback {ask.id}", "callback_failed", {"error": said}))
            await self._send_by_rule(ask, Reply(False, by="on_action_failed"))

    async def _decide_unattended(self, asking: Asking) -> None:
        """Settle an ask with nobody there: approve by allow_unattended, or defer, or reject."""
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
            about: dict[str, Any] = {"asks": [ask.about]}
            if ask.approved_on:
                about["at"] = ask.approved_on
            code = "not_again" if ask.approved_on else "nobody_there"
            self._io.emit(Notice(f"unattended {ask.id}", code, about))
            await self._send_by_rule(ask, Reply(False, by="nobody"))
        if asking.stage == "open" and asking.error:
            said = f"The decision on {ask.subject} was not delivered. {asking.error.message}"
            self._io.stop(ServiceError("decision_failed", said, asking.error.advice))

    async def _send_by_rule(self, ask: Ask, reply: Reply) -> None:
        with suppress(UsageError):  # someone else was first, or it is a repeat
            await self.send(ask.key, reply)
