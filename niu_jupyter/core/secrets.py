"""Holds keys so that they stay out of reprs, and takes them out of text."""

from dataclasses import dataclass, field

MASK = "[key hidden]"
# A shorter key is a placeholder such as "test", and masking it would garble ordinary words.
SHORTEST_MASKED = 8

_known: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Secret:
    value: str = field(repr=False)

    def __post_init__(self) -> None:
        global _known
        if len(self.value) >= SHORTEST_MASKED:
            _known |= {self.value}


def masked(text: str) -> str:
    """The text without any key that this process has been given."""
    for key in _known:
        text = text.replace(key, MASK)
    return text


def begun_key(text: str) -> int:
    """How many of the text's last characters look like the start of a key."""
    starts = ((key, text.rfind(key[:SHORTEST_MASKED])) for key in _known)
    return max(
        (len(text) - at for key, at in starts if at >= 0 and key.startswith(text[at:])), default=0
    )


def longest_key() -> int:
    return max(map(len, _known), default=0)
