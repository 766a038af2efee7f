"""Keeps the start and end of the last requests and replies, and shows them with no secret."""

import logging
import re
from collections import defaultdict, deque
from contextvars import ContextVar
from dataclasses import dataclass

import httpx

from ...config.profile import Profile
from ...core.secrets import MASK, masked, without_pieces
from ...core.text import visible
from ...core.turn.masking import Passwords

KEPT = 20  # exchanges: for each turn, and for the process
END_BYTES = 1_000  # of a body's start, and of its end

_SECRET_NAME = r"auth(?!or\b)|key|token|secret|cookie|passw|signature|session|credential"
_FIELD = re.compile(r'"([\w.-]{1,60})"\s*:\s*"((?:\\.|[^"\\])*)"?')
_SECRET_FIELD = re.compile(r"(?i)(passw(or)?d|secret|token|api[_-]?key|authorization)$")

_log = logging.getLogger("niu_jupyter.wire")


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


class Ends:
    """The two ends of a body of any length."""

    def __init__(self, size: int) -> None:
        self.length, self._size, self._data = 0, size, bytearray()

    def add(self, chunk: bytes) -> None:
        self.length += len(chunk)
        self._data += chunk
        if len(self._data) > 3 * self._size:
            del self._data[self._size : -self._size]

    def text(self) -> str:
        data, size = bytes(self._data), self._size
        if self.length > 2 * size:
            gap = f"\n… {self.length - 2 * size:,} bytes …\n".encode()
            data = data[:size] + gap + data[-size:]
        return data.decode("utf-8-sig", "replace")


class Tape:
    """An exchange as it went. It is masked only when it is read, which few ever are."""

    def __init__(self, call: str, request: httpx.Request, profile: Profile) -> None:
        tapes = current.get(None)
        size = tapes.end_bytes if tapes is not None else END_BYTES
        self.call, self.error = call, ""
        self.status: int | None = None
        self.reply, self._sent = Ends(size), Ends(END_BYTES)
        self._sent.add(request.content)
        self._method, self._path = request.method, request.url.raw_path.decode()
        self._headers, self._reply_headers = request.headers.raw, list[tuple[bytes, bytes]]()
        self._profile = profile
        self._passwords = tapes.passwords if tapes is not None else None
        recent.append(self)
        if tapes is not None:
            tapes.append(self)

    def answered(self, response: httpx.Response) -> None:
        self.status, self._reply_headers = response.status_code, response.headers.raw

    def close(self) -> None:
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s", self.shown())

    def shown(self) -> Exchange:
        profile = self._profile
        hidden = [each for name, each in profile.wire.extra_headers.items() if self._hides(name)]
        hidden += [profile.key.value] if profile.key else []

        def safe(text: str) -> str:
            return without_pieces(masked(text), hidden)

        def headers(raw: list[tuple[bytes, bytes]]) -> dict[str, str]:
            pairs = httpx.Headers(raw).items()
            return {safe(name): MASK if self._hides(name) else safe(each) for name, each in pairs}

        def body(ends: Ends) -> str:
            if self._passwords:  # any later body may quote it, in pieces or with escapes
                return "(not shown: this chat holds a password)"
            text = _FIELD.sub(_without_secret, safe(ends.text()))
            # A stream can spell a key out, a few characters to an event.
            columns = defaultdict(list)
            for name, value in _FIELD.findall(text):
                columns[name].append(value)
            joined = "\n".join(map("".join, columns.values()))
            return text if safe(joined) == joined else f"(it spells out a key) {MASK}"

        return Exchange(
            self._method,
            safe(self._path),
            self.status,
            headers(self._headers),
            body(self._sent),
            headers(self._reply_headers),
            body(self.reply),
            safe(self.error.partition(":")[0] if self._passwords else self.error),
        )

    def _hides(self, header: str) -> bool:
        ours, name = self._profile.wire.headers, header.lower()
        if name == ours.get("auth", "").lower():
            return True
        is_plain = name in (ours.get("idempotency", "").lower(), "www-authenticate")
        return not is_plain and bool(re.search(_SECRET_NAME, name))


class Tapes(deque[Tape]):
    def __init__(self, passwords: Passwords | None = None) -> None:
        super().__init__(maxlen=KEPT)
        self.passwords = passwords
        self.end_bytes = END_BYTES

    def shown(self) -> list[Exchange]:
        return [tape.shown() for tape in list(self)]


recent = Tapes()
current: ContextVar[Tapes] = ContextVar("tapes")  # those of the turn that a task works for


def _without_secret(field: re.Match[str]) -> str:
    return f'"{field[1]}": "{MASK}"' if _SECRET_FIELD.search(field[1]) else field[0]


def _lines(headers: dict[str, str], body: str) -> list[str]:
    lines = [f"  {name}: {value}" for name, value in headers.items()]
    return lines + [f"  | {line}" for line in body.splitlines() if line]
