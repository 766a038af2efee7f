"""Cuts a growing answer into pieces that are finished, so that each is drawn and sent once.

A piece ends between blocks where it can. A long table, list, quote, code block or paragraph is cut
inside, and its parts are marked (niu-to, niu-from) for the style sheet to join.
"""

from dataclasses import dataclass

from markdown_it.token import Token

from . import citations, renderer
from .settled import WORD_START, Settled

PIECE = 800
LONGEST_UNCUT = 24_000
_DECIDING_CHARACTERS = 12  # enough of a line to tell a list's next item from a paragraph


@dataclass(frozen=True)
class _Cut:
    offset: int
    inside: bool = False
    preamble: str = ""  # lines that make the rest parse as the same block
    items: int = 0  # list items before the cut


class Pieces:
    """An incremental Markdown renderer, which holds only the text that is not yet in a piece.

    Once that text is too long to cut or too costly to parse, the rest is shown as plain text.
    """

    def __init__(self, settled: Settled | None = None) -> None:
        self._source = ""
        self._after = _Cut(0)
        self._first_number = 1
        self._carriage_return = False
        self._plain = False
        self._addresses: dict[str, str] = {}
        self._settled = settled or Settled()

    def feed(self, text: str) -> tuple[list[str], str]:
        """Add streamed text. Return the HTML of newly finished pieces, and of the remainder."""
        fresh = text.removeprefix("\n") if self._carriage_return else text
        self._carriage_return = text.endswith("\r") if text else self._carriage_return
        self._source += fresh.replace("\r\n", "\n").replace("\r", "\n")
        finished: list[str] = []
        if not self._plain:
            try:
                while len(self._source) > PIECE and (cut := self._find_cut()):
                    finished.append(self._take(cut))
                if len(self._source) <= LONGEST_UNCUT:
                    return finished, renderer.to_html(self._tokens(self._source))
            except renderer.TooMuchMarkdown:
                pass
            self._plain = True
        if len(self._source) > PIECE:
            finished.append(renderer.as_plain(self._source))
            self._source = ""
        return finished, renderer.as_plain(self._source)

    def _take(self, cut: _Cut) -> str:
        tokens = self._tokens(self._source[: cut.offset])
        self._addresses |= citations.defined_in(tokens)
        if cut.inside:
            tokens[0].attrJoin("class", "niu-to")
            self._first_number = int(tokens[0].attrs.get("start", 1)) + cut.items
        self._source = cut.preamble + self._source[cut.offset :]
        self._after = cut
        return renderer.to_html(tokens)

    def _tokens(self, source: str) -> list[Token]:
        tokens = renderer.parse(source, earlier=self._addresses, inline=self._settled.growing)
        if self._after.inside and tokens:
            tokens[0].attrJoin("class", "niu-from")
            if tokens[0].type == "ordered_list_open":
                tokens[0].attrSet("start", self._first_number)
            elif tokens[0].type == "table_open":
                del tokens[1 : [token.type for token in tokens].index("thead_close") + 1]
        return tokens

    def _find_cut(self) -> _Cut | None:
        tokens = renderer.outline(self._source)
        lines = self._source.split("\n")
        complete = len(lines) - 1

        def offset(line: int) -> int:
            return sum(map(len, lines[:line])) + line

        def starts(level: int, kind: str = "") -> list[int]:
            return [t.map[0] for t in tokens if t.map and t.level == level and kind in t.type]

        def settled(line: int) -> bool:
            """Whether later text can no longer make this line part of the block before it."""
            if not lines[line - 1].strip(" \t"):
                return line < complete or len(lines[line].strip()) >= _DECIDING_CHARACTERS
            return line + 1 < complete and not _ends_in_maths(self._source[: offset(line)])

        # A code block with an unclosed Python string may turn out to end later, so do not cut after
        # its start.
        doubts = [t.map[0] for t in tokens if t.map and t.meta.get("in_doubt")]
        complete = min([complete, *(line + 2 for line in doubts)])
        blocks = sorted({line for line in starts(0) if not doubts or line <= doubts[0]})
        if len(blocks) > 1:
            line = next(filter(settled, blocks[:0:-1][:4]), None)
            return None if line is None else _Cut(offset(line))
        if not blocks:
            return None
        first = blocks[0]
        kind = tokens[0].type
        if kind == "paragraph_open" and len(tokens) > 3 and tokens[3].meta.get("lead"):
            return _Cut(self._source.index("```")) if first < complete else None
        if doubts:
            return None
        if kind == "fence":
            last = max((line for line in tokens[0].meta["unquoted"] if line < complete), default=0)
            return _Cut(offset(last), True, lines[first] + "\n") if last > first + 1 else None
        if kind == "table_open":
            rows = [line for line in starts(2, "tr_open")[1:] if line + 1 < complete]
            if len(rows) <= (1 if self._after.inside else renderer.LONG_TABLE_ROWS + 1):
                return None
            return _Cut(offset(rows[-1]), True, "\n".join(lines[first : first + 2]) + "\n")
        if kind in ("bullet_list_open", "ordered_list_open", "blockquote_open"):
            children = [line for line in starts(1) if line + 1 < complete]
            if len(children) < 2:
                return None
            if kind == "blockquote_open" and _ends_in_maths(self._source[: offset(children[-1])]):
                return None
            return _Cut(offset(children[-1]), True, items=len(children) - 1)
        return self._cut_paragraph() if kind == "paragraph_open" else None

    def _cut_paragraph(self) -> _Cut | None:
        source = self._source
        # Well before the end, so that emphasis or a link that is still open stays in one piece.
        space = WORD_START.search(source, len(source) - PIECE // 3, len(source) - PIECE // 5)
        if not space or _ends_in_maths(source[: space.start()]):
            return None
        head = renderer.render(source[: space.start()])
        rest = renderer.render(source[space.end() :])
        joined = head.removesuffix("</p>\n") + " " + rest.removeprefix("<p>")
        return _Cut(space.end(), True) if joined == renderer.render(source) else None


def _ends_in_maths(source: str) -> bool:
    text = source.rpartition("\n\n")[2]
    return text.count("$$") % 2 == 1 or text.count("\\[") > text.count("\\]")
