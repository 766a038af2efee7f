"""What a turn's output says, in words that the HTML and the plain text share."""

from collections import Counter
from typing import Any

from ...core import moments
from ...core.chat import usage
from ...core.errors import ServiceError
from ...core.phrases import Phrase
from ...core.text import as_text, counted, one_line
from ...core.turn.actions import A_CONNECTOR, AUTH, CONFIRM, PLAN, QUESTION, TOOL, Ask, Decision
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...core.turn.steps import Step
from ..language import say, translated

Rows = list[tuple[str, str]]

DECISIONS_LISTED = 12
# Starts a line that depends on what the journal already held. nbval_plugin.py passes over it.
VARIES = "↺"
_TITLES = {
    CONFIRM: Phrase("Go ahead?"),
    PLAN: Phrase("Follow this plan?"),
    QUESTION: Phrase("The agent asks"),
    AUTH: Phrase("A connector is not connected"),
}
INPUT = Phrase("input")
RESULT = Phrase("result")
PAYLOAD = Phrase("payload")
_STATUSES = (
    Phrase("running"),
    Phrase("pending"),
    Phrase("started"),
    Phrase("in_progress"),
    Phrase("waiting"),
    Phrase("completed"),
    Phrase("cancelled"),
    Phrase("canceled"),
    Phrase("failed"),
    Phrase("error"),
    Phrase("rejected"),
    Phrase("denied"),
    Phrase("declined"),
    Phrase("skipped"),
    Phrase("deferred"),
)
_UNDER_WAY = {"running": Phrase("working…"), "waiting": Phrase("waiting for a decision")}


def status(code: str) -> str:
    """Return the word for a status. A server's own, which we do not know, stays as it is."""
    return translated(_STATUSES[_STATUSES.index(code)]) if code in _STATUSES else code


def yes_and_no() -> dict[str, str]:
    """What a person may type, with what it means. The English words always count."""
    yes = ["y", "yes", *say("y, yes").split(", ")]
    no = ["n", "no", *say("n, no").split(", ")]
    return dict.fromkeys(yes, "yes") | dict.fromkeys(no, "no")


def steps(count: int) -> str:
    return say("{count:,} step", "{count:,} steps", count=count)


def tokens(count: int) -> str:
    return say("{count:,} token", "{count:,} tokens", count=count)


def badges(sandbox: bool) -> list[str]:
    return [say("sandbox")] if sandbox else []


def decision(made: Decision) -> str:
    return translated(made.phrase)


def step_label(step: Step) -> str:
    """Where a protocol has no labels, the client has made them up."""
    branch, slash, own = (step.label or step.key).rpartition(" / ")
    if step.tool_calls and own == f"Calling {step.tool_calls[0].name}":
        own = say("Calling {tool}", tool=step.tool_calls[0].name)
    elif own == "Thinking":
        own = say("Thinking")
    return branch + slash + own


def seconds(amount: float) -> str:
    return f"{amount:.1f} s"


def step_state(step: Step, turn_ended: bool) -> tuple[str, str, str]:
    """A mark, a style, and a word wherever the mark alone would not do."""
    if not step.finished:
        if turn_ended:
            return "○", "idle", say("unfinished")
        return "◐", "busy", status(step.status or "running")
    if step.status in ("completed", "success", "done", "ok"):
        return "✓", "good", ""
    if step.status in ("failed", "error", "rejected"):
        return "✗", "bad", status(step.status)
    return "○", "idle", status(step.status)


def step_remarks(step: Step, turn_ended: bool, timed: bool = True) -> str:
    remarks = [
        step_state(step, turn_ended)[2],
        say("result withheld") if any(call.withheld for call in step.tool_calls) else "",
        seconds(step.duration / 1000) if timed and step.duration is not None else "",
    ]
    return " · ".join(filter(None, remarks))


def value_rows(value: Any, name: str = INPUT) -> Rows:
    named = value if isinstance(value, dict) else {} if value is None else {translated(name): value}
    return [(key, as_text(item, indent=2) or '""') for key, item in named.items()]


def preview(value: Any, label: str = INPUT) -> str:
    return one_line(", ".join(f"{name}: {text}" for name, text in value_rows(value, label)), 70)


