"""Renders a finished turn's record of what the agent asked and what was decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.calls.actions import AUTH, TOOL, Ask, Decision, Reply
from ..core.calls.steps import Step
from ..core.secrets import masked, scrubbed
from ..core.text import as_text, visible
from ..core.turn.replies import NOT_SAVED, without_passwords
from ..core.turn.state import Asking, TurnState
from . import asked
from .language import is_english, say, unmistakable
from .markup import literal, table, tag
from .words import wording


@dataclass(frozen=True, slots=True)
class _Entry:
    outcome: str
    ask: Ask
    answers: wording.Rows


def html(askings: Sequence[Asking], steps: Sequence[Step], turn_ended: bool) -> str:
    """Return what became of these asks. While the turn runs, its cards show the open ones.

    A plain decision on a call that the steps show is a few words. Any other is a quotation.
    """
    if not askings:
        return ""
    in_steps = {call.digest for row in steps for call in row.tool_calls}
    brief = []
    quoted = []
    for asking in askings:
        made = asking.decision
        if asking.unsettled or not (made or turn_ended) or (made and made.reply.by == "read_only"):
            continue
        ask = asking.ask
        has_words = made and (made.reply.content is not None or made.reply.feedback)
        if _shown_elsewhere(ask, in_steps) and not has_words:
            undecided = say("Not decided: {subject}", subject=ask.subject_phrase)
            brief.append(
                f"{'✓' if made.reply.yes else '✗'} {wording.decision(made)}" if made else undecided
            )
        else:
            quoted.append(_quotation(asking))
    line = literal(" · ".join(wording.counted_once(brief)))
    return tag("div", "niu-decided", line and f"<small>{line}</small>") + "".join(quoted)


def whole(state: TurnState) -> str:
    """Return a quotation for each ask of an ended turn, for where no steps are shown."""
    return "".join(map(_quotation, state.askings.values())) if state.ended else ""


def _quotation(asking: Asking) -> str:
    """Return an ask and its answer. A quotation stands apart even with no style sheet."""
    entry = _entry(asking)
    ask, made = asking.ask, asking.decision
    if made and ask.editable and made.reply.content is not None:
        ran = replace(ask, tools=ask.approved_by(made.reply))
        proposed = table(wording.value_rows(ask.tools[0].input))
        body = asked.html(_masked(ran), "", "niu-plan", warns=False)
        body += tag("div", "niu-dim", literal(say("The agent had proposed")) + proposed)
    else:
        body = asked.html(ask, ask.message, "niu-plan", warns=False) + table(entry.answers)
    return tag("blockquote", "niu-record", f"<div><b>{literal(entry.outcome)}</b></div>{body}")


def _masked(ask: Ask) -> Ask:
    return replace(ask, tools=tuple(replace(t, input=scrubbed(t.input)) for t in ask.tools))


def text(state: TurnState) -> str:
    """Return the record as plain text, a paragraph for each ask."""
    return text_of([*state.askings.values()], state.steps.rows) if state.ended else ""


def text_of(askings: Sequence[Asking], steps: Sequence[Step]) -> str:
    """Return a paragraph for each of an ended turn's asks that its steps do not show."""
    blocks = []
    for entry in _entries(askings, steps):
        lines = [
            visible(entry.outcome),
            asked.text(entry.ask, entry.ask.message),
            asked.values(entry.answers),
        ]
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join(blocks)


def _entries(askings: Sequence[Asking], steps: Sequence[Step]) -> list[_Entry]:
    if not askings:
        return []
    in_steps = {call.digest for row in steps for call in row.tool_calls}
    return [
        _entry(asking)
        for asking in askings
        if not (made := asking.decision)
        or made.reply.content is not None
        or made.reply.feedback
        or not _shown_elsewhere(asking.ask, in_steps)
    ]


def _entry(asking: Asking) -> _Entry:
    ask = asking.ask
    if not (made := asking.decision):
        outcome = say("Not decided: {subject}", subject=ask.subject_phrase)
        return _Entry(outcome, ask, _answers(ask, Reply(False)))
    return _Entry(_outcome(made), ask, _answers(ask, without_passwords(ask, made.reply)))


def _shown_elsewhere(ask: Ask, in_steps: set[str]) -> bool:
    """Return whether the steps and the footer already show everything in this request."""
    all_in_steps = all(tool.digest in in_steps for tool in ask.tools)
    return ask.kind in (TOOL, AUTH) and ask.rest is None and all_in_steps


def _outcome(made: Decision) -> str:
    words = wording.decision(made)
    return words[0].upper() + words[1:]


def _value(sent: object) -> str:
    if isinstance(sent, bool) and not is_english():
        return say("yes") if sent else say("no")
    return unmistakable(as_text(sent)) if isinstance(sent, float) else as_text(sent) or '""'


def _answers(ask: Ask, reply: Reply) -> wording.Rows:
    title = say("Reason") if ask.kind == TOOL else say("Feedback")
    rows = [(title, as_text(reply.feedback))] if reply.feedback else []
    from ..core.forms import fields_of

    fields = fields_of(ask.schema)
    if ask.editable and reply.content is not None:
        rows.append((say("Edited to"), as_text(reply.content)))
    elif isinstance(reply.content, str):
        rows.append((say("Answer"), reply.content))
    elif reply.content is not None:
        for field in fields:
            if field.name not in reply.content:
                rows.append((field.label, say("(left out)")))
            elif reply.content[field.name] == NOT_SAVED:
                rows.append((field.label, say("(not saved)")))
            else:
                rows.append((field.label, _value(reply.content[field.name])))
    elif fields:
        rows.append((say("Asked for"), ", ".join(field.label for field in fields)))
    # The server's text was masked on arrival, but the user's answers have not been.
    return [(name, masked(value)) for name, value in rows]
