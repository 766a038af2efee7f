"""The HTML of a turn's parts. Live and saved output are both built from these."""

from collections.abc import Sequence
from html import escape

from ..core import moments
from ..core.errors import NiuError, ServiceError
from ..core.text import as_text, one_line, visible
from ..core.turn.actions import Ask
from ..core.turn.events import Image
from ..core.turn.state import TurnState
from ..core.turn.steps import Step, ToolCall
from . import asked, record
from .language import say, translated
from .markup import inert, link, literal, table, tag
from .words import advice, failures, notices, wording


def step_head(step: Step, turn_ended: bool) -> str:
    """Return a step's first line: its status mark, its label, and remarks such as its duration."""
    mark, style, _ = wording.step_state(step, turn_ended)
    remarks = tag("small", "niu-dim", literal(wording.step_remarks(step, turn_ended)))
    label = literal(wording.step_label(step))
    return tag("div", "niu-step", f"{tag('span', f'niu-mark niu-{style}', mark)} {label} {remarks}")


def tool_call(call: ToolCall) -> str:
    """Return a collapsible node with the tool's name and a preview, which opens to its input."""
    title = f"<code>{escape(visible(call.title))}</code>"
    if call.code is not None:
        preview = tag("span", "niu-dim", literal(one_line(call.code, 70)))
        return fold(f"{title} {preview}", asked.code(call.code))
    return _node(title, call.input, wording.INPUT, say("no input"))


def tool_result(call: ToolCall) -> str:
    """Return a collapsible node with the call's result, or "" if it has none."""
    if call.result is None:
        return ""
    return _node(say("result"), call.result, wording.RESULT, say("no result"))


def reasoning(text: str) -> str:
    """Return a model's reasoning as dimmed text, with its line breaks kept and no Markdown."""
    return f'<div class="niu-thought" style="white-space:pre-wrap">{inert(text)}</div>'


def fold(summary: str, body: str, css: str = "niu-node", is_open: bool = False) -> str:
    """Return a collapsible `<details>` element. `summary` and `body` are HTML."""
    opened = " open" if is_open else ""
    # Inline, since an untrusted notebook loses the style sheet but should still show a tree.
    indent = ' style="margin-left:32px"' if css == "niu-node" else ""
    return f'<details class="{css}"{indent}{opened}><summary>{summary}</summary>{body}</details>'


def step(row: Step, turn_ended: bool) -> str:
    """Return a whole step: its first line, its calls and their results, and its reasoning."""
    calls = "".join(tool_call(call) + tool_result(call) for call in row.tool_calls)
    thought = fold(say("reasoning"), reasoning(row.text)) if row.text else ""
    return step_head(row, turn_ended) + calls + thought


def tree(rows: Sequence[Step], turn_ended: bool, is_open: bool) -> str:
    """Return all steps in one collapsible section, or "" if there are none."""
    html = "".join(step(row, turn_ended) for row in rows)
    return html and fold(wording.steps(len(rows)), html, "niu-steps", is_open)


def image(picture: Image) -> str:
    """Return a trusted picture as an `<img>`, and any other as a note that it was not loaded."""
    if picture.trusted:
        described = escape(say("A picture from the agent"))
        return f'<p><img src="{escape(picture.url)}" alt="{described}"></p>'
    how = say("To show such pictures, list the host under image_hosts in the profile.")
    if picture.url.startswith("data:"):
        what = say("A picture, not loaded: of a kind that is not shown")
    else:
        what = say("A picture, not loaded: {link}", link=link(picture.url))
    return f"<p>{what} {tag('small', 'niu-dim', how)}</p>"


def closing(state: TurnState, commands: bool = True) -> str:
    """Return the HTML below the answer: the decision record, notices, error and footer."""
    notes = [*map(notices.worded, state.notices.values()), wording.empty_answer(state)]
    chat = literal(say("chat {id}", id=state.chat_id)) if state.ended and state.chat_id else ""
    lines = [
        recorded(state) + facts(wording.footer(state), state.sandbox),
        " · ".join(filter(None, [literal(wording.sources(state)), chat])),
    ]
    next_steps = advice.next_steps(state) if commands else []
    notes = [note for note in notes if commands or not failures.names_a_command(note)]
    if state.error:
        trouble = failure(state.error, next_steps, commands)
    else:
        trouble = tag("div", "niu-note", "<br>".join(_commands(next_steps)))
    return (
        record.html(state)
        + "".join(map(notice, notes))
        + trouble
        + notice("" if commands else advice.without_commands(state))
        + footer("<br>".join(filter(None, lines)))
    )


