"""The commands of %niu."""

from collections.abc import Callable

from ..core.errors import UsageError, suggest
from .flags import COMMANDS, Flags, parse
from .present import show_again
from .session import Session


def dispatch(session: Session, line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    if name not in COMMANDS:
        raise UsageError(f"Unknown command {name!r}. {suggest(name, COMMANDS)}")
    flags, argument = parse("".join(rest), COMMANDS[name].flags)
    if argument and not COMMANDS[name].argument:
        raise UsageError(f"%niu {name} takes only flags. A bare %niu lists them.")
    _HANDLERS[name](session, flags, argument)


def last(session: Session, flags: Flags, _: str) -> None:
    turn = session.turn()
    session.bind(flags, turn)
    show_again(turn, session.plain(flags))


_HANDLERS: dict[str, Callable[[Session, Flags, str], None]] = {"last": last}
