"""Finds maths in Markdown and hands it to the page's MathJax."""

import re
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from ...core.answers.fences import line_of, push_paragraph

# Commands that link, load, style, or redefine what the rest of the notebook's maths means.
_NOT_ONLY_MATHS = re.compile(
    r"\\(href|url|require|style|class|cssId|data|bbox|unicode|mmlToken|includegraphics|setOptions"
    r"|[gex]?def|let|global|(re)?new(command|environment)|Declare[A-Za-z]*|definecolor|label"
    r"|color|textcolor|colorbox|fcolorbox|enclose|font[a-z]*|toggle|[a-z]*tip)(?![A-Za-z])"
)
_FORMULA = re.compile(
    r"\$\$(?P<display>(?:\\.|[^$\\]|\$(?!\$)){1,5000}?)\$\$(?!\$)"
    r"|\\\[(?P<bracketed>\s.{0,2000}?)\\\]"
    r"|\\\((?P<round>.{1,2000}?)\\\)"
    # With no space inside the signs and no digit outside them, "$5 to $10" is not maths.
    r"|(?<![\d$])\$(?![\s),;])(?P<inline>(?:\\.|[^$\\`]){1,5000})(?<![\s(/:])\$(?!\d)",
    re.DOTALL,
)
_TEX = re.compile(r"[\\^_={<>]")
# Text between two dollar signs that marks them as currency: "$5, or US$ 20", "$5-US$", "$$ or $$".
_MONEY = re.compile(
    r"^\d.*(?:\s[^\W\d]{2}|\W[A-Z]{2,3}$|[\u3000-\ud7ff\uff00-\uffef])|^[\s,]+[^\W\d]{2,}\s",
    re.DOTALL,
)
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
LONGEST = 5_000
MOST_LINES = 60

KINDS = ("math_inline", "math_inline_double", "math_block")


def plugin(parser: MarkdownIt) -> None:
    """Add the inline and block rules for maths to a markdown-it parser."""
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.after("list", "maths", _block, {"alt": ["paragraph"]})


def formula_at(text: str, start: int, end: int) -> re.Match[str] | None:
    """Return the formula that begins at `start`. Return None if there is none, or it is money."""
    found = _FORMULA.match(text, start, end)
    between_dollars = found and (found["inline"] or found["display"])
    if between_dollars and not _TEX.search(between_dollars) and _MONEY.search(between_dollars):
        return None
    return found


def html(kind: str, tex: str) -> str:
    """Return a formula as HTML for MathJax, or as code if it is too long or is not only maths."""
    source = escape(tex.strip(), quote=False)
    if len(tex) > LONGEST or _NOT_ONLY_MATHS.search(tex):
        return f"<code>{source}</code>"
    source = re.sub(r"(?<!\\)%", r"\\%", source)  # TeX would drop the rest of the line
    if kind == "math_inline":
        return f"<span>\\({source}\\)</span>"
    element = "div" if kind == "math_block" else "span"
    return f"<{element}>\\[{source}\\]</{element}>"


def _inline(state: StateInline, silent: bool) -> bool:
    found = formula_at(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        in_line = found["inline"] or found["round"]
        token = state.push("math_inline" if in_line else "math_inline_double", "math", 0)
        token.content = in_line or found["display"] or found["bracketed"]
    state.pos = found.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a multi-line formula as one block, so no line becomes a heading or a list item."""
    lines = [first := line_of(state, start)]
    opener = first[:2] if first[:2] in _CLOSERS else first[-2:]
    closer = _CLOSERS.get(opener)
    if not closer or closer in first.replace(opener, "", 1) or state.is_code_block(start):
        return False
    for number in range(start + 1, min(end, start + MOST_LINES)):
        lines.append(line := line_of(state, number))
        if not line or "```" in line or state.sCount[number] < state.blkIndent:
            return False
        if closer in line:
            break
    else:
        return False
    if not silent:
        text = "\n".join(lines)
        state.line = number + 1
        if text.startswith(opener) and text.find(closer, 2) == len(text) - 2:
            token = state.push("math_block", "math", 0)
            token.content = text[2:-2]
            token.map = [start, state.line]
        else:
            push_paragraph(state, text, start, state.line)
    return True
