"""A turn as text, for terminals and for the text/plain half of saved output."""

from ..core.calls.actions import Ask
from ..core.calls.steps import Step
from ..core.text import printable, visible
from ..core.turn.events import Image, Notice
from ..core.turn.state import TurnState
from . import asked, code, record
from .language import say
from .words import advice, failures, notices, wording


def turn(state: TurnState) -> str:
    """Return a whole turn as text: its steps, answer, pictures, decisions, notices and footer."""
    steps = "\n".join(step(row, state.ended, is_timed(state)) for row in state.steps.rows)
    pictures = "\n".join(map(image, state.images))
    notes = "\n".join(map(_notice, state.notices.values()))
    shown = [steps, *map(code.text, state.code_runs), printable(state.text), pictures]
    blocks = [*shown, record.text(state), notes, closing(state)]
    return "\n\n".join(filter(None, blocks))


def _notice(notice: Notice) -> str:
    """Return its words. One about the page is marked, since a test runner has no page."""
    mark = f"{wording.VARIES} " if notice.topic.startswith("page") else ""
    return mark + visible(notices.worded(notice))


def is_timed(state: TurnState) -> bool:
    """Return whether to show times and ids. Journaled turns omit them, so runs compare equal."""
    return not state.opened.journaled


def step(row: Step, turn_ended: bool, timed: bool) -> str:
    """Return a step's line, followed by an indented line for each of its calls."""
    mark = wording.step_state(row, turn_ended)[0]
    remarks = wording.step_remarks(row, turn_ended, timed)
    lines = [visible(f"{mark} {wording.step_label(row)}" + (f" ({remarks})" if remarks else ""))]
    lines += [f"    {visible(f'{c.title}  {wording.preview(c.input)}')}" for c in row.tool_calls]
    return "\n".join(line.rstrip() for line in lines)


def image(picture: Image) -> str:
    """Return the text that stands for a picture, with its address unless it is embedded."""
    if picture.url.startswith("data:"):
        return say("[picture]")
    return say("[picture: {address}]", address=visible(picture.url))


def closing(state: TurnState) -> str:
    """Return the lines that end a turn's text: any error, next steps, the footer and sources."""
    lines = []
    if error := state.error:
        lines.append(f"✗ {failures.in_a_line(error)}")
        lines += [f"  {name}: {value}" for name, value in wording.error_rows(error)]
        if error.request_id and is_timed(state):
            lines.append("  " + say("request id {id}", id=error.request_id))
    lines += advice.as_lines(state)
    lines.append(wording.empty_answer(state))
    lines.append(" · ".join(wording.badges(state.sandbox) + wording.footer(state, is_timed(state))))
    lines.append(wording.sources(state))
    if rejection := wording.recorded_rejection(state):
        lines.append(f"{wording.VARIES} {rejection}")
    return "\n".join(map(visible, filter(None, lines)))


def ask(request: Ask, about: str = "") -> str:
    """Return as text all that the user is asked to decide on. `about` says which turn is asking."""
    lines = [visible(about), visible(wording.ask_title(request))]
    lines.append(wording.repeat_warning(request))
    lines.append(asked.text(request, wording.ask_message(request)))
    if rows := wording.earlier_rows(request):
        lines += [f"  {say('The earlier call')}", asked.values(rows)]
    return "\n".join(filter(None, lines))
