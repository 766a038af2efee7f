"""Renders a finished turn's record of what the agent asked and what was decided."""

from dataclasses import dataclass

from ..core.secrets import masked
from ..core.text import as_text, visible
from ..core.turn.actions import AUTH, TOOL, Ask, Decision, Reply
from ..core.turn.replies import NOT_SAVED, without_passwords
from ..core.turn.state import TurnState
from . import asked
from .language import is_english, say, unmistakable
from .markup import literal, table, tag
from .words import wording


@dataclass(frozen=True, slots=True)
class _Entry:
    outcome: str
    ask: Ask
    answers: wording.Rows


def html(state: TurnState, with_steps: bool = True) -> str:
    """Return the record as HTML, a quotation for each ask.

    `with_steps` means that the steps are shown too, so an ask that they show in full is left out.
    """
    # A quotation stands apart from the answer even where the style sheet is stripped.
    return "".join(
        tag(
            "blockquote",
            "niu-record",
            f"<div><b>{literal(entry.outcome)}</b></div>"
            + asked.html(entry.ask, entry.ask.message, "niu-plan")
            + table(entry.answers),
        )
        for entry in _entries(state, with_steps)
    )


def text(state: TurnState) -> str:
    """Return the record as plain text, a paragraph for each ask."""
    blocks = []
    for entry in _entries(state, with_steps=True):
        lines = [
            visible(entry.outcome),
            asked.text(entry.ask, entry.ask.message),
            asked.values(entry.answers),
        ]
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join(blocks)


def _entries(state: TurnState, with_steps: bool) -> list[_Entry]:
    """Return the record's entries: none while the turn runs, since its cards still show them."""
    if not state.ended or not state.askings:
        return []
    steps = state.steps.rows if with_steps else []
    in_steps = {call.digest for row in steps for call in row.tool_calls}
    entries = []
    for asking in state.askings.values():
        ask = asking.ask
        made = asking.decision
        if made is None:
            outcome = say("Not decided: {subject}", subject=ask.subject_phrase)
            entries.append(_Entry(outcome, ask, _answers(ask, Reply(False))))
        elif made.reply.content is not None or not _shown_elsewhere(ask, in_steps):
            entries.append(
                _Entry(_outcome(made), ask, _answers(ask, without_passwords(ask, made.reply)))
            )
    return entries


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
    rows = [(say("Feedback"), as_text(reply.feedback))] if reply.feedback else []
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
