"""The base request handler, and the routes common to both protocols."""

import asyncio
import hmac
import json
from collections.abc import Callable
from typing import Any, NoReturn

from tornado.iostream import StreamClosedError
from tornado.web import Finish, RequestHandler

from .chats import Service, StoredChat
from .turn import ServedTurn

HISTORY_PAGE = 20


class Handler(RequestHandler):
    """The base of every route. It checks the token, reads the body and streams turns."""

    @property
    def service(self) -> Service:
        """The state that all routes share."""
        service: Service = self.settings["service"]
        return service

    def set_default_headers(self) -> None:
        """Name the server, and ask proxies not to buffer the response."""
        self.set_header("Server", "niu-sandbox")
        self.set_header("X-Accel-Buffering", "no")  # or nginx holds a card back until the end

    def compute_etag(self) -> None:
        """Turn off Tornado's ETags, so that no request is answered with a 304."""

    def prepare(self) -> None:
        """Refuse a request that does not carry the sandbox's token."""
        given = self.request.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {self.service.token}".encode()):
            self.refuse(401, "The sandbox needs the token that it printed when it started.")

    def refuse(self, status: int, message: str) -> NoReturn:
        """End the request with this HTTP status and error message."""
        self.set_status(status)
        raise Finish({"error": {"message": message}})

    def field(self, name: str, kind: type, default: Any = ...) -> Any:
        """Return one field of the JSON body, checking its type. With no default it is required."""
        if not hasattr(self, "_fields"):
            try:
                self._fields = json.loads(self.request.body)
            except (ValueError, RecursionError):
                self._fields = None
        if not isinstance(self._fields, dict):
            self.refuse(400, "The body must be a JSON object.")
        value = self._fields.get(name, default)
        if value is ... or (value is not default and not isinstance(value, kind)):
            self.refuse(422, f"{name} must be given, as {kind.__name__}.")
        return value

    def prompt(self) -> str:
        """Return the prompt in the request's body, or refuse an empty one."""
        return str(self.field("content", str)).strip() or self.refuse(422, "content is empty.")

    def chat(self, chat_id: str) -> StoredChat:
        """Return the chat with this id, or refuse the request with a 404."""
        return self.service.chats.get(chat_id) or self.refuse(404, "There is no such chat.")

    async def relay(
        self, turn: ServedTurn, encode: Callable[[str, Any], str], ping_after: float | None = None
    ) -> None:
        """Stream the turn's events until it ends or the client disconnects."""
        connection: Any = self.request.connection
        connection.stream.set_nodelay(True)
        kind = ""
        try:
            while kind != "end":
                if turn.events.empty():
                    await self.flush()
                try:
                    async with asyncio.timeout(ping_after):
                        kind, data = await turn.events.get()
                except TimeoutError:
                    kind = "ping"
                    data = None
                if kind == "cut":
                    await self.flush()
                    connection.close()
                    return
                self.write(encode(kind, data))
        except StreamClosedError:
            pass


class History(Handler):
    """The route that lists a chat's messages."""

    def get(self, chat_id: str) -> None:
        """Send one page of messages, with the cursor of the next page."""
        rows = self.chat(chat_id).rows()
        cursor = self.get_query_argument("cursor", "0")
        if not cursor.isdecimal() or len(cursor) > 9:
            self.refuse(422, "cursor must be one that a page gave.")
        end = int(cursor) + HISTORY_PAGE
        following = str(end) if end < len(rows) else None
        self.finish({"data": rows[int(cursor) : end], "meta": {"next_cursor": following}})


class Outbox(Handler):
    """The route that lists the mails that the agent has sent."""

    def get(self) -> None:
        """Send every mail in the outbox."""
        self.finish({"data": self.service.tools.outbox})


class Unknown(Handler):
    """The handler for every path that has no route."""

    def prepare(self) -> None:
        """Check the token, then refuse the request with a 404."""
        super().prepare()
        self.refuse(404, "There is no such path.")


ROUTES: list[Any] = [("/outbox", Outbox)]
