"""The prompt that asks an agent to finish an earlier request of the same chat.

It only points at that request, whose whole text the agent has in the chat's history.
"""

import re

from ..text import one_line

_START = "Go on with my request ("
_END = "). Repeat nothing that is already done."
_WIDTH = 60
_READ = 400  # characters of the request
# These would mean something to a magic, to Python's quotes or to a page.
_UNQUOTABLE = re.compile(r'[{}<>`"\\$&*\[\]()|~^]')


def prompt_for(request: str) -> str:
    """Return the prompt that asks the agent to finish this request.

    Each word that it quotes is whole and unchanged. "…" stands for those that it leaves out.
    """
    if is_one(request):
        return _without_instructions(request)
    first_paragraph = request[:_READ].strip().partition("\n\n")[0]  # a schema may follow it
    words = (word.strip('"`*()[]') for word in first_paragraph.split())
    whole = " ".join(w if w.isprintable() and not _UNQUOTABLE.search(w) else "…" for w in words)
    quoted = one_line(whole, _WIDTH)
    if len(whole) > _WIDTH and " " in quoted:
        quoted = f"{quoted.rpartition(' ')[0]} …"
    return f"{_START}{quoted}{_END}"


def is_one(prompt: str) -> bool:
    """Return whether the prompt starts with our "Go on". A schema's instructions may follow."""
    return prompt.startswith(_START) and _END in prompt


def refers_to(prompt: str, request: str) -> bool:
    """Return whether the prompt is the "Go on" for this request."""
    wordings = prompt_for(request), _as_in_format_1(request)
    return is_one(prompt) and _without_instructions(prompt) in wordings


def _without_instructions(prompt: str) -> str:
    return prompt.partition(_END)[0] + _END


def _as_in_format_1(request: str) -> str:
    """Return the wording that journals and saved notebooks of format 1 may hold."""
    words = re.findall(r"\w[\w,.:?!'-]*", request[:_READ])
    return f"{_START}{one_line(' '.join(words), _WIDTH)}{_END}"
