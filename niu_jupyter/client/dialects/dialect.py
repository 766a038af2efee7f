"""What a protocol must provide, and the parts that both protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from ...core import limits
from ...core.errors import UsageError
from ...core.turn.actions import Ask, Reply
from ...core.turn.events import Ended, Event, Message, MessageId
from ..transport import payloads
from ..transport.http import Http

Emit = Callable[[Event | Ask], None]

# Reading pauses this often, so that a click or a repaint gets its turn during a burst.
EVENTS_PER_SLICE = 64

# A retry's key begins with the chosen one and this, so that the chosen key finds the retry too.
RETRY_MARK = ":retry:"


@dataclass(frozen=True)
class Request:
    prompt: str
    permission_mode: str | None = None  # None is "manual" wherever there are approvals
    metadata: Mapping[str, Any] = field(default_factory=dict)
    stream: bool = True
    chosen_key: str | None = None
    random_key: str = field(default_factory=lambda: str(uuid4()))

    @property
    def key(self) -> str:
        return self.chosen_key or self.random_key

    def with_new_key(self) -> "Request":
        chosen = self.chosen_key or self.random_key.rpartition(RETRY_MARK)[0]
        key = f"{chosen}{RETRY_MARK}{uuid4()}" if chosen else str(uuid4())
        return replace(self, chosen_key=None, random_key=key)


class Dialect(ABC):
    # Whether a turn is a thing on the server that can be decided on, cancelled and found again.
    tracks_turns: bool
    unconfirmed_warning: str

    def __init__(self, http: Http) -> None:
        self.http = http
        self.wire = http.profile.wire

    @abstractmethod
    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        """What `send` would post."""

    @abstractmethod
    async def send(self, chat_id: str | None, request: Request, emit: Emit) -> Ended:
        """Run one turn, emitting all but its terminal event."""

    async def new_chat(self) -> str | None:
        """A new chat's id, or None where the first turn makes the chat."""
        return None

    async def decide(self, chat_id: str, ask: Ask, reply: Reply) -> None:
        raise UsageError("This protocol has no approvals.")

    async def cancel(self, chat_id: str, message_id: MessageId | None) -> None:
        raise UsageError("NDJSON has no cancel call. %niu history shows how the turn ended.")

    async def history(self, chat_id: str) -> list[Message]:
        messages: list[Message] = []
        cursors: set[str] = set()
        query = None
        while len(cursors) < limits.HISTORY_PAGES:
            page = await self.http.fetch("history", chat_id=chat_id, query=query)
            rows = self.wire.unwrapped(page)
            rows = rows if isinstance(rows, list) else self.wire.get(rows, "messages")
            if not isinstance(rows, list):
                advice = "Check paths.history and read.messages in the profile."
                raise payloads.unreadable("The history is not a list of messages.", advice)
            messages += map(self.message, payloads.records(rows))
            cursor = payloads.text(self.wire.get(page, "next_cursor"))
            if not cursor:
                return messages
            if cursor in cursors:
                advice = "Check send.cursor in the profile."
                raise payloads.unreadable("The history gives the same page again.", advice)
            cursors.add(cursor)
            query = {self.wire.send["cursor"]: cursor}
        raise limits.too_large("The history", limits.HISTORY_PAGES, "pages")

    def message(self, row: dict[str, Any]) -> Message:
        return Message(
            id=payloads.identifier(self.wire.get(row, "id")),
            role=payloads.text(self.wire.get(row, "role")).lower(),
            content=payloads.text(self.wire.get(row, "content")),
            created_at=payloads.text(self.wire.get(row, "created_at")) or None,
            usage=payloads.mapping(row.get("usage")),
        )
