"""Makes the short digest by which a journal knows a text again."""

import hashlib


def digest_of(text: str) -> str:
    """Return 24 hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
