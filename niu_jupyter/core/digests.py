"""Makes the short digests by which a journal knows a text or a value again."""

import hashlib
import re

_NUMBER = re.compile(r"-?\d+\.\d+")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ t]00:00:00")


def digest_of(text: str) -> str:
    """Return 24 hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def digest_of_meaning(written: str) -> str:
    """Return a digest that is the same for one value in any spelling, such as 5 and 5.0.

    A column changes its type when a row is added, and its old rows are still the same rows.
    """
    text = " ".join(written.casefold().split())
    if _NUMBER.fullmatch(text):
        text = text.rstrip("0").removesuffix(".")
    elif day := _MIDNIGHT.fullmatch(text):
        text = day[1]
    return digest_of(text)
