"""What an agent can ask of the user, and what the user can answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..phrases import Joined, Phrase
from ..text import as_text
from .steps import ToolCall

TOOL = "tool_approval"
PLAN = "plan_approval"
QUESTION = "elicitation"
AUTH = "auth_required"
CONFIRM = "yes_or_no"

# For each kind, the words for yes and no: on the button, and afterwards.
YES = {
    TOOL: (Phrase("Approve"), Phrase("approved {tools}", "approved {tools}")),
    PLAN: (Phrase("Approve"), Phrase("approved the plan")),
    QUESTION: (Phrase("Submit"), Phrase("answered the question")),
    CONFIRM: (Phrase("Confirm"), Phrase("confirmed the request")),
}
NO = {
    TOOL: (Phrase("Reject"), Phrase("rejected {tools}", "rejected {tools}")),
    PLAN: (Phrase("Reject"), Phrase("rejected the plan")),
    QUESTION: (Phrase("Decline"), Phrase("declined the question")),
    CONFIRM: (Phrase("Decline"), Phrase("declined the request")),
    AUTH: (Phrase("Cancel"), Phrase("cancelled connecting {connector}")),
}
A_TOOL = Phrase("a tool")
A_CONNECTOR = Phrase("a connector")
SUBJECTS = {
    PLAN: Phrase("the plan"),
    QUESTION: Phrase("the question"),
    CONFIRM: Phrase("the request"),
}
CONNECTING = Phrase("connecting {connector}")
ALWAYS = Phrase("allowed in this chat")
# How a decision that no person made is marked.
_RULES = {
    "allow": "--allow",
    "allow_unattended": "--allow-unattended",
    "read_only": "--read-only",
    "always": ALWAYS,
    "on_action": Phrase("callback"),
    "on_action_failed": Phrase("the callback failed"),
    "nobody": Phrase("unattended"),
}
_EDITED = Phrase("edited")
_UNCONFIRMED = Phrase("the server did not confirm it")


def subject_of(kind: str, tools: list[str], connector: str) -> str:
    """Return the words for what an ask is about, such as "the plan"."""
    if kind == TOOL:
        return ", ".join(tools) or A_TOOL
    if kind == AUTH:
        return CONNECTING.filled(connector=connector or A_CONNECTOR)
    return SUBJECTS.get(kind, kind)


@dataclass(frozen=True, slots=True)
class Earlier:
    """The approval that makes a call a repeat."""

    at: str
    call: ToolCall | None = None  # with its result. None if its turn was removed.
    ran: bool | None = None
    is_alike: bool = False  # its input is not known to be the very same

    @property
    def for_the_agent(self) -> str:
        """What the agent is told when the repeat is rejected."""
        date = self.at.partition("T")[0]
        done = "was done already" if self.ran else "was approved already, and may have been done"
        said = f"This {done}, on {date}, so it was not run again."
        if self.is_alike:
            said = f"A call like this one {done}, on {date}. So this one was not run."
        if self.call:
            said += f" Its input was {as_text(self.call.input)}."
        if self.call and self.call.result is not None:
            said += f" Its result was: {as_text(self.call.result)}"
        return said


@dataclass(frozen=True, slots=True)
class Ask:
    """An agent's request for a decision, such as the approval of a tool call.

    `payload` is the request as it arrived, and `rest` is the part that no other field holds.
    """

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
    approved_before: bool = False  # this chat already approved one of its calls, with that input
    approved_on: str = ""  # the time of that approval, if it makes this ask a repeat
    person_only: bool = False  # no rule may approve it
    editable: bool = False  # its one call can be approved with another input
    was_deferred: bool = False
    earlier: Earlier | None = None  # what a journal knows of the call that this one repeats
    takes_a_reason: bool = False  # the agent can be told why a call is rejected
    text_may_mean_yes: bool = False  # the agent may only test whether the answer is true

    @property
    def key(self) -> str:
        """The id as text, since a server's may be any JSON value."""
        return repr(self.id)

    @property
    def takes_free_text(self) -> bool:
        return self.kind == QUESTION and self.schema is None and not self.url

    @property
    def answerable(self) -> bool:
        """Whether this client can reply: it knows the kind of ask, and the ask has an id."""
        return self.kind in NO and self.id is not None

    @property
    def tool_names(self) -> list[str]:
        return list(dict.fromkeys(tool.name for tool in self.tools))

    @property
    def subject(self) -> str:
        """What the ask is about, as a plain string that an event can store."""
        return str(self.subject_phrase)

    @property
    def subject_phrase(self) -> str:
        """What the ask is about, as text that the view can translate."""
        return subject_of(**self.about)

    @property
    def about(self) -> dict[str, Any]:
        """What it asks about, as JSON that a notice can hold."""
        return {"kind": self.kind, "tools": self.tool_names, "connector": self.connector}

    @property
    def can_be_allowed(self) -> bool:
        """Whether its approval can hold for later calls too. That of a repeat cannot."""
        return self.kind == TOOL and bool(self.tools) and not self.person_only

    def approved_by(self, reply: "Reply") -> tuple[ToolCall, ...]:
        """Return the calls that this reply allows to run, with any edited input applied."""
        if reply.yes and self.editable and reply.content is not None:
            return tuple(replace(call, input=reply.content) for call in self.tools)
        return self.tools if reply.yes else ()

    def is_among(self, names: Collection[str]) -> bool:
        """Return whether this is a tool approval whose tools are all in `names`."""
        listed = (tool.is_among(names) for tool in self.tools)
        return self.kind == TOOL and bool(self.tools) and all(listed)

    def covered_by(self, allowed: Collection[str]) -> bool:
        """Return whether a rule that allows these tools may approve this ask."""
        return not self.person_only and self.is_among(allowed)


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer to an ask: yes or no, any content, and who decided it and when."""

    yes: bool
    feedback: Any = ""
    content: dict[str, Any] | str | None = None  # an answer, or a call's edited input
    by: str = ""  # click, table, input, code, or a key of _RULES
    at: str = ""
    repeat: bool = False  # code has said that it knows this to be a repeat
    who: str = ""  # the user of the process that decided
    told: str = ""  # what the agent is told of a rejection, where it can be told anything
    always: bool = False  # it approves the later calls to these tools in its chat too

    @property
    def may_repeat(self) -> bool:
        """Whether this reply may approve a call that was approved before."""
        return self.repeat or self.by in ("click", "input")

    def says_the_same(self, other: "Reply") -> bool:
        return (self.yes, self.feedback, self.content) == (other.yes, other.feedback, other.content)


@dataclass(frozen=True, slots=True)
class Decision:
    """An ask with its reply. `confirmed` says whether the server acknowledged the reply."""

    ask: Ask
    reply: Reply
    confirmed: bool

    def __str__(self) -> str:
        return str(self.phrase)

    @property
    def phrase(self) -> str:
        """The decision in translatable words, such as "approved search (--allow)"."""
        ask = self.ask
        outcome = (YES if self.reply.yes else NO)[ask.kind][1].filled(
            tools=ask.subject_phrase,
            count=len(ask.tool_names) or 1,
            connector=ask.connector or A_CONNECTOR,
        )
        remarks = [
            _RULES.get(self.reply.by, ""),
            ALWAYS if self.reply.always else "",
            _EDITED if ask.editable and self.reply.content is not None else "",
            "" if self.confirmed else _UNCONFIRMED,
        ]
        remark = Joined("; ", filter(None, remarks))
        return Joined("", [outcome, " (", remark, ")"]) if remark else outcome
