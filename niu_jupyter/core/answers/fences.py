"""Parses Markdown code fences, allowing for the loose ways in which models write them.

The view, `.code` and `.json()` all use this parser, so they agree on where a block ends.
"""

import re
from dataclasses import dataclass, replace
from textwrap import dedent

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

PYTHON = ("python", "py", "python3", "ipython", "ipython3")

_OPENER = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})(.*)")
_OPENER_AFTER_TEXT = re.compile(r"(?<!`)(`{3,})([A-Za-z][\w+#-]*)$|(?<=[:\uff1a]) ?(`{3,})$")
_PYTHON_QUOTING = re.compile(r"""#.*|'''|\"\"\"|'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?""")


@dataclass(frozen=True)
class Fence:
    """One fenced code block. `closed` is false if its closing fence is missing."""

    language: str
    code: str
    closed: bool
    before: str  # the prose since the previous fence


def read(text: str) -> tuple[list[Fence], str]:
    """Return the fenced blocks, and the prose after the last of them."""
    # Without a blank line before it, an indented fence would count as part of a paragraph.
    text = re.sub(r"(?m)(?<=:\n)(?= {4,}```)", "\n", text) if "\n```" not in f"\n{text}" else text
    lines = re.split(r"\r\n?|\n", text)
    fences = []
    at = 0
    for token in _READER.parse(text):
        if token.type == "fence" and token.map:
            before = "\n".join([*lines[at : token.map[0]], token.meta["lead"]])
            fences.append(Fence(language(token.info), token.content, token.meta["closed"], before))
            at = token.map[1]
        elif (
            token.type == "code_block"
            and token.map
            and _OPENER.match(token.content.split("\n")[0].strip())
        ):
            # To Markdown an indented fence is text in a code block, but a model means a fence.
            indented = read(dedent(token.content))[0]
            if indented:
                indented[0] = replace(indented[0], before="\n".join(lines[at : token.map[0]]))
            fences += indented
            at = token.map[1]
    return fences, "\n".join(lines[at:])


def language(info: str) -> str:
    """Return the language named after an opening fence, in lower case, or ""."""
    return re.split(r"[\s:]", info.strip(), maxsplit=1)[0].lower()


def plugin(parser: MarkdownIt) -> None:
    """Make a markdown-it parser use our fence rules in place of its own."""
    interrupted = ["paragraph", "blockquote"]
    parser.disable("reference")  # a link definition would hide its line
    parser.block.ruler.at("fence", _fence, {"alt": [*interrupted, "list"]})
    parser.block.ruler.after("list", "fence_after_text", _fence_after_text, {"alt": interrupted})


def line_of(state: StateBlock, number: int) -> str:
    """Return a line of the parser's source, without its indent or trailing whitespace."""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def push_paragraph(state: StateBlock, text: str, start: int, end: int) -> None:
    """Add the tokens of one paragraph, which spans the lines from `start` up to `end`."""
    state.push("paragraph_open", "p", 1).map = [start, end]
    inline = state.push("inline", "", 0)
    inline.content = text
    inline.children = []
    state.push("paragraph_close", "p", -1)


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    opener = _OPENER.match(line_of(state, start))
    if not opener or state.is_code_block(start):
        return False
    if not silent:
        _push_fence(state, start, end, opener[1], opener[2], lead="")
    return True


def _fence_after_text(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    line = line_of(state, start)
    opener = line.count("```") == 1 and _OPENER_AFTER_TEXT.search(line)
    if not opener or state.is_code_block(start):
        return False
    if not silent:
        lead = line[: opener.start()].rstrip()
        push_paragraph(state, lead, start, start + 1)
        _push_fence(state, start, end, opener[1] or opener[3], opener[2] or "", lead)
    return True


def _push_fence(state: StateBlock, start: int, end: int, marker: str, info: str, lead: str) -> None:
    """Find where the block that opens on line `start` ends, and add its token.

    A fence inside a triple-quoted Python string does not close the block. If that string never
    ends, the block stops at the first such fence and is marked as in doubt.
    """
    # Stop tracking strings after one is left unclosed: rescanning for each would be quadratic.
    has_strings = language(info) in (*PYTHON, "") and "endless_string" not in state.env
    may_end_a_line = language(info) in (*PYTHON, "json")
    # After a list item's text, the code often starts at the margin.
    indent = min(state.sCount[start : start + 2]) if lead else state.sCount[start]
    quote = ""
    last_code = ""
    closed = False
    stop = end
    quoted_closer = None
    unquoted = []  # the lines that start outside a string
    for number in range(start + 1, end):
        line = line_of(state, number)
        if line and state.sCount[number] < min(indent, state.blkIndent):
            stop = number
            break
        if not quote:
            unquoted.append(number)
        if line.endswith(marker):
            code = line.rstrip(marker[0])
            closes = not code and not state.is_code_block(number)
            ends_code = may_end_a_line and code and not re.search("[`#]", code)
            if closes and quote:
                quoted_closer = quoted_closer or number
            elif (closes or ends_code) and not _open_quote(code, quote):
                stop = number
                closed = True
                last_code = code and state.getLines(number, number + 1, indent, False)
                break
        if has_strings:
            quote = _open_quote(line, quote)
    in_doubt = False
    if quoted_closer and quote and not closed:
        stop = quoted_closer
        in_doubt = True
        state.env["endless_string"] = True
    state.line = stop + 1 if closed or in_doubt else stop
    token = state.push("fence", "code", 0)
    token.info = info
    token.markup = marker
    token.map = [start, state.line]
    token.content = state.getLines(start + 1, stop, indent, True)
    token.content += last_code.rstrip().rstrip(marker[0])
    token.meta = {"lead": lead, "closed": closed, "in_doubt": in_doubt, "unquoted": unquoted}


def _open_quote(line: str, quote: str) -> str:
    """Return the triple quote open after this line of Python, given the one open before it."""
    at = 0
    while True:
        if quote:
            ends = re.compile(rf"\\.|{quote}").finditer(line, at)
            if not (end := next((found for found in ends if found[0] == quote), None)):
                return quote
            at = end.end()
            quote = ""
        elif found := _PYTHON_QUOTING.search(line, at):
            at = found.end()
            quote = found[0] if found[0] in ("'''", '"""') else ""
        else:
            return ""


_READER = MarkdownIt("commonmark", {"html": False}).use(plugin).disable("inline")
