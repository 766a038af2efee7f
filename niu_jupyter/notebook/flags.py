"""The flags of %%niuchat, and a parser that leaves the question after them as it was typed."""

import re
from dataclasses import dataclass
from typing import Any

from ..config import PROTOCOLS
from ..core.errors import UsageError, suggest

Flags = dict[str, Any]  # what was given, by each flag's long name


@dataclass(frozen=True)
class Flag:
    """One flag of a magic: how it is parsed, and its line in the help."""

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
PROTOCOL = Flag("--protocol", "NAME", f"Speak one of: {', '.join(PROTOCOLS)}.")
AGENT = Flag("--agent", "NAME", "The agent to ask, where the protocol names one.")
FORCE = Flag("--force", "", "Retry even though the turn may have had effects.")
OVERWRITE = Flag("--force", "", "Replace the file if it exists.")
MODEL = Flag("--model", "NAME", "Ask this model, such as anthropic:MODEL, with no server.")
AGENT_VERSION = Flag("--agent-version", "V", "The journal asks anew when this changes.")
SERVER = (PROFILE, PROTOCOL, AGENT, MODEL, AGENT_VERSION)
INSTRUCTIONS = Flag("--instructions", "TEXT", "What the model is told before every prompt.")
TOOLS = Flag("--tools", "NAME[,NAME]", "Let the agent call these functions of yours.", repeats=True)
READ_ONLY = Flag(
    "--read-only", "TOOL[,TOOL]", "These have no effect: no card, no repeat.", repeats=True
)
PYTHON = Flag("--python", "", "Let the agent run code on your variables, once you approve it.")
ON_ACTION = Flag("--on-action", "NAME", "Let this function of yours decide, as on_action does.")
PRICE = Flag("--price", "IN,OUT", "The model's dollars for a million tokens in, and a million out.")
TURN_FLAGS = (
    OUTPUT,
    Flag("--new", "", "Start another chat."),
    CHAT,
    Flag("--fresh", "", "Ask again though the journal holds this turn, and take its place."),
    Flag("--raw", "", "Leave {{ }} in the prompt as typed."),
    Flag("--cells", "N", "Add the last N cells that ran, with their results."),
    Flag("--dry-run", "", "Show what would be sent, and send nothing."),
    Flag(
        "--code", "", "Put the answer's code, or the code that ran, in a new cell. It is not run."
    ),
    Flag("--background", "", "Free the kernel while the output goes on updating."),
    Flag("--allow", "TOOL[,TOOL]", "Approve an action whose tools are all listed.", repeats=True),
    Flag("--allow-unattended", "TOOL[,TOOL]", "The same, only with nobody there.", repeats=True),
    READ_ONLY,
    Flag("--defer", "", "Keep a call that no rule decides in the journal, to be decided later."),
    ON_ACTION,
    Flag("--permission-mode", "MODE", "Ask the server for this mode in place of manual."),
    PLAIN,
    *SERVER,
    PRICE,
    Flag("--key", "K", "The idempotency key. If the chat has seen it, show the stored answer."),
    Flag("--meta", "K=V", "Send metadata, which comes back in turn.metadata.", repeats=True),
    Flag("--no-stream", "", "Wait for the whole answer. No approval can be asked."),
    Flag("--schema", "TYPE", "Ask for an object of this type, which is then turn.value."),
    TOOLS,
    PYTHON,
    Flag(
        "--attach",
        "FILE",
        "Send this file. With --each, {{ path }} is each row's own.",
        repeats=True,
    ),
)
BATCH_FLAGS = (
    Flag("--each", "ROWS", "Ask once for each row of this frame. {{ }} names its columns."),
    Flag("--concurrency", "N", "With --each, the most turns at once."),
    Flag("--max-failures", "N", "With --each, send no more once more than N have failed."),
    Flag("--max-tokens", "N", "With --each, send no more once N tokens are used."),
    Flag("--max-cost", "USD", "With --each, send no more once this much is spent."),
    Flag("--rpm", "N", "With --each, send N requests a minute, evenly."),
    Flag("--tpm", "N", "With --each, use N tokens a minute, evenly."),
    Flag("--timeout", "SECONDS", "With --each, the longest that one try at a row may take."),
    Flag("--unique", "", "With --each, ask equal prompts once."),
)
CHAT_FLAGS = (*TURN_FLAGS, *BATCH_FLAGS)


