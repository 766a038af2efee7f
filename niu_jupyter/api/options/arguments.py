"""Checks what a program passes to the public API. Each refusal names its argument.

No value is quoted back, because a key may be in the wrong place.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Number, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast
from uuid import UUID

from ...config.local import Local
from ...core.errors import UsageError
from ...core.secrets import Secret
from ...core.text import join_surrogates
from ...core.turn.request import Attachment
from ...data import DEFAULT_BUDGET
from ...frontends import ipython
from ...runtime.interrupts import uninterrupted

if TYPE_CHECKING:
    from ...data.schema import Schema
    from ...data.tools import Functions

LONGEST_WAIT = 1e9  # seconds; the system's timers take no more
LARGEST_AMOUNT = 1e12


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    """Raise UsageError that says what the argument must be, and the type that it has."""
    given = "None" if value is None else f"this {type(value).__name__}"
    raise UsageError(f"{name} must be {wanted}, not {given}.")


def text(name: str, value: object) -> str | None:
    """Return a string or None unchanged, and refuse anything else."""
    if value is None or isinstance(value, str):
        return value
    refuse(name, "text", value)


def local(
    model: object, instructions: object, settings: object, deps: object, price: object
) -> Local:
    """Return the settings for a model or an agent that runs in the kernel."""
    if not isinstance(settings, Mapping | None):
        refuse("settings", "a dict, such as {'temperature': 0}", settings)
    name = (text("model", model) or "").strip()
    told = text("instructions", instructions) or ""
    return Local(name, told, dict(settings or {}), deps=deps, price=prices(price))


def prices(value: object) -> tuple[float, float] | None:
    """Return the dollars for a million tokens in and for a million out, or None."""
    if value is None:
        return None
    pair: list[Any] = _listed(value) or []
    if len(pair) != 2 or not all(_is_number(each) and 0 <= each < LARGEST_AMOUNT for each in pair):
        refuse("price", "the dollars for a million tokens in and out, such as (0.15, 0.6)", value)
    return float(pair[0]), float(pair[1])


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def version(value: object) -> str:
    """Return `agent_version` as text. It may be given as an int, and None gives ""."""
    return str(value) if type(value) is int else text("agent_version", value) or ""


def amount(name: str, value: Any, unit: str = "US dollars") -> float | None:
    """Return a positive number of that unit, or None for no limit."""
    if value is None:
        return None
    if _is_number(value) and 0 < value < LARGEST_AMOUNT:
        return float(value)
    refuse(name, f"a number of {unit}, above 0", value)


def secret(value: object) -> Secret | None:
    """Return an API key wrapped so that it is never printed, or None if it is empty."""
    given = text("api_key", value)
    return Secret(given.strip()) if given else None


def path(name: str, value: object) -> Path | None:
    """Return a file's path, or None. It must be printable and not blank, but need not exist."""
    if value is None:
        return None
    written = str(value) if isinstance(value, str | Path) else ""
    if not written.strip() or not written.isprintable():
        refuse(name, "a file's path, such as 'report.niu.jsonl'", value)
    return Path(written)


def switch(name: str, value: object) -> bool:
    """Return a flag as a bool. Text is refused, since "no" would count as true."""
    if value is None or isinstance(value, Number) or type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    refuse(name, "True or False", value)


def count(name: str, value: object) -> int:
    """Return a whole number of 1 or more."""
    if isinstance(value, Integral) and int(value) >= 1:
        return int(value)
    refuse(name, "a whole number, 1 or more", value)


def limit(name: str, value: object, least: int) -> int | None:
    """Return a whole number of at least `least`, or None for no limit."""
    if value is None:
        return None
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if is_whole and not isinstance(value, bool) and (whole := int(cast(float, value))) >= least:
        return whole
    refuse(name, f"a whole number, {least} or more", value)


def schema(value: object) -> "Schema | None":
    """Return the user's type for an answer as a `Schema`, or None."""
    if value is None:
        return None
    with uninterrupted():
        from ...data.schema import Schema

    return Schema(value)


def tools(value: object, python: object = False, prompt: str = "") -> "Functions | None":
    """Return the toolbox for the `tools` and `python` arguments, or None if they offer nothing."""
    is_one = callable(value) or hasattr(value, "call_tool")
    functions = [value] if is_one else _listed(() if value is None else value)
    if functions is None:
        refuse("tools", "a list of functions", value)
    names = _names_for(python)
    if not functions and names is None:
        return None
    with uninterrupted():
        from ...data.tools import Functions
        from ..python_tool import WithPython
        from .attachments import of_picture

    budget = ipython.value_budget() or DEFAULT_BUDGET
    try:
        if names is None:
            return Functions(functions, budget, of_picture)
        return WithPython(functions, budget, names, None if names is python else prompt)
    except UsageError as error:
        raise UsageError(f"One of the tools is refused. {error}") from None


