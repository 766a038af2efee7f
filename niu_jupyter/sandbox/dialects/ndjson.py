"""The NDJSON protocol's single route, which streams a turn as JSON lines."""

import json
from typing import Any
from uuid import uuid4

from ..routes import Handler
from ..turn import ServedTurn


class AgentMessages(Handler):
    """The route that takes a prompt for an agent, in a new chat or an existing one."""

    _turn: ServedTurn | None = None
    _speaking = False

    async def post(self, agent: str) -> None:
        """Start a turn, and stream it or send the finished messages."""
        chat_id = self.field("chat_id", str, None)
        prompt = self.prompt()
        streams = self.field("stream", bool, True)
        chat = self.chat(chat_id) if chat_id else self.service.new_chat()
        about = {"id": chat.id, "agent": agent}
        turn = self.service.start(chat, prompt, pictures=streams)
        self._turn = turn
        if streams:
            self.set_header("Content-Type", "application/x-ndjson")
            self.write("" if chat_id else _line("chat", chat=about))
            self.write(_line("message", message=turn.prompt_row()))
            await self.relay(turn, self._encode)
            return
        await turn.ended.wait()
        if turn.failure:
            self.refuse(502, turn.failure.message)
        # The real API documents that these ids differ from the stored ones, so mimic that.
        rows = [{**row, "id": str(uuid4())} for row in (turn.prompt_row(), turn.row())]
        self.finish({"chat": about, "messages": rows})

    def on_connection_close(self) -> None:
        """Cancel the turn. This protocol has no cancel call, so a client stops by hanging up."""
        if self._turn:
            self._turn.cancel()

    def _encode(self, kind: str, data: Any) -> str:
        assert self._turn
        match kind:
            case "delta" if not data["replace"]:
                return self._speak(True) + _line("delta", text=data["text"])
            case "thinking":
                return _line("thinking", text=data)
            case "tool_call":
                return self._speak(False) + _line("tool_call", **data)
            case "tool":
                return _line("tool", id=data, result={})
            case "image":
                return _line("image", url=data)
            case "end" if self._turn.failure:
                return _line("error", message=self._turn.failure.message)
            case "end":
                rows = [self._turn.prompt_row(), self._turn.row()]
                return self._speak(False) + _line("done", messages=rows)
        return ""

    def _speak(self, speaking: bool) -> str:
        changed = speaking != self._speaking
        self._speaking = speaking
        return _line("message_start" if speaking else "message_end") if changed else ""


def _line(kind: str, **fields: Any) -> str:
    return json.dumps({"type": kind, **fields}) + "\n"


ROUTES: list[Any] = [("/agents/([^/]+)/messages", AgentMessages)]
