"""Where a backend keeps the requests and replies of a turn, for `%niu wire`."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from ..core.text import visible
from ..core.turn.masking import Passwords

KEPT = 20  # exchanges: for each turn, and for the process
END_BYTES = 1_000  # of a body's start, and of its end


@dataclass(frozen=True)
class Exchange:
    """One request and its reply. `status` is None until one comes, and then `error` may say why."""

    method: str
    path: str
    status: int | None
    request_headers: dict[str, str]
    request_body: str
    response_headers: dict[str, str]
    response_body: str
    error: str

    def __str__(self) -> str:
        lines = [f"→ {self.method} {self.path}", *_lines(self.request_headers, self.request_body)]
        lines.append(f"← {self.status or 'no reply'}")
        lines += _lines(self.response_headers, self.response_body)
        return "\n".join(map(visible, [*lines, *([f"✗ {self.error}"] if self.error else [])]))


class Tape(Protocol):
    """An exchange as it happened, with its secrets still in it."""

    call: str
    status: int | None

    def shown(self) -> Exchange: ...


class Tapes(list[Tape]):
    """The last `KEPT` tapes of a turn or of the process, oldest first."""

    __slots__ = ("end_bytes", "passwords")

    def __init__(self, passwords: Passwords | None = None, end_bytes: int = END_BYTES) -> None:
        super().__init__()
        self.passwords = passwords
        self.end_bytes = end_bytes

    def append(self, tape: Tape) -> None:
        super().append(tape)
        del self[:-KEPT]

    def shown(self) -> list[Exchange]:
        """Return them as exchanges, with their secrets masked."""
        return [tape.shown() for tape in list(self)]


recent = Tapes()
current: ContextVar[Tapes] = ContextVar("tapes")  # those of the turn that a task works for


def _lines(headers: dict[str, str], body: str) -> list[str]:
    lines = [f"  {name}: {value}" for name, value in headers.items()]
    return lines + [f"  | {line}" for line in body.splitlines() if line]
