"""What a turn's output says, in words that the HTML and the plain text share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ...core import moments
from ...core.calls.actions import A_CONNECTOR, AUTH, CONFIRM, PLAN, QUESTION, TOOL, Ask, Decision
from ...core.calls.steps import Step
from ...core.chat import usage
from ...core.errors import ServiceError
from ...core.phrases import Phrase
from ...core.text import as_text, counted, one_line
from ...core.turn.request import Request
from ...core.turn.state import TurnState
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
    """Return each word that a person may type, mapped to "yes" or "no". English always counts."""
    yes = ["y", "yes", *say("y, yes").split(", ")]
    no = ["n", "no", *say("n, no").split(", ")]
    return dict.fromkeys(yes, "yes") | dict.fromkeys(no, "no")


def steps(count: int) -> str:
    """Return a count of steps for display, such as "2 steps"."""
    return say("{count:,} step", "{count:,} steps", count=count)


def tokens(count: int) -> str:
    """Return a count of tokens for display, such as "2,598 tokens"."""
    return say("{count:,} token", "{count:,} tokens", count=count)


def badges(sandbox: bool) -> list[str]:
    """Return the labels of a footer's badges. Only a turn on the sandbox has one."""
    return [say("sandbox")] if sandbox else []


def decision(made: Decision) -> str:
    """Return a short description of a decision, in the current language."""
    return translated(made.phrase)


def step_label(step: Step) -> str:
    """Return a step's label, translated if the client made it up for a protocol that has none."""
    branch, slash, own = (step.label or step.key).rpartition(" / ")
    if step.tool_calls and own == f"Calling {step.tool_calls[0].name}":
        own = say("Calling {tool}", tool=step.tool_calls[0].name)
    elif own == "Thinking":
        own = say("Thinking")
    return branch + slash + own


def seconds(amount: float) -> str:
    """Return a duration to a tenth of a second, such as "3.4 s"."""
    return f"{amount:.1f} s"


def step_state(step: Step, turn_ended: bool) -> tuple[str, str, str]:
    """Return a step's status as a mark, a style name, and a word if the mark is not enough."""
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
    """Return what follows a step's label: its status, a withheld result, and its duration."""
    remarks = [
        step_state(step, turn_ended)[2],
        say("result withheld") if any(call.withheld for call in step.tool_calls) else "",
        seconds(step.duration / 1000) if timed and step.duration is not None else "",
    ]
    return " · ".join(filter(None, remarks))


def value_rows(value: Any, name: str = INPUT) -> Rows:
    """Return a value as (name, text) rows: one for each key of a dict, or one called `name`."""
    if value is None:
        return []
    named = value if isinstance(value, dict) else {translated(name): value}
    return [(key, as_text(item, indent=2) or '""') for key, item in named.items()]


def preview(value: Any, label: str = INPUT) -> str:
    """Return a value's rows as one line, cut short if it is long."""
    return one_line(", ".join(f"{name}: {text}" for name, text in value_rows(value, label)), 70)


def extras(request: Request) -> list[str]:
    """Return a line for each file and tool that is sent with the prompt."""
    files = [
        f"Attached: {each.name} ({each.media_type}, {counted(each.size, 'byte')})"
        for each in request.files
    ]
    return files + [f"Offered: {tool.name}" for tool in request.tools]


def recorded_rejection(state: TurnState) -> str:
    """Return advice on how to be asked again, if the journal has played back a rejection."""
    is_final = any(not made.reply.yes and made.reply.by != "nobody" for made in state.decisions)
    if not (state.recorded_at and is_final and state.status == "completed"):
        return ""
    fresh = "fresh=True" if state.opened.magic_flags is None else "--fresh"
    return say("The no is recorded too. {fresh} asks again.", fresh=fresh)


def empty_answer(state: TurnState) -> str:
    """Return a line saying that the turn completed with an empty answer, or "" if it did not.

    Without it, an empty answer would look like one that never came.
    """
    is_empty = (
        state.status == "completed"
        and not state.text.strip()
        and not (state.images or state.code_runs)
    )
    return say("The agent finished with an empty answer.") if is_empty else ""


def footer(state: TurnState, timed: bool = True) -> list[str]:
    """Return the footer of a turn as text, where nothing else shows its decisions."""
    return standing(state) + facts(state, timed, decisions(state))


def standing(state: TurnState) -> list[str]:
    """Return the word for the turn's status, unless it has completed."""
    word = translated(_UNDER_WAY.get(state.status, "")) or status(state.status)
    return [] if state.status == "completed" else [word]


