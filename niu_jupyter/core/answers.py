"""Gets code and JSON out of an answer, and an answer safely into a Markdown file."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from markdown_it import MarkdownIt

from .errors import TurnError
from .text import fenced, one_line, printable

_PYTHON = ("python", "py", "python3", "ipython", "ipython3")
_BARE_JSON = re.compile(r"(?s)\[.*\]|\{.*\}")
_ACTIVE = ("html_block", "html_inline", "image")
_LONGEST_INSPECTED = 100_000


def code_in(text: str) -> str:
    """The Python blocks if there are any, else all blocks, else the text if it is all Python."""
    blocks = _blocks(text)
    chosen = [code for language, code in blocks if language in _PYTHON] or [c for _, c in blocks]
    if not chosen and _is_program(text.strip()):
        return text.strip()
    return "\n\n".join(code.rstrip("\n") for code in chosen)


def json_in(text: str) -> Any:
    blocks = sorted(_blocks(text), key=lambda block: block[0] != "json")
    opener = re.search(r'(?m)^\[|\[\s*[\[{"]|\{', text)
    bare = opener and _BARE_JSON.match(text, opener.start())
    for candidate in [text, *(code for _, code in blocks), bare[0] if bare else ""]:
        with suppress(ValueError, RecursionError):
            return json.loads(candidate)
    raise TurnError(
        f"The answer holds no JSON. Ask for JSON only. It reads: {one_line(text, 80)!r}"
    )


def inert_markdown(text: str) -> str:
    """The text, in a code block if a viewer would run or fetch any of it, or lose what follows."""
    text = printable(text)
    if len(text) > _LONGEST_INSPECTED:
        return fenced(text, "text")
    blocks = MarkdownIt().enable("table").parse(f"{text}\n\nend")
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    prose = "".join(block.content for block in blocks if block.type == "inline")
    # A link that this parser refuses, or an image defined in another message, may work elsewhere.
    odd_link = re.search(r"!\[|\]\((?!https?://|mailto:)|(?m:^\[.*\]:)", prose)
    active = odd_link or any(token.type in _ACTIVE for token in tokens)
    return fenced(text, "text") if active or blocks[-1].type != "paragraph_close" else text


def _blocks(text: str) -> list[tuple[str, str]]:
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(text)
    return [
        (t.info.strip().partition(" ")[0].lower(), t.content) for t in tokens if t.type == "fence"
    ]


def _is_program(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    # "Yes" and "Answer: no" are valid Python too.
    doing = (ast.Call, ast.Assign, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
    return any(
        isinstance(getattr(s, "value", s), doing) or isinstance(s, doing) for s in statements
    )
