"""The base of the backends whose server keeps the chats, and serves their history in pages."""

from typing import Any

from ...config.profile import Profile
from ...core import limits
from ...core.chat.history import Message
from .. import payloads
from ..base import Backend
from .client import Http


class HttpBackend(Backend):
    """A backend whose server keeps the chats, and whose paths and fields the profile names."""

    is_guessed = True

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.http = Http(profile)
        self.wire = profile.wire

    @property
    def is_sandbox(self) -> bool:
        return self.http.is_sandbox

    async def close(self) -> None:
        await self.http.close()

    async def history(self, chat_id: str) -> list[Message]:
        """Fetch every page of a chat's history, and return its messages oldest first."""
        messages: list[Message] = []
        cursors: set[str] = set()
        query = dict(self.wire.bodies.get("history", {}))
        first_query = query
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
        """Return one row of the history as a message."""
        return Message(
            id=payloads.identifier(self.wire.get(row, "id")),
            role=self.wire.role(row),
            content=payloads.text(self.wire.get(row, "content")),
            created_at=payloads.text(self.wire.get(row, "created_at")) or None,
            usage=payloads.mapping(self.wire.get(row, "usage")),
        )