@dataclass(frozen=True)
class Command:
    """One command of `%niu`: its help, and the flags and argument that it takes."""

    help: str
    flags: tuple[Flag, ...] = ()
    argument: str = ""  # a PROMPT follows the flags; any other is one word, before or after them


COMMANDS = {
    "use": Command(
        "Send later cells to this model, or to the agent in this variable. Flags alone keep it.",
        (INSTRUCTIONS, TOOLS, READ_ONLY, PYTHON, ON_ACTION, PRICE, AGENT_VERSION),
        "MODEL|VARIABLE [URL]",
    ),
    "connect": Command("Ask for a key, and use that server.", (PROTOCOL, AGENT), "PROFILE|URL"),
    "status": Command("Show which server and chat the next cell would use.", SERVER),
    "revoke": Command("End what Allow in this chat has allowed, in all chats.", (), "TOOL"),
    "doctor": Command(
        "Try our assumptions on the server. PROMPT should call a harmless tool.", SERVER, "PROMPT"
    ),
    "wire": Command("Show the last N requests and replies, with secrets masked.", (OUTPUT,), "N"),
    "journal": Command("Record turns in this file, or show what it holds.", (), "PATH"),
    "chats": Command("List the chats of this kernel and of the journal.", (OUTPUT,)),
    "history": Command("Show the whole chat, as the server stores it.", (OUTPUT, CHAT, *SERVER)),
    "usage": Command("Show the tokens that the chat has used.", (OUTPUT, CHAT, *SERVER)),
    "keep": Command(
        "Replace this cell with the chat's code, or with what leads to these names.",
        (CHAT, *SERVER),
        "NAMES",
    ),
    "export": Command(
        "Write the chat to a file: .md, .ipynb or .py.", (OVERWRITE, CHAT, *SERVER), "FILE"
    ),
    "explain": Command("Ask about the last exception.", TURN_FLAGS, "PROMPT"),
    "last": Command(
        "Show a turn again. After a reload, its output gives a number for TURN.",
        (OUTPUT, PLAIN),
        "TURN",
    ),
    "cancel": Command("Stop a turn on the server.", (CHAT, PROFILE), "TURN"),
    "replay": Command("Read a turn's stored result, with the same key.", (OUTPUT, PLAIN), "TURN"),
    "retry": Command("Ask again, as a new turn with a new key.", (OUTPUT, PLAIN, FORCE), "TURN"),
}

