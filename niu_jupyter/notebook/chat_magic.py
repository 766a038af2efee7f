"""From a %%niuchat cell to a turn."""

from ..client.chat import rules
from ..client.dialect import Request
from ..core.errors import UsageError
from .flags import CHAT_FLAGS, Flags, parse
from .session import Session

_KEY_WITHOUT_CHAT = "A key counts only in its chat. Add --chat ID to keep it safe across a restart."


def niuchat(session: Session, line: str, body: str) -> None:
    flags, question = parse(line, CHAT_FLAGS)
    prompt = "\n".join(filter(None, [question, body.strip("\n")]))
    ask(session, prompt, flags)


def ask(session: Session, prompt: str, flags: Flags) -> None:
    chat = session.chat(flags)
    request = Request(
        prompt,
        permission_mode=flags.get("--permission-mode") or session.settings.permission_mode or None,
        metadata=dict(map(_pair, flags.get("--meta", ()))),
        stream="--no-stream" not in flags,
        chosen_key=flags.get("--key"),
    )
    allowed = (",".join(flags.get(name, ())) for name in ("--allow", "--allow-unattended"))
    turn = chat._prepare(request, rules(next(allowed), next(allowed), None))
    if "--key" in flags and "--chat" not in flags:
        turn._state.notices["key"] = _KEY_WITHOUT_CHAT
    session.run(turn, flags)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise UsageError(f"--meta needs name=value, such as --meta ticket=8842, not {text!r}.")
    return name, value
