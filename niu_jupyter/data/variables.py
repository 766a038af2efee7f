"""Describes the user's variables to an agent whose code may use them, and hashes them."""

import hashlib
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..core.secrets import masked
from ..core.text import one_line
from . import frames
from .values import ValueWriter

COMPARED = 100_000_000  # how many characters to hash of a value that is not a frame or array


def offered(names: Mapping[str, Any], hidden: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that an agent may use: not IPython's, private ones or our objects."""
    return {
        name: value
        for name, value in dict(names).items()
        if not name.startswith("_") and (name not in hidden or hidden[name] is not value)
        if not str(type(value).__module__).startswith("niu_jupyter")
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
