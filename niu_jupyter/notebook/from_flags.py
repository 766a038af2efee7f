"""What a turn and a batch both take from their flags."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from ..api.chat import equipped, rules
from ..api.options import arguments
from ..core.errors import UsageError
from ..core.secrets import quoted
from ..core.turn.request import Attachment, Request
from ..data.expressions import expand
from ..engine.turn.decisions import Policy
from .flags import Flags
from .session import Session

if TYPE_CHECKING:
    from ..data.schema import Schema

_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (bool, dict, float, int, list, str)}
_TYPES["Literal"] = Literal


def _request(session: Session, prompt: str, flags: Flags) -> Request:
    return Request(
        prompt,
        permission_mode=flags.get("--permission-mode") or session.settings.permission_mode or None,
        metadata=dict(map(_pair, flags.get("--meta", ()))),
        stream="--no-stream" not in flags,
        chosen_key=arguments.key(flags.get("--key")),
    )


def request_and_policy(
    session: Session, prompt: str, flags: Flags, pictures: Iterable[Attachment] = ()
) -> tuple[Request, Policy]:
    flags = session.with_standing(flags)
    tools = functions(session, flags)
    request = replace(_request(session, prompt, flags), files=tuple(pictures))
    return equipped(
        request, _policy(session, flags), tools, flags.get("--attach"), "--python" in flags
    )


def functions(session: Session, flags: Flags) -> list[Any]:
    names = dict.fromkeys(filter(None, ",".join(flags.get("--tools", ())).split(",")))
    return [value({"--tools": name}, "--tools", session.shell.user_ns) for name in names]


def _policy(session: Session, flags: Flags) -> Policy:
    names = ("--allow", "--allow-unattended", "--read-only")
    allow, allow_unattended, read_only = (",".join(flags.get(name, ())) for name in names)
    decider = value(flags, "--on-action", session.shell.user_ns) if "--on-action" in flags else None
    return rules(allow, allow_unattended, read_only, decider, "--defer" in flags)


def schema(session: Session, flags: Flags) -> "Schema | None":
    if "--schema" not in flags:
        return None
    return arguments.schema(value(flags, "--schema", ChainMap(session.shell.user_ns, _TYPES)))


def value(flags: Flags, name: str, variables: Mapping[str, Any]) -> Any:
    """What a flag names, by the rules of {{ }}."""
    found: list[Any] = []

    def keep(_: str, each: Any) -> str:
        found.append(each)
        return ""

    rest = expand(f"{{{{ {flags[name]} }}}}", variables, keep, advice=f"It was given to {name}.")
    if rest or found[0] is None:
        raise UsageError(f"{name} needs the name of a variable that is not None.")
    return found[0]


def _pair(text: str) -> tuple[str, str]:
    name, equals, given = text.partition("=")
    if not name or not equals:
        example = "such as --meta ticket=8842"
        raise UsageError(f"--meta needs name=value, {example}, not {quoted(text)}.")
    return name, given
