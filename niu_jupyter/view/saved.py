"""A turn's static output, which needs no kernel, no widgets and no style sheet."""

from ..core.text import visible
from ..core.turn.order import Place
from ..core.turn.state import TurnState
from . import code, parts, plain, record
from .flow import steps
from .flow.blocks import Block, Blocks, Text
from .markdown import answer
from .markdown.settled import Settled
from .style import SAVED
from .words import wording


def bundle(
    state: TurnState, settled: Settled | None = None, commands: bool = True
) -> dict[str, str]:
    """Return a turn's static output, as a MIME bundle of HTML and plain text.

    `settled` reuses what was parsed while the answer streamed. With `commands` false, the HTML
    leaves out advice that names a magic.
    """
    blocks = Blocks()
    text = state.text
    html = "".join(block_html(state, each, text, commands) for each in blocks.catch_up(state))
    html += answer.html(text[blocks.rest :], settled) + parts.closing(state, commands)
    return page(html, plain.turn(state))


def block_html(state: TurnState, block: Block, text: str, commands: bool) -> str:
    """Return the HTML of one of the turn's blocks. `text` is its whole answer."""
    if isinstance(block, Text):
        return answer.html(text[block.start : block.end])
    if isinstance(block, Place):
        if block.kind == "code":
            return code.html(state.code_runs[block.index], bool(state.recorded_at))
        return parts.image(state.images[block.index], commands)
    rows = state.steps.rows
    shown = [rows[at] for at in block.steps if steps.is_shown(rows[at], bool(state.code_runs))]
    return steps.tree(shown, state.ended) + record.html(block.askings, rows, state.ended)


def decisions(state: TurnState) -> dict[str, str]:
    """Return only the decisions, for a turn asked from Python that shows no steps or answer."""
    made = " · ".join(visible(wording.decision(decision)) for decision in state.decisions)
    text = "\n\n".join(filter(None, [record.text(state), made]))
    return page(parts.decisions(state), text)


def page(html: str, text: str) -> dict[str, str]:
    """Return a MIME bundle of this text and this HTML, which gets our style sheet."""
    return {"text/html": f'<div class="niu">{SAVED}{html}</div>', "text/plain": text}
