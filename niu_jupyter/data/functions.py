"""Fingerprints a user's function, so that a journal notices when it changes."""

import dis
import inspect
from functools import lru_cache, partial
from types import CodeType
from typing import Any


def as_written(function: Any) -> list[Any]:
    """Return a function's fingerprint: its name, source, defaults and closed-over strings."""
    if isinstance(function, partial):
        return [*as_written(function.func), _shown(function.args), _shown(function.keywords)]
    name = getattr(function, "__name__", type(function).__name__)
    called = function if inspect.isroutine(function) else type(function).__call__
    if not (code := getattr(called, "__code__", None)):
        return [name]
    inner = as_written(function.__wrapped__) if hasattr(function, "__wrapped__") else []
    return [
        name,
        _source(code, code.co_filename),
        defaults_of(function),
        _enclosed_texts(called),
        inner,
    ]


def _enclosed_texts(function: Any) -> dict[str, str]:
    """Return the strings in the function's closure that it does not assign to.

    These are typically a factory's arguments. Other outer values are left out: the agent's own run
    may change them, and it would then count as a different agent on every Run All.
    """
    try:
        enclosed = inspect.getclosurevars(function).nonlocals
    except (TypeError, ValueError):
        return {}
    stored = {each.argval for each in dis.get_instructions(function) if "STORE" in each.opname}
    return {n: value for n, value in enclosed.items() if isinstance(value, str) and n not in stored}


def defaults_of(function: Any) -> dict[str, str]:
    """Return each parameter's default as text, or {} if the signature cannot be read."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {
        each.name: _shown(each.default) for each in parameters if each.default is not each.empty
    }


@lru_cache(maxsize=256)
def _source(code: CodeType, _file: str) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        return repr(
            [code.co_names, [c for c in code.co_consts if isinstance(c, str | int | float)]]
        )


def _shown(value: Any) -> str:
    """Return a repr that is stable across restarts: no memory address, and sets sorted."""
    if factory := getattr(value, "default_factory", None):
        return repr(as_written(factory)[:2])
    written = repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    return type(value).__name__ if " at 0x" in written else written
