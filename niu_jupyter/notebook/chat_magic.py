"""From a %%niuchat cell to a turn."""

import re
from dataclasses import replace

from ..client.chat import rules
from ..client.dialect import Request
from ..client.turn import Turn
from ..core.errors import UsageError
from ..core.secrets import masked
from ..core.text import as_text, printable
from .cells import Cell
from .flags import CHAT_FLAGS, SERVER, Flags, parse
from .prompt import Prompt, with_values
from .session import Session

_KEY_WITHOUT_CHAT = "A key counts only in its chat. Add --chat ID to keep it safe across a restart."


def niuchat(session: Session, line: str, body: str) -> None:
    flags, question = parse(line, CHAT_FLAGS)
    typed = "\n".join(filter(None, [question, body.strip("\n")]))
    ask(session, typed, with_values(flags, session.shell.user_ns))


def explain(session: Session, flags: Flags, question: str) -> None:
    if not (failure := session.recorder.last_failure):
        raise UsageError("No cell has raised an exception yet, so there is nothing to explain.")
    ask(session, question or "Explain this error, and how to fix it.", flags, failure)


def ask(session: Session, typed: str, flags: Flags, about: Cell | None = None) -> None:
    if "--code" in flags and "--background" in flags:
        raise UsageError("--code needs the cell to wait. Remove --background, or use turn.code.")
    prompt = Prompt(session.shell.user_ns, session.recorder, session.settings.value_budget)
    request = Request(
        prompt.build(typed, flags, about),
        permission_mode=flags.get("--permission-mode") or session.settings.permission_mode or None,
        metadata=dict(map(_pair, flags.get("--meta", ()))),
        stream="--no-stream" not in flags,
        chosen_key=flags.get("--key"),
    )
    allow, unattended = (",".join(flags.get(n, ())) for n in ("--allow", "--allow-unattended"))
    turn = session.chat(flags)._prepare(request, rules(allow, unattended, None))
    if "--dry-run" in flags:
        _show_request(turn)
        return
    if prompt.warning:
        turn._state.notices["shortened"] = prompt.warning
    if "--key" in flags and "--chat" not in flags:
        turn._state.notices["key"] = _KEY_WITHOUT_CHAT
    turn._state.magic_flags = _flags_to_go_on(flags)
    session.run(turn, flags)
    if "--code" in flags and (code := turn.code):
        session.shell.set_next_input(printable(code), replace=False)
    elif "--code" in flags:
        print("The answer holds no code, so no cell was added.")


def _flags_to_go_on(flags: Flags) -> str:
    """The same variable and server, but no rule that approves: a repeat must come to a person."""
    words = ["-o", flags["--output"]] if "--output" in flags else []
    for flag in SERVER:
        if value := flags.get(flag.name):
            words += [flag.name, value if re.fullmatch(r"[\w./-]+", value) else f'"{value}"']
    if "--plain" in flags:
        words.append("--plain")
    return " ".join(words)


def _show_request(turn: Turn) -> None:
    run = turn._run
    body = run.dialect.body(turn.chat_id, replace(run.request, prompt="(below)"))
    profile = run.conversation.connection.profile
    server = profile.source if profile.sandbox else profile.base_url
    lines = [f"Nothing was sent. This would go to {server}:", as_text(body), "", turn.prompt]
    print(printable(masked("\n".join(lines))))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise UsageError(f"--meta needs name=value, such as --meta ticket=8842, not {text!r}.")
    return name, value
