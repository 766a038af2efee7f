"""A chat's history, as its server stores it."""

from dataclasses import dataclass, field, replace
from typing import Any

from .. import moments
from ..calls.code import CodeRun
from ..calls.steps import Step
from ..turn.events import Ended, MessageId, Status
from ..turn.state import Asking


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
    code: tuple[CodeRun, ...] = ()  # which ran in this kernel for the answer
    askings: tuple[Asking, ...] = ()  # its cards, as far as this kernel or a journal knows them

    @property
    def speaker(self) -> str:
        return {"user": "You", "assistant": "Agent"}.get(self.role, self.role)

    @property
    def status(self) -> Status | None:
        """The answer's status. None for a prompt, or if the server does not report one."""
        if self.running:
            return "running"
        return self.ended.status if self.ended else None

    @property
    def trouble(self) -> str:
        """Why an answer is incomplete, such as "cancelled", or "" if the server reports nothing."""
        if self.running:
            return "not finished"
        if not self.ended or self.ended.status == "completed":
            return ""
        return self.ended.status + (f" ({self.ended.error.code})" if self.ended.error else "")

    def record(self) -> dict[str, Any]:
        """Return the main fields as a plain dict."""
        names = ("id", "role", "content", "created_at", "status")
        return {name: getattr(self, name) for name in names}


def turn_as_rows(
    prompt: str, ended: Ended, steps: tuple[Step, ...], code: tuple[CodeRun, ...]
) -> list[Message]:
    """Return a turn's prompt and answer, for a history that the client holds."""
    at = moments.now()
    asked = Message(f"{ended.message_id}:prompt", "user", prompt, at)
    answer = Message(
        ended.message_id, "assistant", ended.text or "", at, None, ended, ended.usage, steps
    )
    return [asked, replace(answer, code=code)]
