"""Separates a reasoning model's leading <think> section from its answer."""

import re
from functools import lru_cache
from typing import NamedTuple

from . import fences

TAG = re.compile(r"</?think(?:ing)?>", re.IGNORECASE)
_OPENER = re.compile(r"\s*<(think(?:ing)?)>\s*", re.IGNORECASE)
_ENDS_A_LINE = re.compile(r"(?m)(?:^|(?<=[.!?。]))</\w+>[ \t\r]*$")


class Split(NamedTuple):
    """A model's text, divided into its thinking and its answer."""

    thinking: str
    answer: str
    still_thinking: bool = False


def split(text: str) -> Split:
    """Split leading thinking from the answer. Tags in code or later in the text are left alone."""
    drafts: list[str] = []
    at = 0
    while opener := _OPENER.match(text, at):
        closer = re.compile(rf"</{opener[1]}>(?!`(?!``))", re.IGNORECASE).search(text, opener.end())
        if not closer:
            return Split("\n".join([*drafts, text[opener.end() :]]), "", still_thinking=True)
        drafts.append(text[opener.end() : closer.start()])
        at = closer.end()
    if drafts:
        return Split("\n".join(drafts), text[at:].lstrip(" "))
    # Some servers put the opening tag in the model's prompt, so only the closing one arrives.
    tag = TAG.search(text)
    if tag and _ENDS_A_LINE.match(text, tag.start()) and not _ends_in_code(text[: tag.end()]):
        return Split(text[: tag.start()].lstrip(), text[tag.end() :])
    return Split("", text)


@lru_cache(maxsize=1)  # streaming repeats this call at each later tag
def _ends_in_code(text: str) -> bool:
    blocks, after = fences.read(text)
    return bool(blocks) and not after
