"""Markdown fixes for Chinese, Japanese and Korean, and for right-to-left text."""

import re
from collections.abc import Sequence
from unicodedata import east_asian_width

from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def emphasis_without_spaces(state: StateInline, silent: bool) -> bool:
    """Parse emphasis, letting `*` open and close it next to CJK characters.

    CommonMark needs a space after emphasis that ends in punctuation, but CJK text has no spaces.
    """
    start = state.pos
    if not emphasis.tokenize(state, silent):
        return False
    before = state.src[start - 1 : start] or " "
    after = state.src[state.pos : state.pos + 1] or " "
    if state.src[start] == "*" and {east_asian_width(before), east_asian_width(after)} & {"W", "F"}:
        for delimiter in state.delimiters[start - state.pos :]:
            delimiter.open = not after.isspace()
            delimiter.close = not before.isspace()
    return True


def mark_direction(tokens: Sequence[Token]) -> None:
    """Set `dir="auto"` on each top-level block that holds right-to-left text."""
    for token in tokens:
        if token.level == 0:
            block = token
        elif token.type == "inline" and _RIGHT_TO_LEFT.search(token.content):
            block.attrSet("dir", "auto")
