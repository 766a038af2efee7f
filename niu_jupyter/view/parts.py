"""The HTML of a turn's parts. Live and saved output are both built from these."""

from html import escape

from ..core import moments
from ..core.calls.actions import Ask
from ..core.errors import ServiceError
from ..core.text import visible
from ..core.turn.events import Image
from ..core.turn.state import TurnState
from . import asked, record
from .language import say, translated
from .markup import fold, inert, link, literal, table, tag
from .words import advice, failures, notices, wording


def image(picture: Image, commands: bool = True) -> str:
    """Return a trusted picture as an `<img>`, and any other as a note that it was not loaded."""
    if picture.trusted:
        described = escape(say("A picture from the agent"))
        return f'<p><img src="{escape(picture.url)}" alt="{described}"></p>'
    how = say("To show such pictures, list the host under image_hosts in the profile.")
    if picture.url.startswith("data:"):
        what = say("A picture, not loaded: of a kind that is not shown")
    else:
        what = say("A picture, not loaded: {link}", link=link(picture.url))
    return f"<p>{what} {tag('small', 'niu-dim', how if commands else '')}</p>"


def closing(state: TurnState, commands: bool = True) -> str:
    """Return the HTML below the answer: its sources, notices, error and footer.

    With `commands` false it is for a visitor to an app, who can use no command and no setting.
    """
    is_stopped = state.status == "cancelled" and not state.could_not_decline
    shown = (each for each in state.notices.values() if not (is_stopped and each.topic == "stop"))
    notes = [*map(notices.worded, shown), wording.empty_answer(state)]
    notes = [note for note in notes if commands or not failures.is_for_the_author(note)]
    next_steps = advice.next_steps(state) if commands else []
    if state.error:
        trouble = failure(state.error, next_steps, commands)
        trouble += notice("" if commands else advice.without_commands(state))
    elif is_stopped:
        said, how = literal(advice.after_a_stop(state)), "<br>".join(_commands(next_steps))
        trouble = fold(said, how, "niu-stopped") if how else tag("div", "niu-stopped", said)
    else:
        trouble = tag("div", "niu-note", "<br>".join(_commands(next_steps)))
    known = [
        each for each in wording.facts(state) if commands or not failures.is_for_the_author(each)
    ]
    standing = [] if is_stopped else wording.standing(state)
    return (
        tag("div", "niu-dim niu-sources", literal(wording.sources(state, scored=False)))
        + "".join(map(notice, notes))
        + trouble
        + footer(recorded(state, commands) + facts(standing + known, state.sandbox))
    )


def recorded(state: TurnState, commands: bool = True) -> str:
    """Return the "recorded" badge and its date for a turn played from a journal, otherwise ""."""
    if not state.recorded_at:
        return ""
    details = [translated(moments.shown(state.recorded_at))]
    details += [wording.recorded_rejection(state)] if commands else []
    return recorded_mark(" · ".join(filter(None, details)))


def recorded_mark(detail: str) -> str:
    """Return the "recorded" badge, the only difference between replayed and live output."""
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
    return record.whole(state) + footer(recorded(state) + standing)


def footer(html: str) -> str:
    """Wrap HTML as the small, dimmed text at the foot of an output."""
    return tag("div", "niu-foot", html and f"<small>{html}</small>")


def prompt(text: str) -> str:
    """Return a prompt as a quotation."""
    return tag("blockquote", "niu-prompt", inert(text))


def notice(text: str) -> str:
    """Return text as a highlighted note, or "" if it is empty."""
    return tag("div", "niu-note", literal(text))


def failure(error: ServiceError, next_steps: wording.Rows, commands: bool = True) -> str:
    """Return the error box: the error's code and message, the next steps, and any details.

    With `commands` false it has only a headline, since the rest may name settings and headers.
    """
    said = failures.explained(error, literal(f"{error.message} {error.advice}"))
    said = said if commands else literal(failures.headline(error))
    lines = [f"<b>✗ {literal(error.code)}</b> {said}"]
    lines += _commands(next_steps)
    if error.request_id:
        lines.append(tag("small", "niu-dim", literal(say("request id {id}", id=error.request_id))))
    details = wording.error_rows(error) if commands else []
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
