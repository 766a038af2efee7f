"""The events that can happen in a turn. Each is plain data, and a turn is a log of them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ..calls.actions import Ask, Earlier, Reply
from ..calls.code import CodeRun
from ..calls.steps import Step
from ..errors import ServiceError
from .order import Place
from .request import Request

Status = Literal["running", "waiting", "completed", "cancelled", "failed", "deferred"]
MessageId = int | str
Effects = dict[str, bool]  # each tool's name, and whether it certainly ran
# What a protocol can do. With "lookup", its history tells how a turn ended.
Feature = Literal["approvals", "cancel", "keys", "metadata", "lookup", "tools", "files", "deferral"]


@dataclass(frozen=True, slots=True)
class Notice:
    """A message from this client to the user, stored as a code that the view puts into words.

    It replaces any earlier notice on the same topic.
    """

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
    magic_flags: str | None = None  # the flags to repeat in a follow-up; None if no magic sent it
    earlier_effects: Effects = field(default_factory=dict)  # of earlier attempts at this turn
    original: Original | None = None
    journaled: bool = False
    schema: str = ""  # the name of the type that the answer must have
    is_gone_on_with: bool = False  # it did not complete, and a later turn has finished its job
    read_only: tuple[str, ...] = ()  # the tools that the user says have no effect
    has_no_effects: bool = False  # it is a batch's row whose agent has no other tools


@dataclass(frozen=True, slots=True)
class Recorded:
    """The events that follow come from a journal, which recorded them at the time `at`.

    An empty `at` clears that mark.
    """

    type: ClassVar[str] = "recorded"
    at: str


@dataclass(frozen=True, slots=True)
class Placed:
    """Says which chat the turn is in, and whether its server is the sandbox.

    A `chat_id` of None leaves the chat unchanged, and "" means that it is yet to be created.
    """

    type: ClassVar[str] = "placed"
    chat_id: str | None = None
    sandbox: bool = False


@dataclass(frozen=True, slots=True)
class Sent:
    """The request is about to be sent. Emitted again, with False, if it did not arrive."""

    type: ClassVar[str] = "sent"
    may_have_arrived: bool = True


@dataclass(frozen=True, slots=True)
class Found:
    """The chat's history holds earlier attempts at this turn. `key` is the last one's key."""

    type: ClassVar[str] = "found"
    key: str
    effects: Effects = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Started:
    """The agent has started the turn, and has given whichever ids it knows."""

    type: ClassVar[str] = "start"
    chat_id: str | None = None
    message_id: MessageId | None = None
    request_id: str | None = None


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of the answer's text. With `replace`, it replaces all the text so far."""

    type: ClassVar[str] = "delta"
    text: str
    replace: bool = False


@dataclass(frozen=True, slots=True)
class Steps:
    """A report of the agent's steps, which may list all of them or only the changed ones."""

    type: ClassVar[str] = "steps"
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Image:
    """An image in the answer."""

    type: ClassVar[str] = "image"
    url: str
    trusted: bool  # whether a browser may fetch it with no click


@dataclass(frozen=True, slots=True)
class CodeRan:
    """A piece of the agent's code has run."""

    type: ClassVar[str] = "code"
    run: CodeRun


@dataclass(frozen=True, slots=True)
class HistorySnapshot:
    """This turn's messages so far and the agent's state, where the client keeps the history."""

    type: ClassVar[str] = "held"
    messages: list[dict[str, Any]] = field(default_factory=list)
    state: Any = None
    thread: str = ""  # the id that the chat can go on under, unless the server is owed an answer
    pause: dict[str, Any] | None = None  # whatever else a deferred turn needs to resume
    library: str = ""  # whose own messages these are. With none, they are AG-UI's.
    is_whole: bool = False  # they are the whole chat's, since the agent rewrote its history
    checkpoint: str = ""  # of a graph, in `thread`: where the next turn starts


@dataclass(frozen=True, slots=True)
class Asked:
    """The agent has asked for a decision."""

    type: ClassVar[str] = "asked"
    ask: Ask


@dataclass(frozen=True, slots=True)
class Referred:
    """No rule has decided the ask with this key, so a person has to."""

    type: ClassVar[str] = "referred"
    key: str
    approved_before: bool = False
    approved_on: str = ""  # set if it has become a repeat since it was asked
    earlier: Earlier | None = None


@dataclass(frozen=True, slots=True)
class Decided:
    """The ask with this key has a reply, which is about to be sent."""

    type: ClassVar[str] = "decided"
    key: str
    reply: Reply


@dataclass(frozen=True, slots=True)
class Delivered:
    """The reply to the ask with this key was delivered, or failed to be with `error`."""

    type: ClassVar[str] = "delivered"
    key: str
    error: ServiceError | None = None


@dataclass(frozen=True, slots=True)
class Closed:
    """The turn accepts no more decisions."""

    type: ClassVar[str] = "closed"


@dataclass(frozen=True, slots=True)
class Ended:
    """The last event: how the turn ended, with its final text, steps and usage."""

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
    order: tuple[Place, ...] = ()  # only where it is stored, since its deltas are merged there


Progress = Started | Delta | Steps | Image | CodeRan | Notice | HistorySnapshot
Deciding = Asked | Referred | Decided | Delivered | Closed
Event = Opened | Recorded | Placed | Sent | Found | Progress | Deciding | Ended
