"""What a turn's output says, in words that the HTML and the plain text share."""

from collections import Counter
from typing import Any

from ..core import moments
from ..core.errors import ServiceError
from ..core.text import as_text, counted, one_line
from ..core.turn.actions import AUTH, CONFIRM, PLAN, QUESTION, TOOL, Ask
from ..core.turn.request import Request
from ..core.turn.state import TurnState
from ..core.turn.steps import Step

Rows = list[tuple[str, str]]

DECISIONS_LISTED = 12
_TITLES = {
    CONFIRM: "Go ahead?",
    PLAN: "Follow this plan?",
    QUESTION: "The agent asks",
    AUTH: "A connector is not connected",
}


def seconds(amount: float) -> str:
    return f"{amount:.1f} s"


def step_state(step: Step, turn_ended: bool) -> tuple[str, str, str]:
    """A mark, a style, and a word wherever the mark alone would not do."""
    if not step.finished:
        return (
            ("○", "idle", "unfinished") if turn_ended else ("◐", "busy", step.status or "running")
        )
    if step.status in ("completed", "success", "done", "ok"):
        return "✓", "good", ""
    if step.status in ("failed", "error", "rejected"):
        return "✗", "bad", step.status
    return "○", "idle", step.status


def step_remarks(step: Step, turn_ended: bool, timed: bool = True) -> str:
    remarks = [
        step_state(step, turn_ended)[2],
        "result withheld" if any(call.withheld for call in step.tool_calls) else "",
        seconds(step.duration / 1000) if timed and step.duration is not None else "",
    ]
    return " · ".join(filter(None, remarks))


def value_rows(value: Any, name: str = "input") -> Rows:
    named = value if isinstance(value, dict) else {} if value is None else {name: value}
    return [(key, as_text(item, indent=2) or '""') for key, item in named.items()]


def preview(value: Any, label: str = "input") -> str:
    return one_line(", ".join(f"{name}: {text}" for name, text in value_rows(value, label)), 70)


def extras(request: Request) -> list[str]:
    """What goes with a prompt, a line each."""
    files = [
        f"Attached: {each.name} ({each.media_type}, {counted(each.size, 'byte')})"
        for each in request.files
    ]
    return files + [f"Offered: {tool.name}" for tool in request.tools]


def empty_answer(state: TurnState) -> str:
    """The line that tells an empty answer from one that never came; "" for any other turn."""
    is_empty = state.status == "completed" and not state.text.strip() and not state.images
    return "The agent finished with an empty answer." if is_empty else ""


def footer(state: TurnState, timed: bool = True) -> list[str]:
    tokens = state.usage.get("total_tokens")
    parts = [
        {"running": "working…", "waiting": "waiting for a decision", "completed": ""}.get(
            state.status, state.status
        ),
        as_text(state.usage.get("model") or ""),
        counted(tokens, "token") if isinstance(tokens, int) and tokens else "",
        seconds(state.seconds) if timed and state.seconds is not None else "",
        *decisions(state),
        "anonymised" if state.anonymization else "",
        "synthetic ids (%niu history has the real ones)" if state.synthetic_ids else "",
    ]
    return [part for part in parts if part]


def decisions(state: TurnState) -> list[str]:
    """Each one, unless they are many: then the latest while the turn runs, and counts after it."""
    made = state.decisions
    if len(made) <= DECISIONS_LISTED:
        return list(map(str, made))
    if not state.ended:
        return [counted(len(made), "decision"), f"last: {made[-1]}"]
    counts = Counter(map(str, made))
    return [f"{words}: {number:,}" if number > 1 else words for words, number in counts.items()]


def sources(state: TurnState) -> str:
    def name(source: dict[str, Any]) -> str:
        title = source.get("title") or source.get("name")
        if not title:
            title = f"file {source['file_id']}" if "file_id" in source else source
        score = source.get("score")
        return as_text(title) + (f" ({score:.2f})" if isinstance(score, float) else "")

    names = ", ".join(map(name, state.sources))
    return f"{counted(len(state.sources), 'source')}: {names}" if names else ""


def error_rows(error: ServiceError) -> Rows:
    skipped = ("request_id", "schema_version")
    return [(name, as_text(value)) for name, value in error.details.items() if name not in skipped]


def ask_title(ask: Ask) -> str:
    if not ask.answerable:
        return f"The agent waits for something that this client cannot answer: {ask.kind}"
    if ask.kind == TOOL:
        many = len(ask.tools) > 1
        return f"Run all {len(ask.tools)} of these tools?" if many else "Run this tool?"
    return _TITLES[ask.kind]


_FROM_THE_JOURNAL = "⚠ This card is read from the journal. Decide it only if you trust that file."


def repeat_warning(ask: Ask) -> str:
    if not (ask.approved_before or ask.approved_on):
        return _FROM_THE_JOURNAL if ask.person_only else ""
    where = f"on {moments.shown(ask.approved_on)}," if ask.approved_on else "in this chat"
    return (
        f"⚠ A call here was already approved {where} with the same input. "
        "Approving it again may repeat its effect."
    )


def ask_message(ask: Ask) -> str:
    if ask.kind != AUTH:
        return ask.message
    return (
        f"The agent needs {ask.connector or 'a connector'}, which can only be connected in the "
        "service's own UI. Connect it there, or cancel."
    )


def failed_send(error: ServiceError, in_doubt: bool) -> str:
    if in_doubt:
        return f"{error.message} Your decision may have arrived, so only it can be sent again."
    return f"Not sent. {error.message} {error.advice}"