def _names_for(python: object) -> Mapping[str, Any] | None:
    """Return the variables that the `python` argument offers, or None if it is off."""
    if isinstance(python, Mapping) and all(isinstance(name, str) for name in python):
        return python
    if not isinstance(python, bool | None):
        refuse("python", "True, or a dict of variables such as {'sales': df}", python)
    if python and not ipython.shell():
        raise UsageError("python=True needs a notebook. Here, name the data: python={'sales': df}")
    return ipython.shell().user_ns if python else None


def files(value: object) -> tuple[Attachment, ...]:
    """Return the attachments for one path or picture, or for a list of them."""
    if value is None:
        return ()
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(_attachment(position, each) for position, each in enumerate(given, 1))


def _attachment(position: int, value: object) -> Attachment:
    with uninterrupted():
        from . import attachments

    if isinstance(value, str | Path):
        return attachments.of_file(value)
    if picture := attachments.of_picture(f"picture {position}", value):
        return picture
    refuse("Each of files", "a file's path or a picture", value)


def timeout(value: Any) -> float | None:
    """Return seconds between 0 and `LONGEST_WAIT`, or None for no limit."""
    if value is None:
        return None
    seconds = min(value, LONGEST_WAIT) if issubclass(type(value), Real) else math.nan
    if math.isnan(seconds):
        refuse("timeout", "a number of seconds", value)
    return max(0.0, float(seconds))


def chat_id(value: object) -> str | None:
    """Return a chat's id as text, or None. It may be given as a number or a UUID."""
    if value is None:
        return None
    is_nan = isinstance(value, float) and math.isnan(value)
    if isinstance(value, bool) or is_nan or not isinstance(value, str | Number | UUID):
        refuse("id", "a chat's id, such as turn.chat_id", value)
    return str(value)


def key(value: object) -> str | None:
    """Return an idempotency key as text, or None.

    An object whose text has a memory address is refused, since that changes from run to run.
    """
    if value is None:
        return None
    written = join_surrogates(str(value))
    if " at 0x" in written and not isinstance(value, str):
        refuse("key", "text that stays the same from run to run", value)
    if not written.strip():
        raise UsageError("The key is empty. Give one, or leave it out.")
    return written


def metadata(value: Any) -> dict[str, Any]:
    """Return a copy of the metadata as plain JSON. None gives an empty dict."""
    try:
        named = {} if value is None else dict(value)
    except (TypeError, ValueError):
        refuse("metadata", "a dict", value)
    try:
        return dict(json.loads(json.dumps(named, allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The metadata must be JSON. {error}.") from None


def tool_names(name: str, value: object) -> frozenset[str]:
    """Return the tool names in a list or in a comma-separated string."""
    names = value.split(",") if isinstance(value, str) else () if value is None else value
    listed = _listed(names)
    if listed is None or not all(isinstance(each, str) for each in listed):
        raise UsageError(f"{name} takes only tool names, such as ['gmail_send'].")
    return frozenset(each.strip() for each in listed) - {""}


def prompts(value: object) -> list[str]:
    """Return a batch's prompts as a list, and refuse any that is empty or not text."""
    if (listed := _listed(value)) is None:
        raise UsageError(
            "prompts must be a list or one column, such as df['question']. A template needs rows=."
        )
    for position, prompt in enumerate(listed):
        if not isinstance(prompt, str) or not prompt.strip():
            raise UsageError(f"Of the prompts, number {position} is empty or not text.")
    return listed


def function(name: str, value: object) -> Callable[..., Any] | None:
    """Return a callback or None unchanged, and refuse anything else."""
    if value is None or callable(value):
        return value
    raise UsageError(f"{name} must be a function that takes an Action.")


def _listed(value: object) -> list[Any] | None:
    """Return the items of a list-like value, or None for text, a dict, a frame or a scalar."""
    # Iterating over a dict or a frame gives its names, whatever it says about each.
    if isinstance(value, str | bytes | Mapping) or hasattr(value, "columns"):
        return None
    has_items = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    return list(value) if has_items and isinstance(value, Iterable) else None
