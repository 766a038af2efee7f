"""The fold of events into what is known about one turn."""

from dataclasses import dataclass, field
from typing import Any

from .. import limits
from ..errors import ServiceError
from .actions import Ask, Decision
from .events import Delta, Ended, Event, Image, MessageId, Notice, Started, Status, Steps
from .steps import StepTree


@dataclass
class TurnState:
    status: Status = "running"
    # A rewrite makes a new list, so a view that holds the old one can tell.
    fragments: list[str] = field(default_factory=list)
    steps: StepTree = field(default_factory=StepTree)
    images: list[Image] = field(default_factory=list)
    notices: dict[str, str] = field(default_factory=dict)
    asks: list[Ask] = field(default_factory=list)  # in order, decided or not
    decisions: list[Decision] = field(default_factory=list)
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
    # What the advice after a failure or a stop depends on.
    prompt: str = ""
    tracked: bool = False  # the server can cancel the turn, and find it by its key
    sent: bool = False  # it, or the turn that it replays, may have reached the server
    abandoned: bool = False  # it may go on there
    replayed: bool = False  # this is what the server has stored for it
    earlier_effects: dict[str, bool] = field(default_factory=dict)
    magic_flags: str | None = None  # those that reach its server; None if no magic sent it
    _length: int = 0

    @property
    def text(self) -> str:
        return "".join(self.fragments)

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "waiting")

    def apply(self, event: Event) -> None:
        if self.ended:
            return
        match event:
            case Delta():
                self._write(event.text, event.replace)
            case Steps():
                self.steps.merge(event.steps)
            case Started():
                self._identify(event)
                self.request_id = event.request_id or self.request_id
            case Image():
                self.images.append(event)
            case Notice(topic, ""):
                self.notices.pop(topic, None)
            case Notice(topic, text):
                self.notices[topic] = text
            case Ended():
                self._end(event)

    def _write(self, text: str, replace: bool) -> None:
        length = len(text) + (0 if replace else self._length)
        if length > limits.ANSWER_CHARACTERS:
            raise limits.too_large("The answer", limits.ANSWER_CHARACTERS, "characters")
        self._length = length
        if replace:
            self.fragments = [text]
        else:
            self.fragments.append(text)

    def _identify(self, event: Started | Ended) -> None:
        self.chat_id = self.chat_id or event.chat_id
        if event.message_id is not None:
            self.message_id = event.message_id

    def _end(self, event: Ended) -> None:
        # A turn that was cut short keeps what the user saw, even if the server stored none of it.
        if event.text or (event.text is not None and event.status == "completed"):
            self._write(event.text, replace=True)
        self.steps.merge(event.steps)
        self._identify(event)
        self.sources, self.usage, self.metadata = event.sources, event.usage, event.metadata
        self.anonymization, self.synthetic_ids = event.anonymization, event.synthetic_ids
        self.error = event.error
        if self.error:
            self.error.request_id = self.error.request_id or self.request_id
        self.status = event.status
