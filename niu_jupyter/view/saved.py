"""A turn's static output, which needs no kernel, no widgets and no style sheet."""

from ..core.state import TurnState
from ..core.text import counted
from . import markdown, parts, plain
from .markup import tag
from .style import SAVED

MOST_STEPS_SHOWN_OPEN = 30


def bundle(state: TurnState) -> dict[str, str]:
    rows, html = state.steps.rows, ""
    if rows:
        tree = "".join(parts.step(row, state.ended) for row in rows)
        is_open = len(rows) <= MOST_STEPS_SHOWN_OPEN
        html = parts.fold(counted(len(rows), "step"), tree, "niu-steps", is_open)
        html += '<hr class="niu-rule">'  # seen only where the style sheet is stripped
    html += tag("div", "niu-answer", markdown.render(state.text))
    html += "".join(map(parts.image, state.images)) + parts.closing(state)
    return page(html, plain.turn(state))


def page(html: str, text: str) -> dict[str, str]:
    return {"text/html": f'<div class="niu">{SAVED}{html}</div>', "text/plain": text}
