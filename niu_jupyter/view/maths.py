"""Finds maths in Markdown and hands it to the page's MathJax."""

import re
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath import dollarmath_plugin

# Commands that link, load, style, or redefine what the rest of the notebook's maths means.
_NOT_ONLY_MATHS = re.compile(
    r"\\(href|url|require|style|class|cssId|data|bbox|unicode|mmlToken|includegraphics|setOptions"
    r"|[gex]?def|let|global|(re)?new(command|environment)|Declare[A-Za-z]*|definecolor|label"
    r"|color|textcolor|colorbox|fcolorbox|enclose|font[a-z]*|toggle|[a-z]*tip)(?![A-Za-z])"
)
_BRACKETED = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(\s.{0,2000}?)\\\]", re.DOTALL)
LONGEST = 5_000

KINDS = ("math_inline", "math_inline_double", "math_block")


def plugin(parser: MarkdownIt) -> None:
    # With no space inside the signs and no digit outside them, "$5 to $10" is not maths.
    dollarmath_plugin(
        parser,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    parser.inline.ruler.before("escape", "bracketed_maths", _inline)
    parser.block.ruler.before("fence", "bracketed_maths", _block)


def html(kind: str, tex: str) -> str:
    source = escape(tex.strip(), quote=False)
    if len(tex) > LONGEST or _NOT_ONLY_MATHS.search(tex):
        return f"<code>{source}</code>"
    if kind == "math_inline":
        return f"<span>\\({source}\\)</span>"
    element = "div" if kind == "math_block" else "span"
    return f"<{element}>\\[{source}\\]</{element}>"


def _inline(state: StateInline, silent: bool) -> bool:
    match = _BRACKETED.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        token = state.push("math_inline" if match[1] else "math_inline_double", "math", 0)
        token.content = match[1] or match[2]
    state.pos = match.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    def line(number: int) -> str:
        return state.src[state.bMarks[number] : state.eMarks[number]].strip()

    if line(start) != "\\[":
        return False
    for number in range(start + 1, min(end, start + 60)):
        if not line(number):
            break
        if line(number) == "\\]":
            token = state.push("math_block", "math", 0)
            token.content = "\n".join(map(line, range(start + 1, number)))
            state.line = number + 1
            token.map = [start, state.line]
            return True
    return False
