"""What an agent can ask of the user, and what the user can answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from .steps import ToolCall

TOOL, PLAN, QUESTION, AUTH = "tool_approval", "plan_approval", "elicitation", "auth_required"
CONFIRM = "yes_or_no"

# For each kind, the words for yes and no: on the button, and afterwards.
YES = {
    TOOL: ("Approve", "approved"),
    PLAN: ("Approve", "approved"),
    QUESTION: ("Submit", "answered"),
    CONFIRM: ("Confirm", "confirmed"),
}
NO = {
    TOOL: ("Reject", "rejected"),
    PLAN: ("Reject", "rejected"),
    QUESTION: ("Decline", "declined"),
    CONFIRM: ("Decline", "declined"),
    AUTH: ("Cancel", "cancelled"),
}
# How a decision that no person made is marked.
_RULES = {
    "allow": "--allow",
    "allow_unattended": "--allow-unattended",
    "on_action": "callback",
    "on_action_failed": "the callback failed",
    "nobody": "unattended",
}


@dataclass(frozen=True, slots=True)
class Ask:
    """A request for a decision. `rest` holds all of the payload that no other field does."""

    id: Any
    kind: str
    payload: Any = None
    tools: tuple[ToolCall, ...] = ()
    plan: str = ""
    message: str = ""
    schema: dict[str, Any] | None = None
    url: str = ""
    connector: str = ""
    rest: Any = None
    approved_before: bool = False  # one of its calls, with the same input, in this chat
    approved_on: str = ""  # when, where a journal shows that
    person_only: bool = False  # no rule may approve it
    editable: bool = False  # its one call can be approved with another input

    @property
    def key(self) -> str:
        """The id as text, since a server's may be any JSON value."""
        return repr(self.id)

    @property
    def takes_free_text(self) -> bool:
        return self.kind == QUESTION and self.schema is None and not self.url

    @property
    def answerable(self) -> bool:
        return self.kind in NO and self.id is not None

    @property
    def subject(self) -> str:
        return {
            TOOL: ", ".join(dict.fromkeys(tool.name for tool in self.tools)) or "a tool",
            PLAN: "the plan",
            QUESTION: "the question",
            CONFIRM: "the request",
            AUTH: f"connecting {self.connector or 'a connector'}",
        }.get(self.kind, self.kind)

    def approved_by(self, reply: "Reply") -> tuple[ToolCall, ...]:
        """The calls that this reply lets run."""
        if reply.yes and self.editable and reply.content is not None:
            return tuple(replace(call, input=reply.content) for call in self.tools)
        return self.tools if reply.yes else ()

    def covered_by(self, allowed: Collection[str]) -> bool:
        """Whether every tool is listed, by its name or as server/name."""
        listed = (t.name in allowed or f"{t.server}/{t.name}" in allowed for t in self.tools)
        return self.kind == TOOL and not self.person_only and bool(self.tools) and all(listed)


@dataclass(frozen=True, slots=True)
class Reply:
    yes: bool
    feedback: Any = ""
    content: dict[str, Any] | str | None = None  # an answer, or a call's edited input
    by: str = ""  # click, input, code, or a key of _RULES
    at: str = ""

    def says_the_same(self, other: "Reply") -> bool:
        return (self.yes, self.feedback, self.content) == (other.yes, other.feedback, other.content)


@dataclass(frozen=True, slots=True)
class Decision:
    ask: Ask
    reply: Reply
    confirmed: bool

    def __str__(self) -> str:
        verb = (YES if self.reply.yes else NO)[self.ask.kind][1]
        remarks = [
            _RULES.get(self.reply.by, ""),
            "edited" if self.ask.editable and self.reply.content is not None else "",
            "" if self.confirmed else "the server did not confirm it",
        ]
        remark = "; ".join(filter(None, remarks))
        return f"{verb} {self.ask.subject}" + (f" ({remark})" if remark else "")
