"""Keeps the start and end of a request and its reply, and shows them with no secret."""

import logging
import re
import sys
from collections import defaultdict
from functools import lru_cache

import httpx

from ...config.profile import Profile
from ...core.secrets import MASK, masked, without_pieces
from ..tapes import END_BYTES, Exchange, current, recent

_SECRET_NAME = r"auth(?!or\b)|key|token|secret|cookie|passw|signature|session|credential"
_FIELD = re.compile(r'"([\w.-]{1,60})"\s*:\s*"((?:\\.|[^"\\])*)"?')
_SECRET_FIELD = re.compile(r"(?i)(passw(or)?d|secret|token|api[_-]?key|authorization)$")

_log = logging.getLogger("niu_jupyter.wire")


class HttpTape:
    """One HTTP request and its reply, unmasked. It is masked only when read, which few are."""

    def __init__(self, call: str, request: httpx.Request, profile: Profile) -> None:
        tapes = current.get(None)
        self._end_bytes = tapes.end_bytes if tapes is not None else END_BYTES
        self.call = call
        self.error = ""
        self.status: int | None = None
        self._reply = bytearray()  # without its middle, once it is long
        self._reply_length = 0
        self._sent = _ends(request.content, len(request.content), END_BYTES)
        self._method = sys.intern(request.method)
        self._path = _one_copy(request.url.raw_path)
        self._headers = _packed(request.headers)
        self._reply_headers = b""
        self._profile = profile
        self._passwords = tapes.passwords if tapes is not None else None
        recent.append(self)
        if tapes is not None:
            tapes.append(self)

    def answered(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self._reply_headers = _packed(response.headers)

    def received(self, chunk: bytes) -> None:
        self._reply_length += len(chunk)
        self._reply += chunk
        if len(self._reply) > 3 * self._end_bytes:
            del self._reply[self._end_bytes : -self._end_bytes]

    def close(self) -> None:
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("%s", self.shown())

    def shown(self) -> Exchange:
        """Return the exchange, with keys, secret headers and passwords masked."""
        profile = self._profile
        hidden = [each for name, each in profile.wire.extra_headers.items() if self._hides(name)]
        hidden += [profile.key.value] if profile.key else []

        def safe(text: str) -> str:
            return without_pieces(masked(text), hidden)

        def without_value(value: str) -> str:
            """Our own scheme stays, since a server may not want it."""
            scheme = f"{profile.wire.headers['auth_scheme']} "
            return safe(scheme) + MASK if value.startswith(scheme) else MASK

        def headers(packed: bytes) -> dict[str, str]:
            raw = [line.partition(b":")[::2] for line in packed.split(b"\n") if line]
            pairs = httpx.Headers(raw).items()
            return {
                safe(name): without_value(each) if self._hides(name) else safe(each)
                for name, each in pairs
            }

        def body(ends: bytes) -> str:
            if self._passwords:  # any later body may quote it, in pieces or with escapes
                return "(not shown: this chat holds a password)"
            text = _FIELD.sub(_without_secret, safe(ends.decode("utf-8-sig", "replace")))
            # A stream can spell a key out, a few characters to an event.
            columns = defaultdict(list)
            for name, value in _FIELD.findall(text):
                columns[name].append(value)
            joined = "\n".join(map("".join, columns.values()))
            return text if safe(joined) == joined else f"(it spells out a key) {MASK}"

        return Exchange(
            self._method,
            safe(self._path.decode()),
            self.status,
            headers(self._headers),
            body(self._sent),
            headers(self._reply_headers),
            body(_ends(bytes(self._reply), self._reply_length, self._end_bytes)),
            safe(self.error.partition(":")[0] if self._passwords else self.error),
        )

    def _hides(self, header: str) -> bool:
        """Return whether this header's value is a secret."""
        ours = self._profile.wire.headers
        name = header.lower()
        if name == ours.get("auth", "").lower():
            return True
        is_plain = name in (ours.get("idempotency", "").lower(), "www-authenticate")
        return not is_plain and bool(re.search(_SECRET_NAME, name))


def _ends(kept: bytes, whole_length: int, size: int) -> bytes:
    """Return a body's start and end, with the length of what lay between them."""
    if whole_length <= 2 * size:
        return kept
    return kept[:size] + f"\n… {whole_length - 2 * size:,} bytes …\n".encode() + kept[-size:]


def _packed(headers: httpx.Headers) -> bytes:
    """Return the headers as one bytes object, which is shared with equal ones.

    A batch keeps thousands of tapes, and an object for each header would be most of that.
    """
    return _one_copy(b"\n".join(map(b":".join, headers.raw)))


@lru_cache(maxsize=64)
def _one_copy(packed: bytes) -> bytes:
    return packed


def _without_secret(field: re.Match[str]) -> str:
    return f'"{field[1]}": "{MASK}"' if _SECRET_FIELD.search(field[1]) else field[0]
