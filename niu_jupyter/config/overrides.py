"""Validates a profile's overrides of wire details, and merges them with the defaults."""

import json
import re
from typing import Any

from ..core.errors import ConfigError
from .config_file import known_names
from .wire import CHOICES, DECISION_CALLS, DEFAULTS, Wire

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OPPOSITES = (("approved", "rejected"), ("accept", "decline"))


def wire_from(protocol: str, settings: dict[str, Any]) -> Wire:
    """Build the Wire, removing its tables from `settings`."""
    tables = {}
    for table, defaults in DEFAULTS[protocol].items():
        overrides = _known(protocol, table, settings.pop(table, {}), table)
        for name, value in overrides.items():
            if table == "values":
                _check_value(name, value)
            elif not isinstance(value, str) or not (value or name == "auth_scheme"):
                raise ConfigError(f"{table}.{name} must be text in quotes.")
            if table == "paths":
                _check_path(name, value, defaults[name])
        tables[table] = {**defaults, **overrides}
    _check_opposites(tables["values"])
    extra_headers = settings.pop("extra_headers", {})
    extra_body = settings.pop("extra_body", {})
    for name in [*extra_headers, *filter(None, tables["headers"].values())]:
        value = extra_headers.get(name, "")
        sendable = isinstance(value, str) and re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value)
        if not _HEADER_NAME.fullmatch(name) or not sendable:
            raise ConfigError(f"The header {name!r} needs a plain ASCII name and value, in quotes.")
    bodies = _known(protocol, "bodies", settings.pop("bodies", {}), "paths")
    _check_fields("extra_body", extra_body)
    for call, fields in bodies.items():
        _check_fields(f"bodies.{call}", fields)
    return Wire(**tables, bodies=bodies, extra_headers=extra_headers, extra_body=extra_body)


def _known(protocol: str, table: str, given: dict[str, Any], like: str) -> dict[str, Any]:
    """Return `given` with normalised names, each of which must be in the defaults table `like`."""
    known = DEFAULTS[protocol][like]
    for typed in given:
        if (name := typed.lower().replace("-", "_")) in known:
            continue
        if others := [other for other, each in DEFAULTS.items() if name in each[like]]:
            raise ConfigError(
                f"Unknown setting {typed!r} in {table} (for {protocol}). "
                f'It needs protocol = "{others[0]}".'
            )
        if table == "headers" and ("-" in typed or typed != typed.lower()):
            raise ConfigError(
                f"Unknown setting {typed!r} in headers, which only renames ours "
                f"({', '.join(known)}). A header of your own goes under extra_headers, "
                "and the key's in key_env."
            )
    return known_names(given, known, f"{table} (for {protocol})")


def _check_value(name: str, value: Any) -> None:
    if name in CHOICES and value not in CHOICES[name]:
        raise ConfigError(f"values.{name} must be {' or '.join(map(json.dumps, CHOICES[name]))}.")
    if name.startswith("status_") and not (type(value) is int and 400 <= value < 500):
        raise ConfigError(f"values.{name} must be an HTTP status from 400 to 499, with no quotes.")
    if not isinstance(value, str | int) or not str(value).strip():
        raise ConfigError(f"values.{name} must be a word in quotes, a whole number, true or false.")


def _check_opposites(values: dict[str, Any]) -> None:
    for yes, no in _OPPOSITES:
        if yes in values and _loosely(values[yes]) == _loosely(values[no]):
            raise ConfigError(
                f"values.{yes} and values.{no} are the same, so a server could not tell "
                "yes from no. Set each to its own word."
            )


def _loosely(value: Any) -> str:
    """Normalise a value as a lenient server would: ignore case, and read 1 and 0 as booleans."""
    word = str(value).strip().lower()
    return {"1": "true", "0": "false"}.get(word, word)


def _check_fields(name: str, fields: Any) -> None:
    if not isinstance(fields, dict):
        raise ConfigError(f"{name} must be a table, such as {{ workspace_id = 31 }}.")
    try:
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError):
        raise ConfigError(f"{name} must hold JSON values. Put dates in quotes.") from None


def _check_path(name: str, path: str, default: str) -> None:
    allowed = {"{agent}", *re.findall(r"\{\w+\}", default)}
    if name in DECISION_CALLS:
        allowed.add("{action_id}")
    if name in (*DECISION_CALLS, "cancel"):
        allowed.add("{message_id}")
    if not re.fullmatch(r"/[!-~]*", path) or not allowed.issuperset(re.findall(r"\{.*?\}", path)):
        raise ConfigError(
            f"paths.{name} must start with / and may use only {', '.join(sorted(allowed))}."
        )