def extras(request: Request) -> list[str]:
    """What goes with a prompt, a line each."""
    files = [
        f"Attached: {each.name} ({each.media_type}, {counted(each.size, 'byte')})"
        for each in request.files
    ]
    return files + [f"Offered: {tool.name}" for tool in request.tools]


def recorded_rejection(state: TurnState) -> str:
    """Return how to be asked again, where a journal has recorded a no."""
    is_final = any(not made.reply.yes and made.reply.by != "nobody" for made in state.decisions)
    if not (state.recorded_at and is_final and state.status == "completed"):
        return ""
    fresh = "fresh=True" if state.opened.magic_flags is None else "--fresh"
    return say("The no is recorded too. {fresh} asks again.", fresh=fresh)


def empty_answer(state: TurnState) -> str:
    """The line that tells an empty answer from one that never came; "" for any other turn."""
    is_empty = state.status == "completed" and not state.text.strip() and not state.images
    return say("The agent finished with an empty answer.") if is_empty else ""


def footer(state: TurnState, timed: bool = True) -> list[str]:
    total = state.usage.get("total_tokens")
    standing = translated(_UNDER_WAY.get(state.status, "")) or status(state.status)
    parts = [
        "" if state.status == "completed" else standing,
        as_text(state.usage.get("model") or ""),
        tokens(total) if isinstance(total, int) and total else "",
        usage.dollars(cost) if (cost := usage.cost(state.usage)) else "",
        seconds(state.seconds) if timed and state.seconds is not None else "",
        *decisions(state),
        say("anonymised") if state.anonymization else "",
        say("synthetic ids (%niu history has the real ones)") if state.synthetic_ids else "",
    ]
    return [part for part in parts if part]


def decisions(state: TurnState) -> list[str]:
    """Each one, unless they are many: then the latest while the turn runs, and counts after it."""
    made = state.decisions
    if len(made) <= DECISIONS_LISTED:
        return list(map(decision, made))
    if not state.ended:
        return [
            say("{count:,} decision", "{count:,} decisions", count=len(made)),
            say("last: {decision}", decision=made[-1].phrase),
        ]
    counts = Counter(map(decision, made))
    return [
        say("{decision}: {count:,}", decision=words, count=count) if count > 1 else words
        for words, count in counts.items()
    ]


def sources(state: TurnState) -> str:
    def name(source: dict[str, Any]) -> str:
        title = source.get("title") or source.get("name")
        if not title:
            title = say("file {id}", id=source["file_id"]) if "file_id" in source else source
        score = source.get("score")
        return as_text(title) + (f" ({score:.2f})" if isinstance(score, float) else "")

    names = ", ".join(map(name, state.sources))
    return names and say(
        "{count:,} source: {names}",
        "{count:,} sources: {names}",
        count=len(state.sources),
        names=names,
    )


def error_rows(error: ServiceError) -> Rows:
    skipped = ("request_id", "schema_version")
    return [(name, as_text(value)) for name, value in error.details.items() if name not in skipped]


def ask_title(ask: Ask) -> str:
    if not ask.answerable:
        return say(
            "The agent waits for something that this client cannot answer: {kind}", kind=ask.kind
        )
    if ask.kind == TOOL:
        return say("Run this tool?", "Run all {count} of these tools?", count=len(ask.tools) or 1)
    return translated(_TITLES[ask.kind])


def repeat_warning(ask: Ask) -> str:
    if ask.approved_on:
        return say(
            "⚠ A call here was already approved on {date}, with the same input. "
            "Approving it again may repeat its effect.",
            date=moments.shown(ask.approved_on),
        )
    if ask.approved_before:
        return say(
            "⚠ A call here was already approved in this chat with the same input. "
            "Approving it again may repeat its effect."
        )
    if ask.person_only:
        return say("⚠ This card is read from the journal. Decide it only if you trust that file.")
    return ""


def ask_message(ask: Ask) -> str:
    if ask.kind != AUTH:
        return ask.message
    return say(
        "The agent needs {connector}, which can only be connected in the "
        "service's own UI. Connect it there, or cancel.",
        connector=ask.connector or A_CONNECTOR,
    )