def recorded(state: TurnState) -> str:
    """Return the "recorded" badge and its date for a turn played from a journal, otherwise ""."""
    if not state.recorded_at:
        return ""
    details = [translated(moments.shown(state.recorded_at)), wording.recorded_rejection(state)]
    return recorded_mark(" · ".join(filter(None, details)))


def recorded_mark(detail: str) -> str:
    """Return the "recorded" badge, the only difference between replayed and live output.

    nbval_plugin.py looks for this element.
    """
    badge = tag("b", "niu-badge", say("recorded"))
    return tag("samp", "niu-recorded", f"{badge} {literal(translated(detail))} · ")


def facts(words: list[str], sandbox: bool) -> str:
    """Return a footer's line: the sandbox badge if it applies, then the words, joined by dots."""
    badges = [tag("b", "niu-badge", badge) for badge in wording.badges(sandbox)]
    return " · ".join([*badges, *map(literal, words)])


def decisions(state: TurnState) -> str:
    """Return the HTML of a turn's decisions alone, without its steps or answer."""
    made = " · ".join(literal(wording.decision(decision)) for decision in state.decisions)
    standing = made or wording.status(state.status)
    return record.html(state, with_steps=False) + footer(recorded(state) + standing)


def footer(html: str) -> str:
    """Wrap HTML as the small, dimmed text at the foot of an output."""
    return tag("div", "niu-foot", f"<small>{html}</small>")


def prompt(text: str) -> str:
    """Return a prompt as a quotation."""
    return tag("blockquote", "niu-prompt", inert(text))


def notice(text: str) -> str:
    """Return text as a highlighted note, or "" if it is empty."""
    return tag("div", "niu-note", literal(text))


def failure(error: ServiceError, next_steps: wording.Rows, commands: bool = True) -> str:
    """Return the error box: the error's code and message, the next steps, and any details.

    With `commands` false, sentences that name a magic or a flag are left out of the message, since
    a visitor to an app cannot use them.
    """
    words = f"{error.message} {error.advice}"
    if not commands and failures.names_a_command(words):
        words = failures.for_a_visitor(NiuError(words))
    said = failures.explained(error, literal(words))
    lines = [f"<b>✗ {literal(error.code)}</b> {said}"]
    lines += _commands(next_steps)
    if error.request_id:
        lines.append(tag("small", "niu-dim", literal(say("request id {id}", id=error.request_id))))
    details = wording.error_rows(error)
    title = say("traceback") if "traceback" in error.details else say("outage details")
    outage = fold(title, table(details), "niu-outage") if details else ""
    return tag("div", "niu-error", "<br>".join(lines) + outage)


def ask(request: Ask, about: str = "") -> str:
    """Return the HTML of all that the user is asked to decide on, with nothing folded or cut."""
    html = tag("div", "niu-dim", literal(about))
    html += tag("div", "niu-title", literal(wording.ask_title(request)))
    if warning := wording.repeat_warning(request):
        html += tag("div", "niu-note", f"<b>{literal(warning)}</b>")
    html += asked.html(request, wording.ask_message(request), "niu-answer")
    if rows := wording.earlier_rows(request):
        html += tag("div", "niu-tool", literal(say("The earlier call"))) + table(rows)
    return html


def _commands(next_steps: wording.Rows) -> list[str]:
    return [
        f"<code>{escape(visible(command))}</code> {literal(does)}" for command, does in next_steps
    ]


def _node(title: str, value: object, name: str, if_empty: str) -> str:
    is_bare_result = name == wording.RESULT and not isinstance(value, dict)
    said = one_line(as_text(value), 70) if is_bare_result else wording.preview(value, name)
    preview = tag("span", "niu-dim", literal(said))
    return fold(f"{title} {preview}", table(wording.value_rows(value, name)) or if_empty)
