"""Turns a server's JSON into values that are safe to keep, whatever it holds."""

import json
import math
from typing import Any

from ..core import limits
from ..core.errors import ServiceError
from ..core.jsons import mapped
from ..core.secrets import masked
from ..core.text import as_text, join_surrogates
from ..core.turn.events import MessageId

_DECODER = json.JSONDecoder()


def parse(text: str, what: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse JSON, or raise ServiceError. Pass the result through `cleaned` before keeping it."""
    try:
        return decoder.decode(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise unreadable(f"{what} is not valid JSON.") from None


def cleaned(value: Any) -> Any:
    """Return the value with no key, half character or infinity in it. Its nesting is limited."""
    try:
        return mapped(value, _clean, limits.JSON_DEPTH)
    except RecursionError:
        raise _too_deep() from None


def _clean(value: Any) -> Any:
    if isinstance(value, str):
        return masked(join_surrogates(value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def unreadable(message: str, advice: str = "") -> ServiceError:
    """Return the error for a reply that this client cannot read."""
    return ServiceError("bad_reply", message, advice or "Run %niu doctor to check the settings.")


def misshapen(what: str, lack: str, setting: str = "") -> ServiceError:
    """Return the error for a known event that is not as documented.

    The turn may still be running, so the next step is to cancel it.
    """
    error = unreadable(f"{what} {lack}.", f"Check {setting} in the profile." if setting else "")
    error.next_step = "cancel"
    return error


def mapping(value: Any) -> dict[str, Any]:
    """Return the value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def records(value: Any) -> list[dict[str, Any]]:
    """Return the JSON objects in a list, or none if the value is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    """Return any value as text, and None as ""."""
    return "" if value is None else as_text(value)


def identifier(value: Any) -> MessageId | None:
    """Return the value if it can be an id (an int or a non-empty string), and otherwise None."""
    return value if isinstance(value, int | str) and value != "" else None


def _too_deep() -> ServiceError:
    return limits.too_large("The nesting of the server's JSON", limits.JSON_DEPTH, "levels")
