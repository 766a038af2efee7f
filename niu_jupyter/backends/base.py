"""What a protocol must provide, and the parts that all protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from ..core import limits
from ..core.errors import UsageError
from ..core.turn.actions import Ask, Reply
from ..core.turn.events import Ended, Event, Feature, MessageId
from ..core.turn.history import Message
from ..core.turn.request import Request
from ..core.turn.state import TurnState
from . import payloads
from .http.client import Http

Post = Callable[[Reply], Awaitable[None]]

# Reading pauses this often, so that a click or a repaint gets its turn during a burst.
EVENTS_PER_SLICE = 64


class Toolbox(Protocol):
    """The user's functions that a turn offers."""

    def problem(self, name: str, arguments: Any) -> str:
        """Why these arguments do not fit, or ""."""

    def call(self, name: str, arguments: Any) -> tuple[str, bool, dict[str, str]]:
        """It blocks. The text for the agent, whether that is an error, and what of it was cut."""


class Sink(Protocol):
    """All that a dialect may do to a turn."""

    @property
    def toolbox(self) -> Toolbox | None: ...

    def emit(self, event: Event) -> None: ...

    def ask(self, ask: Ask, post: Post | None = None) -> Awaitable[Reply]:
        """Have it decided. Give `post` where a reply travels beside the stream, or else await."""


class Backend(ABC):
    title: str  # the protocol's name in a message
    features: tuple[Feature, ...]
    is_guessed = True  # its requests are not documented, so a server starts unconfirmed
    untried = "anything else"  # what the doctor cannot check

    def __init__(self, http: Http) -> None:
        self.http = http
        self.wire = http.profile.wire

    @abstractmethod
    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        """What `send` would post."""

    @abstractmethod
    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        """Run one turn, emitting all but its terminal event."""

    async def new_chat(self) -> str | None:
        """A new chat's id, or None where the first turn makes the chat."""
        return None

    def post_for(self, chat_id: str, message_id: MessageId | None, ask: Ask) -> Post | None:
        """What sends the reply, where that needs nothing of the stream that asked."""
        return None

    def restore(self, chat_id: str, request: Request, folded: Callable[[], TurnState]) -> None:  # noqa: B027
        """Where the client holds the chat: take in a turn that a journal has kept."""

    def take_over(self, chat_id: str, earlier: "Backend") -> None:  # noqa: B027
        """Where the client holds the chat: go on with it under corrected settings."""

    def check(self, request: Request) -> None:  # noqa: B027
        """Raise UsageError for a request that only this protocol cannot carry."""

    def users_metadata(
        self, returned: dict[str, Any], request: Request, key: str
    ) -> dict[str, Any]:
        """The metadata that came back, less what this client put into it."""
        return returned

    async def cancel(self, chat_id: str, message_id: MessageId | None) -> None:
        raise UsageError(f"{self.title} has no cancel call. %niu history shows how the turn ended.")

    async def history(self, chat_id: str) -> list[Message]:
        messages: list[Message] = []
        cursors: set[str] = set()
        query = first_query = dict(self.wire.bodies.get("history", {}))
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
                newest_first = self.wire.values.get("history_order") == "newest_first"
                return messages[::-1] if newest_first else messages
            if cursor in cursors:
                advice = "Check send.cursor in the profile."
                raise payloads.unreadable("The history gives the same page again.", advice)
            cursors.add(cursor)
            query = {**first_query, self.wire.send["cursor"]: cursor}
        raise limits.too_large("The history", limits.HISTORY_PAGES, "pages")

    def message(self, row: dict[str, Any]) -> Message:
        return Message(
            id=payloads.identifier(self.wire.get(row, "id")),
            role=self.wire.role(row),
            content=payloads.text(self.wire.get(row, "content")),
            created_at=payloads.text(self.wire.get(row, "created_at")) or None,
            usage=payloads.mapping(self.wire.get(row, "usage")),
        )
