"""Converts a magic's flags to the options and values that a turn and a batch both need."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..api.options.checked import Options
from ..core.errors import UsageError
from ..core.secrets import quoted
from ..core.turn.request import Attachment
from ..data.expressions import expand
from .flags import Flags
from .session import Session

_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (bool, dict, float, int, list, str)}
_TYPES["Literal"] = Literal


_SWITCHES = {"python": "--python", "defer": "--defer", "fresh": "--fresh"}
_LISTS_OF_TOOLS = {
    "allow": "--allow",
    "allow_unattended": "--allow-unattended",
    "read_only": "--read-only",
}


def options(
    session: Session, prompt: str, flags: Flags, pictures: Iterable[Attachment] = ()
) -> Options:
    """Return the options that the flags stand for, with those of `%niu use`."""
    flags = session.with_standing(flags)
    variables = session.shell.user_ns
    given = {
        "prompt": prompt,
        "permission_mode": flags.get("--permission-mode")
        or session.settings.permission_mode
        or None,
        "metadata": dict(map(_pair, flags.get("--meta", ()))),
        "stream": "--no-stream" not in flags,
        "key": flags.get("--key"),
        "tools": functions(session, flags),
        "files": flags.get("--attach"),
        **{name: flag in flags for name, flag in _SWITCHES.items()},
        **{name: ",".join(flags.get(flag, ())) for name, flag in _LISTS_OF_TOOLS.items()},
    }
    if "--on-action" in flags:
        given["on_action"] = value(flags, "--on-action", variables)
    if "--schema" in flags:
        given["schema"] = value(flags, "--schema", ChainMap(variables, _TYPES))
    return Options.of(given, tuple(pictures))


def keywords_of_use(session: Session, flags: Flags) -> dict[str, Any]:
    """Return the tools and rules of `%niu use`, as `Chat.ask`'s keywords."""
    has_a_rule = "--on-action" in flags
    return {
        "tools": functions(session, flags),
        "read_only": ",".join(flags.get("--read-only", ())),
        "python": "--python" in flags,
        "on_action": value(flags, "--on-action", session.shell.user_ns) if has_a_rule else None,
    }


def functions(session: Session, flags: Flags) -> list[Any]:
    """Return the user's functions that `--tools` names, each one once."""
    names = dict.fromkeys(filter(None, ",".join(flags.get("--tools", ())).split(",")))
    return [value({"--tools": name}, "--tools", session.shell.user_ns) for name in names]


def value(flags: Flags, name: str, variables: Mapping[str, Any]) -> Any:
    """Return the object that the flag `name` refers to, evaluated as if it were inside {{ }}."""
    found: list[Any] = []

    def keep(_: str, each: Any) -> str:
        found.append(each)
        return ""

    in_braces, advice = f"{{{{ {flags[name]} }}}}", f"It was given to {name}."
    rest = expand(in_braces, variables, keep, advice=advice, has_typed_braces=False)
    if rest or found[0] is None:
        raise UsageError(f"{name} needs the name of a variable that is not None.")
    return found[0]


def _pair(text: str) -> tuple[str, str]:
    name, equals, given = text.partition("=")
    if not name or not equals:
        example = "such as --meta ticket=8842"
        raise UsageError(f"--meta needs name=value, {example}, not {quoted(text)}.")
    return name, given
