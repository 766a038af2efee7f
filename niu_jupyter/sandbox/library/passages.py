"""Splits a document into passages, each labelled with its enclosing headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

PASSAGE = 1_200
OVERLAP = 100
LONGEST_HEADING = 300  # each passage repeats its headings, so a longer one counts as text

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*?)(?:[ \t]+#+)?")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_UP_TO_A_SPACE = re.compile(r".*\s", re.DOTALL)


@dataclass(frozen=True)
class Passage:
    """A piece of a document that is short enough to quote, with the headings above it."""

    under: str  # the parent headings, joined by " > "
    heading: str
    text: str


def passages(document: str) -> Iterator[Passage]:
    """Split a Markdown document at its headings, and split long sections further."""
    trail: dict[int, str] = {}
    blocks: list[str] = []
    for level, text in _blocks(document):
        if not level:
            blocks.append(text)
            continue
        # An empty section gets its own passage only if no subsection will carry its heading.
        if blocks or level <= max(trail, default=0):
            yield from _section(trail, blocks)
        trail = {above: title for above, title in trail.items() if above < level} | {level: text}
        blocks = []
    if blocks or trail:
        yield from _section(trail, blocks)


def _blocks(document: str) -> Iterator[tuple[int, str]]:
    """Yield (level, text) for each heading, and (0, text) for each paragraph or code block."""
    lines: list[str] = []
    fence = ""
    for line in document.split("\n"):
        bare = line.rstrip()
        if fence:
            lines.append(line)
            if bare.lstrip().startswith(fence) and not bare.lstrip().strip(fence[0]):
                fence = ""
        elif len(lines) == 1 and len(lines[0]) <= LONGEST_HEADING and _UNDERLINE.fullmatch(bare):
            yield (1 if "=" in bare else 2), lines.pop().strip()
        elif (title := len(bare) <= LONGEST_HEADING and _HEADING.fullmatch(bare)) or not bare:
            if lines:
                yield 0, "\n".join(lines)
                lines = []
            if title:
                yield len(title[1]), title[2]
        else:
            lines.append(line)
            if opening := _FENCE.match(line):
                fence = opening[1]
    if lines:
        yield 0, "\n".join(lines)


def _section(trail: dict[int, str], blocks: list[str]) -> Iterator[Passage]:
    *above, heading = list(trail.values()) or [""]
    under = " > ".join(above)
    text = ""
    for block in blocks:
        for part in _parts(block):
            if text and len(text) + len(part) > PASSAGE:
                yield Passage(under, heading, text)
                text = ""
            text = f"{text}\n\n{part}".strip()
    yield Passage(under, heading, text)


def _parts(block: str) -> Iterator[str]:
    """Split a long block at spaces. Without a space, overlap the parts so no word is lost."""
    start = 0
    while len(block) - start > PASSAGE:
        end = start + PASSAGE
        spaced = _UP_TO_A_SPACE.match(block, start + PASSAGE // 2, end)
        yield block[start : spaced.end() if spaced else end]
        start = spaced.end() if spaced else end - OVERLAP
    yield block[start:]
