"""The routes of the SSE protocol (NiuCore), and the encoding of its events."""

import json
import time
from functools import partial
from typing import Any
from uuid import uuid4

from ..chats import StoredChat
from ..routes import Handler, History
from ..turn import ServedTurn

PING_AFTER = 15.0

_KINDS = {
    "approve-tool": "tool_approval",
    "respond-plan": "plan_approval",
    "respond-elicitation": "elicitation",
    "cancel-auth": "auth_required",
}


class NewChat(Handler):
    """The route that creates a chat."""

    def post(self) -> None:
        """Create an empty chat and send its id."""
        self.set_status(201)
        self.finish({"id": self.service.new_chat().id})


class TurnRoute(Handler):
    """The base of the two routes that start a turn."""

    def begin(self, chat: StoredChat, streams: bool) -> ServedTurn | None:
        """Start and return a turn. For a repeated idempotency key, send the stored result.

        In that case return None, since the response is already finished.
        """
        mode = self.field("permission_mode", str, "manual")
        if mode not in ("manual", "auto"):
            self.refuse(422, "permission_mode must be manual or auto.")
        prompt = self.prompt()
        metadata = self.field("metadata", dict, {})
        key = self.request.headers.get("Idempotency-Key")
        if earlier := chat.by_key.get(key or ""):
            if (earlier.prompt, earlier.metadata) != (prompt, metadata):
                self.refuse(422, "This key was used with another body.")
            if earlier.status == "running":
                self.refuse(409, "The turn with this key is still running.")
            self.finish(earlier.row())
            return None
        return self.service.start(
            chat, prompt, metadata=metadata, key=key, connected=streams, trusted=mode == "auto"
        )


class Stream(TurnRoute):
    """The route that answers a prompt with a stream of events."""

    async def post(self, chat_id: str) -> None:
        """Start a turn and stream its events until it ends."""
        if turn := self.begin(self.chat(chat_id), streams=True):
            self.set_header("Content-Type", "text/event-stream; charset=utf-8")
            start = {"chat_id": chat_id, "message_id": turn.id, "request_id": str(uuid4())}
            self.write(_event("message.start", start))
            await self.relay(turn, partial(_encode, turn), PING_AFTER)


class Messages(TurnRoute, History):
    """The route that lists a chat's messages, or answers a prompt without streaming."""

    async def post(self, chat_id: str) -> None:
        """Start a turn, wait for it to end, and send its answer or its error."""
        if turn := self.begin(self.chat(chat_id), streams=False):
            await turn.ended.wait()
            self.finish(turn.failure.body() if turn.failure else turn.row())


class Cancel(Handler):
    """The route that stops turns."""

    def post(self, chat_id: str) -> None:
        """Cancel the turn that `message_id` names, or every turn of the chat if it names none."""
        turns = self.chat(chat_id).turns
        wanted = self.field("message_id", int, None)
        chosen = [turn for turn in turns if wanted in (None, turn.id)]
        if not chosen:
            self.refuse(404, "There is no such turn.")
        for turn in chosen:
            turn.cancel()
        self.finish({})


class Decide(Handler):
    """The route that takes the user's decision on an approval, a plan or a question."""

    def post(self, chat_id: str, name: str) -> None:
        """Pass the decision to the turn that waits for it. An action is decided only once."""
        action_id = self.field("action_id", str)
        known = (turn.actions.get(action_id) for turn in self.chat(chat_id).turns)
        kind, answer = next(filter(None, known), None) or self.refuse(404, "No such action.")
        if kind != _KINDS[name]:
            self.refuse(422, f"This action is a {kind}.")
        if answer.done():
            self.refuse(409, "This action is already decided, or its turn is over.")
        answer.set_result(self._answer(kind))
        self.finish({})

    def _answer(self, kind: str) -> Any:
        if kind == "elicitation":
            if (action := self.field("action", str)) not in ("accept", "decline", "cancel"):
                self.refuse(422, "action must be accept, decline or cancel.")
            return self.field("content", dict, {}) if action == "accept" else None
        if kind == "auth_required":
            return None
        return self.field("approved", bool), self.field("feedback", str, "")


def _encode(turn: ServedTurn, kind: str, data: Any) -> str:
    match kind:
        case "delta":
            return _event("message.delta", data)
        case "step":
            return _event("message.step", {"steps": [data]})
        case "action":
            return _event("message.action_required", data)
        case "ping":
            return _event("ping", {"ts": time.time()})
        case "end" if turn.failure:
            return _event("message.error", turn.failure.body())
        case "end":
            return _event(f"message.{turn.status}", turn.row())
    return ""


def _event(name: str, data: Any) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


ROUTES: list[Any] = [
    ("/chats", NewChat),
    ("/chats/([^/]+)/messages", Messages),
    ("/chats/([^/]+)/messages/stream", Stream),
    ("/chats/([^/]+)/cancel", Cancel),
    (f"/chats/([^/]+)/actions/({'|'.join(_KINDS)})", Decide),
]
