"""Keeps IPython from rewriting a prompt: it strips >>> from a cell, and reads a last ? as help."""

import re
from typing import Any

from IPython.core.inputtransformer2 import EscapedCommand

_CELL = re.compile(r"\s*%%niuchat(?=\s|$)[ \t]*([^\n]*)\n?(.*)", re.DOTALL)
_LINE = re.compile(r"\s*%niu(chat)?[ \t]+[^\s?]")


def _cell_magic(lines: list[str]) -> list[str]:
    if not (match := _CELL.fullmatch("".join(lines))):
        return lines
    # IPython refuses a cell magic with no body, but the question may be on the first line.
    return [f"get_ipython().run_cell_magic('niuchat', {match[1]!r}, {match[2] or chr(10)!r})\n"]


# This keeps it out of a terminal's check for whether the cell is complete.
vars(_cell_magic)["has_side_effects"] = True


class _LineMagic(EscapedCommand):
    priority = 1  # ahead of help

    @classmethod
    def find(cls, tokens_by_line: list[list[Any]]) -> Any:
        magic = EscapedCommand.find([line for line in tokens_by_line if _LINE.match(_text(line))])
        return magic and cls((magic.start_line + 1, magic.start_col))


def _text(tokens: list[Any]) -> str:
    return next((str(token.line) for token in tokens if token.string.strip()), "")


def install(shell: Any) -> None:
    """Add the input transformers that pass our magics' text through unchanged."""
    shell.input_transformers_cleanup.insert(0, _cell_magic)
    shell.input_transformer_manager.token_transformers.append(_LineMagic)


def remove(shell: Any) -> None:
    """Remove the input transformers that `install` added."""
    shell.input_transformers_cleanup.remove(_cell_magic)
    shell.input_transformer_manager.token_transformers.remove(_LineMagic)
