"""Tab completion for flags, commands and profile names."""

import re
from typing import Any

from IPython.core import completer

from ..config import PROTOCOLS
from ..core.errors import ConfigError
from .flags import CHAT_FLAGS, COMMANDS

_MAGICS = ("%%niuchat", "%niuchat", "%niu")
# Only the newer interface can keep Python's names out of the list. Colab's IPython lacks it.
_HAS_MATCHERS = hasattr(completer, "SimpleCompletion")


def install(shell: Any) -> None:
    """Add tab completion for our magics to the shell."""
    if _HAS_MATCHERS:
        shell.Completer.custom_matchers.append(_matcher)
    for magic in () if _HAS_MATCHERS else _MAGICS:
        shell.set_hook("complete_command", _hook, str_key=magic)


def remove(shell: Any) -> None:
    """Remove the tab completion that `install` added."""
    if _HAS_MATCHERS:
        shell.Completer.custom_matchers.remove(_matcher)
    for magic in () if _HAS_MATCHERS else _MAGICS:
        del shell.strdispatchers["complete_command"].strs[magic]


def _matcher(context: Any) -> dict[str, Any]:
    found = [completer.SimpleCompletion(word) for word in _choices(context.text_until_cursor)]
    return {"completions": found, "suppress": bool(found)}


vars(_matcher).update(matcher_api_version=2, matcher_priority=100)


def _hook(_: object, event: Any) -> list[str] | None:
    return _choices(event.text_until_cursor) or None


def _choices(line: str) -> list[str]:
    *words, begun = re.split(r"[\s=]+", line.lstrip())
    if not words or words[0] not in _MAGICS or line.count("{{") > line.count("}}"):
        return []
    return [word for word in _candidates(words, begun) if word.startswith(begun)]


def _candidates(words: list[str], begun: str) -> list[str]:
    if words == ["%niu"]:
        return list(COMMANDS)
    if words[-1] == "--protocol":
        return list(PROTOCOLS)
    if words[-1] == "--profile" or (words == ["%niu", "connect"] and begun[:1] != "-"):
        return _profiles()
    if words[0] != "%niu":
        return [flag.name for flag in CHAT_FLAGS]
    return [flag.name for flag in COMMANDS[words[1]].flags] if words[1] in COMMANDS else []


def _profiles() -> list[str]:
    from ..config import config_file

    try:
        return list({"sandbox": None, **config_file.load().profiles})
    except ConfigError:
        return ["sandbox"]
