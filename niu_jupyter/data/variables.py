"""Describes the user's variables to an agent whose code may use them, and hashes them."""

import ast
import builtins
import hashlib
import re
import symtable
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..core.secrets import masked
from ..core.text import one_line
from . import frames
from .values import ValueWriter

COMPARED = 100_000_000  # how many characters to hash of a value that is not a frame or array


def offered(names: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that an agent is told of: not private ones or our objects."""
    return {
        name: value
        for name, value in names.items()
        if not (name.startswith("_") or str(type(value).__module__).startswith("niu_jupyter"))
    }


def described(names: Mapping[str, Any], prompt: str) -> str:
    """Return names, types and shapes, and no values. Those that the prompt names come first."""
    named = named_in(prompt, names)
    in_order = sorted(names, key=lambda name: name not in named)
    lines = (f"- {name}: {kind_and_shape(names[name])}" for name in in_order)
    return masked("\n".join(["The user's variables:", *lines]))


def digest_in_format_1(names: Mapping[str, Any], prompt: str | None) -> str:
    """Return a hash of the variables named in the prompt, or of all of them if it is None.

    Journals of format 1 know a request with `python=` by it.
    """
    found = hashlib.sha256()
    for name in sorted(names if prompt is None else named_in(prompt, names)):
        found.update(f"{name} {kind_and_shape(names[name])}".encode(errors="replace"))
        with suppress(Exception):  # if its content is unreadable, hash only type and shape
            found.update(_content(names[name]))
    return found.hexdigest()[:16]


def named_in(prompt: str, names: Mapping[str, Any]) -> set[str]:
    """Return the variables' names that appear as words in the prompt."""
    return set(re.findall(r"\w+", prompt)) & names.keys()


def read_by(code: str, names: Mapping[str, Any]) -> set[str]:
    """Return the variables whose present values the code may read.

    A word in a text counts if it is a frame's name or follows an @, since a query can read it.
    """
    words = named_in(code, names)
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):  # such as a magic
        return words
    if re.search(r"\b(eval|exec|globals|locals|vars)\(", code):
        return words
    read = frames.queried_in(code, names)
    replaced: set[str] = set()
    for statement in statements:
        read |= _loaded_in(statement) - replaced
        if isinstance(statement, ast.Assign):
            replaced |= stored_in(statement.targets)
    return read & words


def needed_by(code: str) -> set[str]:
    """Return the names that the code reads, and that neither it nor Python itself defines."""
    try:
        tables = [symtable.symtable(code, "<code>", "exec")]
    except (SyntaxError, ValueError, RecursionError):  # such as a magic
        return set()
    for table in tables:
        tables += table.get_children()
    symbols = [each for table in tables for each in table.get_symbols() if each.is_global()]
    defined = {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    return {each.get_name() for each in symbols} - defined - vars(builtins).keys()


def _loaded_in(node: ast.AST) -> set[str]:
    """Return the names that it reads, but for those that a loop or a `with` binds for its body."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    loaded = set().union(*map(_loaded_in, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign):
        return loaded | stored_in([node.target])
    if isinstance(node, ast.For):
        return _loaded_in(node.iter) | (loaded - stored_in([node.target]))
    if isinstance(node, ast.With):
        return set().union(*map(_loaded_in, node.items)) | (loaded - stored_in(node.items))
    return loaded


def stored_in(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that these nodes assign to."""
    inner = (each for node in nodes for each in ast.walk(node))
    return {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def kind_and_shape(value: Any) -> str:
    """Return a value's type, with its shape and its columns where it has any."""
    kind = f"{frames.library_of(value)} {type(value).__name__}".strip()
    if type(value).__name__ == "module":
        return f"the module {value.__name__}"
    if frames.is_frame(value) and hasattr(value, "columns"):
        columns = ", ".join(map("{!r} {}".format, value.columns, value.dtypes))
        return f"{kind}, shape {value.shape}, columns {one_line(columns, 2_000)}"
    if frames.library_of(value) and hasattr(value, "shape") and hasattr(value, "dtype"):
        label = "" if getattr(value, "name", None) is None else f", named {value.name!r}"
        return f"{kind}, shape {value.shape}, {value.dtype}{label}"
    is_counted = isinstance(value, list | tuple | dict | set)
    return f"{kind} of {len(value)}" if is_counted else kind


def _content(value: Any) -> bytes:
    library = frames.library_of(value)
    if library == "pandas" and frames.is_frame(value):
        with suppress(TypeError):  # such as a column of lists
            return bytes(sys.modules["pandas"].util.hash_pandas_object(value).to_numpy().tobytes())
        return str(value.to_csv()).encode()
    if library == "polars" and frames.is_frame(value):
        whole = value if hasattr(value, "columns") else value.to_frame()
        if "Binary" in str(whole.schema):  # on which Polars panics
            return b""
        return str(whole.write_ndjson()).encode()
    if library == "numpy" and not value.dtype.hasobject:
        return bytes(value.tobytes())
    text = ValueWriter(COMPARED).write("value", value)
    return masked(re.sub(r" at 0x\w+", "", text)).encode()
