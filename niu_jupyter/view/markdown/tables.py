"""A Markdown table rule that keeps every cell, even when a formula or code contains a pipe."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from ...core.answers.fences import line_of
from . import maths

_RULER_CELL = re.compile(r"(:?)-+(:?)")
_ALIGNMENT = {(":", ":"): "center", ("", ":"): "right", (":", ""): "left"}
_PIPE = re.compile(r"(?<!\\)\|")
_PIPE_OR_SPAN = re.compile(r"\\\||\||(?<!`)(`{1,3})[^`]+\1|\$|\\[(\[]")
_BREAK = re.compile(r"</?br\s*/?>", re.IGNORECASE)
_LONGEST_SEARCHED = 5_000  # each unclosed formula costs a search


def plugin(parser: MarkdownIt) -> None:
    """Replace a markdown-it parser's table rule with ours, and allow `<br>` inside cells."""
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
    parser.inline.ruler.before("autolink", "cell_break", _line_break)
    parser.enable("table")


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if start + 2 > end or "|" not in line_of(state, start) or not _is_row(state, start + 1):
        return False
    ruler = line_of(state, start + 1)
    marks = [_RULER_CELL.fullmatch(cell) for cell in _cells(ruler)]
    if not marks or not all(marks) or ruler == "-" or ruler.startswith("- "):
        return False
    aligns = [_ALIGNMENT.get((mark[1], mark[2]), "") for mark in marks if mark]
    head = _cells(line_of(state, start), len(aligns))
    if len(head) != len(aligns) or state.is_code_block(start):
        return False
    if silent:
        return True
    table = state.push("table_open", "table", 1)
    state.push("thead_open", "thead", 1)
    _push_row(state, start, "th", head, aligns)
    state.push("thead_close", "thead", -1)
    state.push("tbody_open", "tbody", 1)
    number = start + 2
    interrupters = state.md.block.ruler.getRules("blockquote")
    while number < end and _is_row(state, number):
        if any(rule(state, number, end, True) for rule in interrupters):
            break
        _push_row(state, number, "td", _cells(line_of(state, number), len(aligns)), aligns)
        number += 1
    state.push("tbody_close", "tbody", -1)
    state.push("table_close", "table", -1)
    table.map = [start, number]
    state.line = number
    return True


def _is_row(state: StateBlock, number: int) -> bool:
    inside = state.sCount[number] >= state.blkIndent and not state.is_code_block(number)
    return inside and bool(line_of(state, number))


def _cells(line: str, columns: int | None = None) -> list[str]:
    cells = _split(line, [pipe.start() for pipe in _PIPE.finditer(line)])
    if columns and len(cells) > columns and len(line) <= _LONGEST_SEARCHED:
        return _split(line, _pipes_outside_spans(line))
    return cells


def _pipes_outside_spans(line: str) -> list[int]:
    pipes = []
    at = 0
    while found := _PIPE_OR_SPAN.search(line, at):
        if found[0] == "|":
            pipes.append(found.start())
        at = (maths.formula_at(line, found.start(), len(line)) or found).end()
    return pipes


def _split(line: str, pipes: list[int]) -> list[str]:
    cells = [line[a + 1 : b] for a, b in zip([-1, *pipes], [*pipes, len(line)], strict=True)]
    first = 0 if cells[0] else 1
    last = None if cells[-1] else -1
    return [cell.strip().replace("\\|", "|") for cell in cells[first:last]]


def _push_row(state: StateBlock, line: int, tag: str, cells: list[str], aligns: list[str]) -> None:
    state.push("tr_open", "tr", 1).map = [line, line + 1]
    last = len(aligns) - 1
    for column, align in enumerate(aligns):
        cell = state.push(f"{tag}_open", tag, 1)
        if align:
            cell.attrSet("style", f"text-align:{align}")
        # Cells beyond the header's width are merged into the last column.
        own = cells[column:] if column == last else cells[column : column + 1]
        inline = state.push("inline", "", 0)
        inline.content = " | ".join(filter(None, own))
        inline.children = []
        inline.meta["in_cell"] = True
        state.push(f"{tag}_close", tag, -1)
    state.push("tr_close", "tr", -1)


def _line_break(state: StateInline, silent: bool) -> bool:
    found = state.env["in_cell"] and _BREAK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True
