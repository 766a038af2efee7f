"""All that can happen in a turn. Every event is plain data, and a turn is the log of them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ..errors import ServiceError
from .actions import Ask, Reply
from .request import Request
from .steps import Step

Status = Literal["running", "waiting", "completed", "cancelled", "failed", "deferred"]
MessageId = int | str
Effects = dict[str, bool]  # each tool's name, and whether it certainly ran
# What a protocol can do. With "lookup", its history tells how a turn ended.
Feature = Literal["approvals", "cancel", "keys", "metadata", "lookup", "tools", "files", "deferral"]


@dataclass(frozen=True, slots=True)
class Notice:
    """A line from the client to the user, which the view words. It replaces one on its topic."""

    type: ClassVar[str] = "notice"
    topic: str
    code: str = ""  # with none, the topic is cleared
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Original:
    """What was known of the turn that a replay repeats."""

    sent: bool = False
    message_id: MessageId | None = None
    found_key: str | None = None
    text: str = ""
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True, slots=True)
class Opened:
    """The first event: all that is known before anything is sent."""

    type: ClassVar[str] = "opened"
    request: Request
    features: tuple[Feature, ...] = ()
    notices: tuple[Notice, ...] = ()
    magic_flags: str | None = None  # those that reach its server; None if no magic sent it
    earlier_effects: Effects = field(default_factory=dict)  # of other tries at the same job
    original: Original | None = None
    journaled: bool = False
    schema: str = ""  # the name of the type that it was asked with
    is_gone_on_with: bool = False  # it did not complete, and a later turn has finished its job


@dataclass(frozen=True, slots=True)
class Recorded:
    """What follows comes from a journal, where it was recorded at this moment, or "" if not."""

    type: ClassVar[str] = "recorded"
    at: str


@dataclass(frozen=True, slots=True)
class Placed:
    """The chat and the kind of server, as far as they are known. "" is a chat yet to be made."""

    type: ClassVar[str] = "placed"
    chat_id: str | None = None
    sandbox: bool = False


@dataclass(frozen=True, slots=True)
class Sent:
    """Comes before the request leaves, and again if it turns out not to have arrived."""

    type: ClassVar[str] = "sent"
    may_have_arrived: bool = True


@dataclass(frozen=True, slots=True)
class Found:
    """The history holds earlier tries under the turn's key. `key` is that of the last."""

    type: ClassVar[str] = "found"
    key: str
    effects: Effects = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Started:
    type: ClassVar[str] = "start"
    chat_id: str | None = None
    message_id: MessageId | None = None
    request_id: str | None = None


@dataclass(frozen=True, slots=True)
class Delta:
    type: ClassVar[str] = "delta"
    text: str
    replace: bool = False


@dataclass(frozen=True, slots=True)
class Steps:
    type: ClassVar[str] = "steps"
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Image:
    type: ClassVar[str] = "image"
    url: str
    trusted: bool  # whether a browser may fetch it with no click


@dataclass(frozen=True, slots=True)
class HistorySnapshot:
    """Where the client holds the chat: this turn's messages so far, and the agent's state."""

    type: ClassVar[str] = "held"
    messages: list[dict[str, Any]] = field(default_factory=list)
    state: Any = None
    thread: str = ""  # the id that the chat can go on under, unless the server is owed an answer
    pause: dict[str, Any] | None = None  # of a deferred turn: all else that it needs to go on


@dataclass(frozen=True, slots=True)
class Asked:
    type: ClassVar[str] = "asked"
    ask: Ask


@dataclass(frozen=True, slots=True)
class Referred:
    """No rule has decided the ask with this key, so it is a person's."""

    type: ClassVar[str] = "referred"
    key: str
    approved_before: bool = False
    approved_on: str = ""  # set if it has become a repeat since it was asked


@dataclass(frozen=True, slots=True)
class Decided:
    """Comes before the reply leaves."""

    type: ClassVar[str] = "decided"
    key: str
    reply: Reply


@dataclass(frozen=True, slots=True)
class Delivered:
    """How sending the reply went."""

    type: ClassVar[str] = "delivered"
    key: str
    error: ServiceError | None = None


@dataclass(frozen=True, slots=True)
class Closed:
    """From here on nothing can be decided."""

    type: ClassVar[str] = "closed"


@dataclass(frozen=True, slots=True)
class Ended:
    type: ClassVar[str] = "end"
    status: Status
    text: str | None = None  # None keeps what has streamed
    error: ServiceError | None = None
    chat_id: str | None = None
    message_id: MessageId | None = None
    steps: tuple[Step, ...] = ()
    sources: list[dict[str, Any]] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    anonymization: Any = None
    synthetic_ids: bool = False
    seconds: float | None = None
    by_server: bool = True  # False where only this client has ended it
    has_unseen_effects: bool = False  # code has run that shows as no call, as a graph's node does
    could_not_decline: bool = False  # it was stopped because its question has no way to say no
    lacks_its_repair: bool = False  # its answer does not fit, and a brake held the repair back


Progress = Started | Delta | Steps | Image | Notice | HistorySnapshot
Deciding = Asked | Referred | Decided | Delivered | Closed
Event = Opened | Recorded | Placed | Sent | Found | Progress | Deciding | Ended
