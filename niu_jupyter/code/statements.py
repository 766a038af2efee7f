"""Splits an agent's code into top-level statements, and runs each as IPython would."""

import ast
import inspect
import linecache
import re
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..runtime import users_loop

FILE = "<agent's code>"
_MAGIC = "get_ipython()."


@dataclass(frozen=True)
class Parsed:
    """A top-level statement, with its source as the agent wrote it."""

    node: ast.stmt
    source: str
    has_a_value: bool  # it is the last, and a cell would show its value

    @property
    def words(self) -> set[str]:
        """Return all that may be a name, also inside a magic or a text such as a query."""
        return set(re.findall(r"\w+", ast.unparse(self.node)))

    @property
    def has_magic(self) -> bool:
        return _MAGIC in ast.unparse(self.node)

    @property
    def names_changed_in_place(self) -> set[str]:
        """The names that it sets out to change, even where today's data needs no change."""
        targets: list[ast.AST] = []
        for node in ast.walk(self.node):
            is_a_part = isinstance(node, ast.Subscript | ast.Attribute)
            if is_a_part and not isinstance(getattr(node, "ctx", None), ast.Load):
                targets.append(node)
            elif isinstance(node, ast.AugAssign):
                targets.append(node.target)
            elif isinstance(node, ast.Call) and any(e.arg == "inplace" for e in node.keywords):
                targets.append(node.func)
        return {re.split(r"\W", ast.unparse(each))[0] for each in targets}

    def as_failed(self) -> str:
        """Return source that does as much as this did before it failed, and then goes on."""
        body = textwrap.indent(ast.unparse(self.node), "    ")
        return f"try:\n{body}\nexcept Exception:\n    pass  # It failed partway in the chat too."

    def run(self, names: dict[str, Any], shell: Any) -> Any:
        """Run it, and return its value if it has one to show."""
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if self.has_a_value and isinstance(self.node, ast.Expr):
            code = compile(ast.Expression(self.node.value), FILE, "eval", flags)
        else:
            code = compile(ast.Module([self.node], []), FILE, "exec", flags)
        with _as_the_shells_names(names, shell if self.has_magic else None):
            value = eval(code, names)
            if not code.co_flags & inspect.CO_COROUTINE:
                return value
            waiting = users_loop.start(value)
            try:
                return waiting.result()
            finally:
                waiting.cancel()  # after an interrupt


def parse(code: str, shell: Any) -> list[Parsed]:
    """Return the statements. With a shell, magics and `!` lines are understood."""
    code = code.strip("\n")
    python = shell.input_transformer_manager.transform_cell(code) if shell else code
    linecache.cache[FILE] = len(python), None, python.splitlines(keepends=True), FILE
    nodes = ast.parse(python, FILE).body
    lines = code.split("\n")
    has_own_lines = len(lines) == len(python.rstrip("\n").split("\n")) and all(
        (upper.end_lineno or 0) < lower.lineno for upper, lower in pairwise(nodes)
    )
    parsed = []
    start: int | None = 0
    for node in nodes:
        source = "\n".join(lines[start : node.end_lineno]) if has_own_lines else ast.unparse(node)
        is_last = node is nodes[-1] and not code.rstrip().endswith(";")
        parsed.append(Parsed(node, source, is_last and isinstance(node, ast.Expr)))
        start = node.end_lineno
    return parsed


class _Module:
    """Stands in for the shell's own module."""


@contextmanager
def _as_the_shells_names(names: dict[str, Any], shell: Any) -> Iterator[None]:
    """Make a magic read and set the chat's names, and not the user's."""
    if not shell:
        yield
        return
    if threading.current_thread() is not threading.main_thread():  # the user's cell may be running
        raise RuntimeError("A magic or a ! line cannot run in the background. Use plain Python.")
    users = shell.user_module, shell.user_ns
    module = _Module()
    module.__dict__ = names
    names["get_ipython"] = shell.get_ipython
    names["_dh"] = list(shell.user_ns.get("_dh", ()))  # the folders so far, which %cd adds to
    shell.user_module, shell.user_ns = module, names
    try:
        yield
    finally:
        shell.user_module, shell.user_ns = users
        names.pop("get_ipython", None)
        names.pop("_dh", None)
