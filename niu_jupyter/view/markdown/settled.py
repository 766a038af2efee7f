"""Keeps the HTML of words that later text cannot change, so that a frame parses only the rest."""

import re

from . import renderer

WORD_START = re.compile(r"(?<=\S) (?=[^\W\d_])")
UNSETTLED = 32  # characters that are parsed again before any more are settled

_MAY_REACH_FAR = re.compile(r"[\[<$\\]")  # links, maths and escapes
_STILL_OPEN = re.compile(r"[*_`~]")  # in HTML, such a mark has found no partner yet


class Settled:
    """For one unfinished piece, which is drawn again and again as it grows."""

    def __init__(self) -> None:
        self._whole: dict[tuple[str, bool], str] = {}
        self._latest = "", False
        self._start = self._start_html = ""  # of the text that grows

    def html(self, text: str, env: renderer.Env) -> str:
        key = text, env["in_cell"]
        if key in self._whole:
            return self._whole[key]
        html = self._grown(text, env)
        if text.startswith(self._latest[0]):
            self._whole.pop(self._latest, None)
        self._latest = key
        if "[" not in text:  # a definition further down could still make it a link
            self._whole[key] = html
        return html

    def _grown(self, text: str, env: renderer.Env) -> str:
        if not (text.startswith(self._start) and self._ends_at_a_word(text)):
            self._start = self._start_html = ""
        rest = text[len(self._start) :]
        space = WORD_START.search(rest, max(UNSETTLED, len(rest) - UNSETTLED // 2))
        if space and not _MAY_REACH_FAR.search(words := rest[: space.start()]):
            html = renderer.inline_html(words, env)
            if not _STILL_OPEN.search(html):
                self._start += words + " "
                self._start_html += html + " "
                rest = rest[space.end() :]
        return self._start_html + renderer.inline_html(rest, env)

    def _ends_at_a_word(self, text: str) -> bool:
        return not self._start or bool(WORD_START.match(text, len(self._start) - 1))
