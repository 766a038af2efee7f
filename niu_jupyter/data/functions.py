"""What can be seen of a user's function, so that a journal notices a change to it."""

import inspect
from functools import lru_cache, partial
from types import CodeType
from typing import Any


def as_written(function: Any) -> list[Any]:
    """Return its source, where Python can find that, and its defaults."""
    if isinstance(function, partial):
        return [*as_written(function.func), _shown(function.args), _shown(function.keywords)]
    code = getattr(inspect.unwrap(function), "__code__", None)
    name = getattr(function, "__name__", type(function).__name__)
    return [name, _source(code, code.co_filename) if code else "", defaults_of(function)]


def defaults_of(function: Any) -> dict[str, str]:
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
    """An address in memory, or a set's order, would differ after every restart."""
    written = repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    return type(value).__name__ if " at 0x" in written else written