def facts(state: TurnState, timed: bool = True, made: Sequence[str] = ()) -> list[str]:
    """Return a footer's facts, such as the model and the cost, with the decisions `made`."""
    total = state.usage.get("total_tokens")
    parts = [
        as_text(state.usage.get("model") or ""),
        tokens(total) if isinstance(total, int) and total else "",
        usage.dollars(cost) if (cost := usage.cost(state.usage)) else "",
        seconds(state.seconds) if timed and state.seconds is not None else "",
        *made,
        *names_of_code(state),
        say("anonymised") if state.anonymization else "",
        say("synthetic ids (%niu history has the real ones)") if state.synthetic_ids else "",
    ]
    return [part for part in parts if part]


def allowed_names(allowed: Iterable[str]) -> str:
    """Return the tools that are allowed in a chat, without their servers."""
    return ", ".join(sorted({each.rpartition("/")[2] for each in allowed}))


def names_of_code(state: TurnState) -> list[str]:
    """Return the footer's words on what the turn's code has made and changed."""
    made = [name for run in state.code_runs for name in run.made if not name.startswith("_")]
    changed = [name for run in state.code_runs for name in run.changed]
    return [
        say("made {names}", names=_some_of(made)) if made else "",
        say("changed its copy of {names}", names=_some_of(changed)) if changed else "",
    ]


def _some_of(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names if len(names) <= 6 else [*names[:5], "…"])


def decisions(state: TurnState) -> list[str]:
    """Return the decisions for the footer, each one listed unless there are many.

    If there are, return their number and the latest while the turn runs, and counts once it has
    ended.
    """
    made = state.decisions
    if len(made) <= DECISIONS_LISTED:
        return list(map(decision, made))
    if not state.ended:
        return [
            say("{count:,} decision", "{count:,} decisions", count=len(made)),
            say("last: {decision}", decision=made[-1].phrase),
        ]
    return counted_once(map(decision, made))


def counted_once(decided: Iterable[str]) -> list[str]:
    """Return each of these decisions once, with its count if it was made several times."""
    return [
        say("{decision}: {count:,}", decision=words, count=count) if count > 1 else words
        for words, count in Counter(decided).items()
    ]


def sources(state: TurnState, scored: bool = True) -> str:
    """Return a line that lists the answer's sources, or "" if it has none."""

    def name(source: dict[str, Any]) -> str:
        title = source.get("title") or source.get("name")
        if not title:
            title = say("file {id}", id=source["file_id"]) if "file_id" in source else source
        score = source.get("score")
        return as_text(title) + (f" ({score:.2f})" if scored and isinstance(score, float) else "")

    names = ", ".join(map(name, state.sources))
    return names and say(
        "{count:,} source: {names}",
        "{count:,} sources: {names}",
        count=len(state.sources),
        names=names,
    )


def error_rows(error: ServiceError) -> Rows:
    """Return an error's details as rows, without the request id and the schema version."""
    skipped = ("request_id", "schema_version")
    return [(name, as_text(value)) for name, value in error.details.items() if name not in skipped]


def ask_title(ask: Ask) -> str:
    """Return the heading of an ask's card, such as "Run this tool?"."""
    if not ask.answerable:
        return say(
            "The agent waits for something that this client cannot answer: {kind}", kind=ask.kind
        )
    if ask.kind == TOOL:
        return say("Run this tool?", "Run all {count} of these tools?", count=len(ask.tools) or 1)
    return translated(_TITLES[ask.kind])


def repeat_warning(ask: Ask) -> str:
    """Return the warning for an ask that is a repeat or was read from the journal, if any."""
    if ask.earlier and ask.earlier.is_alike:
        return say(
            "⚠ This job already had such a call approved, on {date}. "
            "Approving this one may repeat its effect.",
            date=moments.shown(ask.approved_on),
        )
    if ask.approved_on:
        return say(
            "⚠ A call here was already approved on {date}, with the same input. "
            "Approving it again may repeat its effect.",
            date=moments.shown(ask.approved_on),
        )
    if ask.approved_before and not ask.tools:  # its own message says what it may repeat
        return ""
    if ask.approved_before:
        return say(
            "⚠ A call here was already approved in this chat with the same input. "
            "Approving it again may repeat its effect."
        )
    if ask.person_only:
        return say("⚠ This card is read from the journal. Decide it only if you trust that file.")
    return ""


def earlier_rows(ask: Ask) -> Rows:
    """Return the input and the result of the call that this ask repeats, where they are known."""
    call = ask.earlier and ask.earlier.call
    if not call:
        return []
    result = [] if call.result is None else [(translated(RESULT), as_text(call.result))]
    return [*value_rows(call.input), *result]


def ask_message(ask: Ask) -> str:
    """Return the text of an ask's card: the agent's message, or ours for a missing connector."""
    if ask.kind != AUTH:
        return ask.message
    return say(
        "The agent needs {connector}, which can only be connected in the "
        "service's own UI. Connect it there, or cancel.",
        connector=ask.connector or A_CONNECTOR,
    )
