"""The fold of events into what is known about one turn.

`TurnState.apply` is the only code that changes a state, and these are its rules:

- Nothing counts after `Ended`, and an event about an unknown ask is ignored.
- An ask goes from open to sending, and from there to decided or, if the send failed, back to open.
  A reply that may have arrived stays on record.
- `Closed` and `Ended` retire every ask. A sign-in is also retired when the turn goes on.
- The turn is "waiting" exactly while an ask is open or sending.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from .. import limits
from ..calls.actions import AUTH, NO, YES, Ask, Decision, Reply
from ..calls.code import CodeRun
from ..calls.steps import StepTree
from ..errors import ServiceError
from . import events
from .events import Effects, Event, Image, MessageId, Notice, Opened, Status
from .order import Kind, Place, can_follow, is_an_order_of
from .request import Request

Stage = Literal["open", "sending", "decided", "retired"]


@dataclass
class Asking:
    """The state of one ask: its stage, and the reply to it so far."""

    ask: Ask
    stage: Stage = "open"
    for_person: bool = False
    reply: Reply | None = None  # kept only if the reply has reached the server, or may have
    error: ServiceError | None = None  # why the last try at sending the reply failed
    sent_before: bool = False  # an earlier try may have arrived
    withdrawn: bool = False

    @property
    def unsettled(self) -> bool:
        return self.stage in ("open", "sending")

    @property
    def needs_person(self) -> bool:
        return self.for_person and self.stage == "open"

    @property
    def decision(self) -> Decision | None:
        return Decision(self.ask, self.reply, self.stage == "decided") if self.reply else None


@dataclass(slots=True)
class TurnState:
    """Everything known about one turn, derived from its events by `apply`."""

    opened: Opened = field(default_factory=lambda: Opened(Request("", random_key="")))
    status: Status = "running"
    # A rewrite makes a new list, so a view that holds the old one can tell.
    fragments: list[str] = field(default_factory=list)
    length: int = 0
    steps: StepTree = field(default_factory=StepTree)
    images: list[Image] = field(default_factory=list)
    code_runs: list[CodeRun] = field(default_factory=list)
    order: list[Place] = field(default_factory=list)
    notices: dict[str, Notice] = field(default_factory=dict)
    askings: dict[str, Asking] = field(default_factory=dict)  # by key, in the order asked
    unsettled: dict[str, Asking] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    closed: bool = False
    sources: list[dict[str, Any]] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    anonymization: Any = None
    error: ServiceError | None = None
    chat_id: str | None = None
    message_id: MessageId | None = None
    request_id: str | None = None
    synthetic_ids: bool = False
    sandbox: bool = False
    seconds: float | None = None
    sent: bool = False  # the request has reached the server, or may have
    ended_by_server: bool = False
    has_unseen_effects: bool = False
    could_not_decline: bool = False
    lacks_its_repair: bool = False
    recorded_at: str | None = None
    found_key: str | None = None
    held: events.HistorySnapshot | None = None
    earlier_effects: Effects = field(default_factory=dict)
    is_shrunk: bool = field(default=False, compare=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TurnState) and self._whole() == other._whole()

    def _whole(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return {**values, "fragments": self.text}  # ignore how the text was split into fragments

    @property
    def text(self) -> str:
        return "".join(self.fragments)

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "waiting")

    @property
    def abandoned(self) -> bool:
        """Whether the turn has ended here but may go on at the server."""
        return self.ended and self.sent and not self.ended_by_server

    @property
    def asks(self) -> list[Ask]:
        return [asking.ask for asking in list(self.askings.values())]

    @property
    def sought_key(self) -> str:
        """The idempotency key by which to look the turn up in the chat's history."""
        return self.found_key or self.opened.request.key

    def apply(self, event: Event) -> None:
        """Update the state with one event.

        Raises ServiceError, and changes nothing, if the answer would exceed its size limit.
        """
        if self.ended:
            return
        if self.is_shrunk:
            self._grow()
        match event:
            case events.Delta():
                self._write(event.text, event.replace)
                if self.unsettled and event.text:
                    self._withdraw_sign_ins()
            case events.Steps():
                self._merge(event)
            case Opened():
                self.opened = event
                self.earlier_effects = dict(event.earlier_effects)
                self.notices = {notice.topic: notice for notice in event.notices}
            case events.Recorded():
                self.recorded_at = event.at or None
            case events.Placed():
                self.chat_id = self.chat_id if event.chat_id is None else event.chat_id or None
                self.sandbox = event.sandbox
            case events.Sent():
                self.sent = event.may_have_arrived
            case events.Found():
                self.found_key = event.key
                self.earlier_effects |= event.effects
            case events.Started():
                self._identify(event)
                self.request_id = event.request_id or self.request_id
            case Image():
                self._place("image", len(self.images))
                self.images.append(event)
            case events.CodeRan(run):
                self._place("code", len(self.code_runs))
                self.code_runs.append(run)
            case events.HistorySnapshot():
                self.held = event
            case Notice(topic, ""):
                self.notices.pop(topic, None)
            case Notice(topic):
                self.notices[topic] = event
            case events.Asked(ask) if ask.key not in self.askings:
                self._ask(ask)
            case events.Referred() | events.Decided() | events.Delivered():
                if asking := self.unsettled.get(event.key):
                    self._advance(asking, event)
            case events.Closed():
                self._close()
            case events.Ended():
                self._end(event)

    def shrink(self) -> None:
        """Share its empty parts with all other turns, as a batch may keep 100,000.

        The next event gives it parts of its own again, so no other thread may be applying one.
        """
        for name in _NEVER_HANDED_OUT:
            if not getattr(self, name):
                setattr(self, name, getattr(_EMPTY, name))
        self.is_shrunk = True

    def _grow(self) -> None:
        for name in _NEVER_HANDED_OUT:
            if (part := getattr(self, name)) is getattr(_EMPTY, name):
                setattr(self, name, type(part)())
        self.is_shrunk = False

    def _write(self, text: str, replace: bool) -> None:
        length = len(text) + (0 if replace else self.length)
        if length > limits.ANSWER_CHARACTERS:
            raise limits.too_large("The answer", limits.ANSWER_CHARACTERS, "characters")
        self.length = length
        if replace:
            if self._last_cut and not text.startswith(self.text[: self._last_cut]):
                self.order = [Place(each.kind, each.index, 0) for each in self.order]
            self.fragments = [text]
        else:
            self.fragments.append(text)

    def _merge(self, event: events.Steps) -> None:
        known = len(self.steps)
        statuses = self.steps.merge(event.steps)
        is_an_act = any(step.tool_calls for step in event.steps)
        for index in range(known, len(self.steps)):
            self._place("step", index, is_an_act)
        if statuses - {"waiting", "pending"}:
            self._withdraw_sign_ins()

    @property
    def _last_cut(self) -> int:
        return self.order[-1].at if self.order else 0

    def _place(self, kind: Kind, index: int, is_an_act: bool = True) -> None:
        """Put it below the text so far, or above the last of that if it cannot be cut here."""
        at = self._last_cut
        if self.length > at and can_follow(self.text[at:], is_an_act):
            at = self.length
        self.order.append(Place(kind, index, at))

    def _identify(self, event: events.Started | events.Ended) -> None:
        self.chat_id = self.chat_id or event.chat_id
        if event.message_id is not None:
            self.message_id = event.message_id

    def _ask(self, ask: Ask) -> None:
        self._withdraw_sign_ins()
        asking = Asking(ask)
        self._place("ask", len(self.askings))
        self.askings[ask.key] = asking
        self.unsettled[ask.key] = asking
        self.status = "waiting"
        if self.closed:
            self._withdraw(asking)

    def _advance(self, asking: Asking, event: events.Deciding) -> None:
        match event, asking.stage:
            case events.Referred(_, approved_before, approved_on, earlier), "open":
                asking.ask = replace(asking.ask, approved_before=approved_before)
                if approved_on:
                    asking.ask = replace(
                        asking.ask, approved_on=approved_on, earlier=earlier, person_only=True
                    )
                asking.for_person = True
            case events.Decided(_, reply), "open" if asking.ask.kind in (YES if reply.yes else NO):
                asking.sent_before = asking.reply is not None
                asking.reply = reply
                asking.error = None
                asking.stage = "sending"
            case events.Delivered(_, None), "sending":
                self._settle(asking, "decided")
            case events.Delivered(_, ServiceError() as error), "sending":
                refused = error.status == 409 or not error.may_have_landed
                if refused and not asking.sent_before:
                    asking.reply = None
                asking.error = error
                asking.stage = "open"
                if asking.withdrawn:
                    self._settle(asking, "retired")

    def _withdraw_sign_ins(self) -> None:
        """Withdraw a pending sign-in, because the turn has continued.

        The user signs in to a connector in the service's own UI, and the only sign of that here is
        that the turn continues.
        """
        # Any ask withdraws the sign-ins before it, so only the last can be one.
        last = next(reversed(self.unsettled.values()), None)
        if last and last.ask.kind == AUTH:
            self._withdraw(last)

    def _close(self) -> None:
        self.closed = True
        for asking in list(self.unsettled.values()):
            self._withdraw(asking)

    def _withdraw(self, asking: Asking) -> None:
        asking.withdrawn = True
        if asking.stage == "open":
            self._settle(asking, "retired")

    def _settle(self, asking: Asking, stage: Stage) -> None:
        asking.stage = stage
        del self.unsettled[asking.ask.key]
        if decision := asking.decision:
            self.decisions.append(decision)
        self.status = "waiting" if self.unsettled else "running"

    def _end(self, event: events.Ended) -> None:
        text = event.text
        steps = event.steps
        original = self.opened.original
        if original and event.status != "completed" and not (text or self.length):
            # A replay that produced no text keeps the original turn's text and steps.
            text = original.text
            steps = steps or original.steps
        # A turn that was cut short keeps what the user saw, even if the server stored none of it.
        if text or (text is not None and event.status == "completed"):
            self._write(text, replace=True)
        known = len(self.steps)
        self.steps.merge(steps)
        self.order += [Place("step", at, self._last_cut) for at in range(known, len(self.steps))]
        if is_an_order_of(event.order, self.order, self.length):
            self.order = list(event.order)
        self._identify(event)
        if original and self.message_id is None:
            self.message_id = original.message_id
        self.closed = True
        for asking in list(self.unsettled.values()):
            self._settle(asking, "retired")
        self.decisions = [made for each in self.askings.values() if (made := each.decision)]
        self.notices.pop("progress", None)
        self.sources = event.sources
        self.usage = event.usage
        self.metadata = event.metadata
        self.anonymization = event.anonymization
        self.synthetic_ids = event.synthetic_ids
        self.seconds = event.seconds
        self.ended_by_server = event.by_server
        self.has_unseen_effects = event.has_unseen_effects
        self.could_not_decline = event.could_not_decline
        self.lacks_its_repair = event.lacks_its_repair
        self.error = event.error and event.error.with_request_id(self.request_id)
        self.status = event.status


_EMPTY = TurnState()
_NEVER_HANDED_OUT = (
    "steps",
    "images",
    "code_runs",
    "order",
    "notices",
    "askings",
    "unsettled",
    "decisions",
    "earlier_effects",
)
