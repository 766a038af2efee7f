"""Makes untrusted text safe to store, to print and to show for approval."""

import json
import re
import unicodedata
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNUSUAL = re.compile(r"[^\n\t -~]")
# Characters that render as blank, though their Unicode category is not control or separator.
_BLANK_GLYPH = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
# These scripts put no space around a name. Korean does between words, but joins particles to them.
_UNSPACED = re.compile("CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|HANGUL|THAI|LAO |KHMER|MYANMAR|TIBETAN")
_BLANKS = re.compile(r"[ \t\n]{4,}")


def _escaped(match: re.Match[str]) -> str:
    return f"⟨U+{ord(match[0]):04X}⟩"


def printable(text: str) -> str:
    """Escape control characters, so they cannot move a terminal's cursor or alter its state."""
    return _CONTROL.sub(_escaped, text.replace("\r\n", "\n"))


def visible(text: str) -> str:
    """Show invisible characters as code points, and long runs of whitespace as a count."""

    def reveal(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0])[0] in "CZ" or _BLANK_GLYPH.match(match[0])
        return _escaped(match) if hidden else match[0]

    def count(match: re.Match[str]) -> str:
        padding = len(match[0].expandtabs(4)) > 24 or match[0].count("\n") > 3
        return f" ⟨{len(match[0])} blanks⟩ " if padding else match[0]

    return _BLANKS.sub(count, _UNUSUAL.sub(reveal, text))


def one_line(text: str, width: int) -> str:
    """Return a one-line preview of at most `width` characters, with an ellipsis if it was cut."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def join_surrogates(text: str) -> str:
    """Join UTF-16 surrogate pairs, and replace lone surrogates, which cannot be encoded."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Any, indent: int | None = None) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def counted(number: int, noun: str) -> str:
    """Return a count with its English noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fenced(text: str, language: str = "") -> str:
    """Wrap the text in a Markdown code fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return "\n".join([fence + language, text.removesuffix("\n"), fence])


def is_unspaced(character: str) -> bool:
    """Say whether the character is of a script that puts no spaces around words, as Chinese."""
    return bool(_UNSPACED.match(unicodedata.name(character, "")))
