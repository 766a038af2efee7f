"""The flags of %%niuchat, and a parser that leaves the question after them as it was typed."""

import re
from dataclasses import dataclass
from typing import Any

from ..core.errors import UsageError, suggest

Flags = dict[str, Any]  # what was given, by each flag's long name


@dataclass(frozen=True)
class Flag:
    name: str
    value: str  # what the value is called; "" for a switch
    help: str
    short: str = ""
    repeats: bool = False

    @property
    def usage(self) -> str:
        return f"{self.short + ', ' if self.short else ''}{self.name} {self.value}".strip()


OUTPUT = Flag("--output", "NAME", "Bind the result to this variable.", short="-o")
PLAIN = Flag("--plain", "", "Stream as text, and ask for decisions with input().")
PROFILE = Flag("--profile", "NAME", "Use this profile from the config file, or sandbox.")
CHAT = Flag("--chat", "ID", "Join this chat.")
CHAT_FLAGS = (
    OUTPUT,
    Flag("--new", "", "Start another chat."),
    CHAT,
    Flag("--allow", "TOOL[,TOOL]", "Approve an action whose tools are all listed.", repeats=True),
    Flag("--allow-unattended", "TOOL[,TOOL]", "The same, only with nobody there.", repeats=True),
    Flag("--permission-mode", "MODE", "Ask the server for this mode in place of manual."),
    PLAIN,
    PROFILE,
    Flag("--protocol", "NAME", "Speak sse or ndjson."),
    Flag("--agent", "NAME", "The agent to ask, over NDJSON."),
    Flag("--key", "K", "The idempotency key. If the chat has seen it, show the stored answer."),
    Flag("--meta", "K=V", "Send metadata, which comes back in turn.metadata.", repeats=True),
    Flag("--no-stream", "", "Wait for the whole answer. No approval can be asked."),
)


@dataclass(frozen=True)
class Command:
    help: str
    flags: tuple[Flag, ...] = ()
    argument: str = ""  # what may follow the flags


COMMANDS = {
    "last": Command("Show the last turn again.", (OUTPUT, PLAIN)),
}

_FLAG = re.compile(r"\s*(--?[A-Za-z][\w-]*|[\u2013\u2014][a-z][\w-]*|--(?=\s|$))(=?)")
_VALUE_PART = r"""\{\{.*?\}\}|"[^"]*"|'[^']*'|\S"""
_VALUE = re.compile(rf"\s*((?:{_VALUE_PART})+)")


def parse(line: str, flags: tuple[Flag, ...]) -> tuple[Flags, str]:
    """The flags at the start of the line, by name, and the rest of it."""
    known = {name: flag for flag in flags for name in (flag.name, flag.short) if name}
    found: Flags = {}
    position = 0
    while match := _FLAG.match(line, position):
        name, position = match[1], match.end()
        if name == "--":
            return found, line[position:].strip()
        if name not in known:
            hint = suggest(re.sub("^[\u2013\u2014]", "--", name), known) if known else ""
            raise UsageError(f"Unknown flag {name}. {hint}".strip())
        flag = known[name]
        if flag.name in found and not flag.repeats:
            raise UsageError(f"{name} is given twice. Remove one.")
        if not flag.value:
            if match[2]:
                raise UsageError(f"{name} takes no value.")
            found[flag.name] = True
            continue
        given = _VALUE.match(line, position)
        if not given or _FLAG.match(given[1]) or given[1].endswith(","):
            raise UsageError(f"{name} needs a value, with no space in it: {name} {flag.value}")
        value, position = re.sub(_VALUE_PART, _unquoted, given[1]), given.end()
        found[flag.name] = [*found.get(flag.name, []), value] if flag.repeats else value
    rest = line[position:].strip()
    # A flag after the question would go to the agent as words, and --dry-run would send.
    if late := next((word for word in rest.split() if word.partition("=")[0] in known), None):
        raise UsageError(f"Put {late} before the question, or start the question with -- .")
    return found, rest


def describe(flags: tuple[Flag, ...]) -> str:
    width = max(len(flag.usage) for flag in flags)
    return "\n".join(f"  {flag.usage:{width}}  {flag.help}" for flag in flags)


def describe_commands() -> str:
    lines = []
    for name, command in COMMANDS.items():
        flags = [f"[{flag.short or flag.name} {flag.value}".strip() + "]" for flag in command.flags]
        argument = [f"[{command.argument}]"] if command.argument else []
        lines += [" ".join(["%niu", name, *flags, *argument]), f"    {command.help}"]
    return "\n".join(lines)


def _unquoted(part: re.Match[str]) -> str:
    return part[0][1:-1] if len(part[0]) > 1 and part[0][0] in "\"'" else part[0]
