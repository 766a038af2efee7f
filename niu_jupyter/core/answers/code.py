"""Gets code and JSON out of an answer."""

import ast
import re
import warnings
from typing import Any, NamedTuple

from ..errors import TurnError
from . import fences, json_answer, thinking
from .fences import PYTHON, Fence

_ANNOUNCES_OUTPUT = re.compile(r"(?i)\b(outputs?|prints|gives|returns|results?)\W*$")
_PROGRAM_NODES = (
    *(ast.Call, ast.Assign, ast.AugAssign, ast.Import, ast.ImportFrom, ast.FunctionDef),
    *(ast.AsyncFunctionDef, ast.ClassDef, ast.For, ast.While, ast.If, ast.With, ast.Try),
)


class CellCode(NamedTuple):
    """The part of an answer that a Python cell can run, and what was left out of it."""

    code: str
    left_out: list[str]  # the language of each block that is not in the code


def code_in(text: str) -> str:
    """Return the Python blocks if any, else all blocks, or the text if it is all Python."""
    blocks = _blocks(text)
    if any(block.language in PYTHON for block in blocks):
        blocks = list(filter(_is_python, blocks))
    return _joined(blocks)


def cell_code_in(text: str) -> CellCode:
    """Return the code that a Python cell can run, and the languages of the blocks left out."""
    blocks = _blocks(text)
    labelled = any(block.language in PYTHON for block in blocks)
    belongs = _is_python if labelled else _may_be_python
    left_out = [block.language or "unlabelled" for block in blocks if not belongs(block)]
    return CellCode(_joined(list(filter(belongs, blocks))), left_out)


def json_in(text: str) -> Any:
    """Return the single JSON value in an answer, ignoring its thinking, or raise TurnError."""
    return json_answer.value_in(thinking.split(text).answer)


def _blocks(text: str) -> list[Fence]:
    answer = thinking.split(text).answer
    blocks, _ = fences.read(answer)
    # An unfenced program may contain a fence inside a string, so test the whole answer first.
    if _is_program(answer.strip()):
        return [Fence("python", answer.strip(), closed=True, before="")]
    # A stray fence at the very end opens a block with nothing in it.
    return [block for block in blocks if block.code.strip()]


def _joined(blocks: list[Fence]) -> str:
    if not all(block.closed for block in blocks):
        raise TurnError(
            "A code block in the answer, or a string in it, never ends, so the code may be cut "
            "short. Ask again, or copy it from the answer."
        )
    return "\n\n".join(block.code.rstrip("\n") for block in blocks)


def _is_python(block: Fence) -> bool:
    if block.language:
        return block.language in PYTHON
    return _is_program(block.code) and not _ANNOUNCES_OUTPUT.search(block.before[-80:])


def _may_be_python(block: Fence) -> bool:
    without_magics = re.sub(r"(?m)^[%!].*", "pass", block.code)
    return not block.language and bool(_statements(without_magics))


def _is_program(text: str) -> bool:
    # Parsing is not enough, since "Yes" and "Answer: no" are valid Python too.
    return any(
        isinstance(statement, _PROGRAM_NODES)
        or isinstance(getattr(statement, "value", None), _PROGRAM_NODES)
        for statement in _statements(text)
    )


def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
