"""Makes other people's text safe to store, to print and to approve."""

import json
import re
import unicodedata
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNUSUAL = re.compile(r"[^\n\t -~]")
# Letters, marks and symbols that draw nothing, which no Unicode category gives away.
_BLANK_GLYPH = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_BLANKS = re.compile(r"[ \t\n]{4,}")


def _escaped(match: re.Match[str]) -> str:
    return f"⟨U+{ord(match[0]):04X}⟩"


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or change its state."""
    return _CONTROL.sub(_escaped, text.replace("\r\n", "\n"))


def visible(text: str) -> str:
    """Text in which nothing is hidden: not by invisible characters, nor behind padding."""

    def reveal(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0])[0] in "CZ" or _BLANK_GLYPH.match(match[0])
        return _escaped(match) if hidden else match[0]

    def count(match: re.Match[str]) -> str:
        padding = len(match[0].expandtabs(4)) > 24 or match[0].count("\n") > 3
        return f" ⟨{len(match[0])} blanks⟩ " if padding else match[0]

    return _BLANKS.sub(count, _UNUSUAL.sub(reveal, text))


def one_line(text: str, width: int) -> str:
    """A preview, with an ellipsis where it was cut."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def join_surrogates(text: str) -> str:
    """Join UTF-16 halves into characters. A half left alone could not be encoded."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Any, indent: int | None = None) -> str:
    """A string as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return "\n".join([fence + language, text.removesuffix("\n"), fence])
