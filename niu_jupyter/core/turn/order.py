"""Where a turn's steps, asks, code and pictures stand within its text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Kind = Literal["step", "ask", "code", "image"]
_ENDS_A_SENTENCE = re.compile(r"([.!?:…。]\W?\s*|\n)\Z")


@dataclass(frozen=True, slots=True)
class Place:
    """The turn's `index`th thing of this kind came after `at` characters of its text."""

    kind: Kind
    index: int
    at: int


def can_follow(text: str, is_an_act: bool) -> bool:
    """Say whether the text can be cut here. An act, such as a call, also ends a sentence."""
    is_in_a_block = text.count("```") % 2 or text.count("<think") > text.count("</think")
    is_in_a_table = text.rstrip(" ").removesuffix("\n").rpartition("\n")[2].startswith("|")
    is_at_an_end = is_an_act or bool(_ENDS_A_SENTENCE.search(text[-8:]))
    return is_at_an_end and not (is_in_a_block or is_in_a_table)


def is_an_order_of(stored: Sequence[Place], own: Sequence[Place], length: int) -> bool:
    """Say whether a stored order has just these things, each kind in turn, within the text."""
    seen: Counter[str] = Counter()
    for place in stored:
        if place.index != seen[place.kind]:
            return False
        seen[place.kind] += 1
    offsets = [0, *(place.at for place in stored), length]
    return seen == Counter(each.kind for each in own) and all(a <= b for a, b in pairwise(offsets))
