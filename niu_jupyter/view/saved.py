"""A turn's static output, which needs no kernel, no widgets and no style sheet."""

from ..core.text import visible
from ..core.turn.state import TurnState
from . import code, parts, plain, record
from .markdown import answer
from .markdown.settled import Settled
from .style import SAVED
from .words import wording

MOST_STEPS_SHOWN_OPEN = 30


def bundle(
    state: TurnState, settled: Settled | None = None, commands: bool = True
) -> dict[str, str]:
    """Return a turn's static output, as a MIME bundle of HTML and plain text.

    `settled` reuses what was parsed while the answer streamed. With `commands` false, the HTML
    leaves out advice that names a magic.
    """
    rows = state.steps.rows
    html = parts.tree(rows, state.ended, is_open=len(rows) <= MOST_STEPS_SHOWN_OPEN)
    if rows:
        html += '<hr class="niu-rule">'  # seen only where the style sheet is stripped
    html += "".join(code.html(run, bool(state.recorded_at)) for run in state.code_runs)
    html += answer.html(state.text, settled)
    html += "".join(map(parts.image, state.images)) + parts.closing(state, commands)
    return page(html, plain.turn(state))


def decisions(state: TurnState) -> dict[str, str]:
    """Return only the decisions, for a turn asked from Python that shows no steps or answer."""
    made = " · ".join(visible(wording.decision(decision)) for decision in state.decisions)
    text = "\n\n".join(filter(None, [record.text(state), made]))
    return page(parts.decisions(state), text)


def page(html: str, text: str) -> dict[str, str]:
    """Return a MIME bundle of this text and this HTML, which gets our style sheet."""
    return {"text/html": f'<div class="niu">{SAVED}{html}</div>', "text/plain": text}
