"""Evaluates {{ … }}. There are no calls, so that pasted text cannot run code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import FrameType
from typing import Any

from ..core.errors import UsageError, described, suggest
from ..core.text import one_line

PLACEHOLDER = re.compile(r"\{\{(?!\s*\}\})([^{}]*)\}\}")
LARGEST_RESULT = 1_000_000  # bits of a power, or items of a repeated list or string

_INDEXING = re.compile(r"\[[^\[\]]*\]")
_SEPARATOR = re.compile(r"[:;,]|(?<![=<>!])=(?!=)")

Getter = Callable[[Any, str], Any]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def expand(
    text: str,
    variables: Mapping[str, Any],
    show: Callable[[str, Any], str],
    attribute: Getter = getattr,
    advice: str = "To send the braces as typed, use --raw.",
    has_typed_braces: bool = True,
) -> str:
    """Replace each {{ … }} with its value. Placeholders inside a value are not expanded."""

    def fill(match: re.Match[str]) -> str:
        source = match[1].strip()
        spans_lines = "\n" in match[1]
        try:
            if source in variables and not source.startswith("__"):  # a column may have any name
                return show(source, variables[source])
            tree = _expression(f"({source}\n)" if spans_lines else source)
            if tree is None and spans_lines and _SEPARATOR.search(_INDEXING.sub("", source)):
                return match[0]  # braces in pasted JSON or code, not a placeholder
            if tree is None:
                raise UsageError("It is not one expression.")
            if any(isinstance(node, ast.Call) for node in ast.walk(tree)):
                raise UsageError("It holds a call. Assign the result to a variable first.")
            _refuse_doubt(tree, variables)
            name = ast.unparse(tree) if spans_lines else source
            return show(name, _value(tree, variables, attribute))
        except UsageError as error:
            problem = str(error)
        except Exception as error:
            problem = one_line(described(error), 200) + "."
        typed = f"{{{{ {one_line(source, 60)} }}}}" if has_typed_braces else one_line(source, 60)
        raise UsageError(f"Nothing was sent, because of {typed}. {problem} {advice}")

    return PLACEHOLDER.sub(fill, text)


@lru_cache(maxsize=64)
def _expression(source: str) -> ast.expr | None:
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError:
        return None
    return None if isinstance(tree, ast.Tuple) else tree


def _refuse_doubt(node: ast.AST, variables: Mapping[str, Any]) -> None:
    """Raise UsageError if part of the expression is also the name of a column.

    A column may be called 2024 or a-b, which Python would read as a number or a subtraction.
    """
    typed = ast.unparse(node)
    names = [name for name in (typed, typed.replace(" ", "")) if name in variables]
    if names and not isinstance(node, ast.Name):
        raise UsageError(f'{names[0]} is also a column. For the column, write row["{names[0]}"].')
    for part in [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            _refuse_doubt(part, variables)


def _value(node: ast.expr | None, variables: Mapping[str, Any], attribute: Getter) -> Any:
    def of(part: ast.expr | None) -> Any:
        return _value(part, variables, attribute)

    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in variables and not name.startswith("__"):
            return variables[name]
        case ast.Name(name):
            hint = suggest(name, (known for known in variables if not known.startswith("_")))
            close_match = f" {hint}" if hint.endswith("?") else ""
            raise UsageError(f"{name} is not defined.{close_match}")
        case ast.Attribute(holder, name):
            if name.startswith("_") or isinstance(found := attribute(of(holder), name), FrameType):
                raise UsageError(f"{name} is private. Assign it to a variable first.")
            return found
        case ast.Subscript(holder, index):
            return of(holder)[of(index)]
        case ast.Slice(lower, upper, step):
            return slice(of(lower), of(upper), of(step))
        case ast.List(items):
            return list(map(of, items))
        case ast.Tuple(items):
            return tuple(map(of, items))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](of(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return _calculate(op, of(left), of(right))
    raise UsageError("Only names, attributes, indexing and arithmetic work. Assign it first.")


def _calculate(op: ast.AST, left: Any, right: Any) -> Any:
    size = 0
    if isinstance(op, ast.Pow) and isinstance(left, int) and isinstance(right, int):
        size = left.bit_length() * right
    elif isinstance(op, ast.Mult):
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | bytes | list | tuple) and isinstance(times, int):
                size = len(items) * times
    if size > LARGEST_RESULT or (isinstance(op, ast.Mod) and isinstance(left, str | bytes)):
        raise UsageError("The result could be huge. Assign it to a variable first.")
    return _OPERATORS[type(op)](left, right)
