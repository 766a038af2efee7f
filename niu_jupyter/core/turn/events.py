"""The vocabulary that both dialects translate into."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ..errors import ServiceError
from .steps import Step

Status = Literal["running", "waiting", "completed", "cancelled", "failed"]
MessageId = int | str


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
class Notice:
    """A line from the client to the user. It replaces the earlier one on its topic."""

    type: ClassVar[str] = "notice"
    topic: str
    text: str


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


Event = Started | Delta | Steps | Image | Notice | Ended


@dataclass(frozen=True, slots=True)
class Message:
    """One row of a chat's history."""

    id: MessageId | None
    role: str
    content: str
    created_at: str | None = None
    key: str | None = None  # the idempotency key, as it came back in the metadata
    ended: Ended | None = None  # None for a prompt, and for an answer that may still be running
    usage: dict[str, Any] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    running: bool = False

    @property
    def speaker(self) -> str:
        return {"user": "You", "assistant": "Agent"}.get(self.role, self.role)

    @property
    def status(self) -> Status | None:
        """None for a prompt, and where the server does not say."""
        if self.running:
            return "running"
        return self.ended.status if self.ended else None

    @property
    def trouble(self) -> str:
        """How an answer falls short, where the server says so."""
        if self.running:
            return "not finished"
        if not self.ended or self.ended.status == "completed":
            return ""
        return self.ended.status + (f" ({self.ended.error.code})" if self.ended.error else "")

    def record(self) -> dict[str, Any]:
        names = ("id", "role", "content", "created_at", "status")
        return {name: getattr(self, name) for name in names}