_FLAG = re.compile(r"\s*(--?[A-Za-z][\w-]*|[\u2013\u2014][a-z][\w-]*|--(?=\s|$))(=?)")
# A quote opens only where a value starts, or O'Brien would swallow the flags after it.
_VALUE_PART = r"""\{\{.*?\}\}|(?<![^\s=,])(?:"[^"]*"|'[^']*')|\S"""
EXPRESSIONS = ("--each", "--schema")  # these take an object, so their quotes are Python's
_EXPRESSION_PART = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""")
# After an expression and a space: an operator, a method's call, or a subscript.
_MORE_OF_IT = r"""\s+(?:[|&]|[+*] \w+[\[.(]|\.\w+[(\[]|\[(?:[\["']|-?\d*:|[^\]]*\bNAME[.\[]))"""
_VALUE = re.compile(rf"\s*((?:{_VALUE_PART})+)")


def parse(line: str, flags: tuple[Flag, ...]) -> tuple[Flags, str]:
    """Split a magic's line into its leading flags, by long name, and the text after them.

    Raise UsageError for a flag that is unknown, malformed, or placed after the text.
    """
    known = {name: flag for flag in flags for name in (flag.name, flag.short) if name}
    found: Flags = {}
    position = 0
    while match := _FLAG.match(line, position):
        name = match[1]
        position = match.end()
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
        is_cut = bool(given and given[1].endswith(",")) and flag.name not in EXPRESSIONS
        if not given or _FLAG.match(given[1]) or is_cut:
            raise UsageError(f"{name} needs a value, with no space in it: {name} {flag.value}")
        if flag.name in EXPRESSIONS:
            value, position = _expression(line, given.start(1))
        else:
            value = re.sub(_VALUE_PART, _unquoted, given[1])
            position = given.end()
        found[flag.name] = [*found.get(flag.name, []), value] if flag.repeats else value
    rest = line[position:].strip()
    # A flag after the question would go to the agent as words, and --dry-run would send.
    if late := next((word for word in rest.split() if word.partition("=")[0] in known), None):
        raise UsageError(f"Put {late} before the question, or start the question with -- .")
    return found, rest


def refuse_flags_in(body: str, flags: tuple[Flag, ...]) -> None:
    """Raise UsageError if a cell's first or last line of prompt was meant as flags."""
    first, *others = body.strip().split("\n")
    for line in (first, *others[-1:]):
        _refuse_if_flags(line.strip(), flags)


def _refuse_if_flags(line: str, flags: tuple[Flag, ...]) -> None:
    known = {name for flag in flags for name in (flag.name, flag.short) if name}
    match = _FLAG.match(line)
    if not match or (name := re.sub("^[\u2013\u2014]", "--", match[1])) not in known:
        return
    try:
        found, rest = parse(line, flags)
    except UsageError:  # a mistyped flag, or one that lacks its value
        found, rest = {}, ""
    if not rest or "--dry-run" in found:
        raise UsageError(
            f"Nothing was sent, because a line of the prompt is the flag {name}. Move it up to the "
            "%%niuchat line. To send it as words, end that line with -- ."
        )


def _expression(line: str, start: int) -> tuple[str, int]:
    """Return the Python expression at `start`, as typed, and the position of its end.

    It ends at the first space outside its brackets and strings.
    """
    depth = 0
    end = len(line)
    for part in _EXPRESSION_PART.finditer(line, start):
        depth += (part[0] in "([{") - (part[0] in ")]}")
        if part[0].isspace() and depth <= 0:
            end = part.start()
            break
    typed = line[start:end]
    if re.match(_MORE_OF_IT.replace("NAME", re.escape(typed)), line[end:]):
        raise UsageError(
            "An expression ends at a space, and this one seems to go on. Put it in parentheses, "
            "or start the question with -- ."
        )
    is_wrapped = len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "\"'"
    return typed[1:-1] if is_wrapped else typed, end


def parse_command(name: str, line: str) -> tuple[Flags, str]:
    """Return the flags and argument of the `%niu` command `name`, given the rest of its line."""
    command = COMMANDS[name]
    leading = ""
    most = 0 if command.argument == "PROMPT" else max(1, len(command.argument.split()))
    most = len(line.split()) if command.argument == "NAMES" else most
    for _ in range(most):
        if not _FLAG.match(line) and (word := _VALUE.match(line)):
            leading += f" {word[1]}"
            line = line[word.end() :]
    flags, rest = parse(line, command.flags)
    argument = f"{leading} {rest}".strip()
    if command.argument == "PROMPT" or not argument:
        return flags, argument
    if not command.argument or len(re.sub(_VALUE_PART, "x", argument).split()) > most:
        raise UsageError(f"Too many words. Use: {_synopsis(name)}")
    return flags, re.sub(_VALUE_PART, _unquoted, argument)


def number(flags: Flags, name: str) -> Any:
    """Return a flag's value as a number, or as it was typed if it is none."""
    return _as_number(flags.get(name))


def price(flags: Flags) -> list[Any] | None:
    """Return the numbers of `--price`, or None if it is not given."""
    return list(map(_as_number, flags["--price"].split(","))) if "--price" in flags else None


def _as_number(typed: Any) -> Any:
    try:
        return float(typed)
    except (ValueError, TypeError):
        return typed


def describe(flags: tuple[Flag, ...]) -> str:
    """Return the help for these flags, one aligned line each."""
    width = max(len(flag.usage) for flag in flags)
    return "\n".join(f"  {flag.usage:{width}}  {flag.help}" for flag in flags)


def describe_commands() -> str:
    """Return the help for all `%niu` commands: a synopsis and a description of each."""
    return "\n".join(f"{_synopsis(name)}\n    {each.help}" for name, each in COMMANDS.items())


def _synopsis(name: str) -> str:
    command = COMMANDS[name]
    options = [f"{flag.short or flag.name} {flag.value}".strip() for flag in command.flags]
    options = ["flags of %%niuchat"] if command.flags is TURN_FLAGS else options
    words = ["%niu", name, *(f"[{each}]" for each in [*options, command.argument] if each)]
    return " ".join(words).replace("[FILE]", "FILE")


def _unquoted(part: re.Match[str]) -> str:
    return part[0][1:-1] if len(part[0]) > 1 and part[0][0] in "\"'" else part[0]
