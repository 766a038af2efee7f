"""Caches the HTML of text that can no longer change, so each repaint parses only the rest."""

import re

from .renderer import Env, inline_html, spend

WORD_START = re.compile(r"(?<=\S) (?=[^\W\d_])")
UNSETTLED = 32  # minimum length of a stretch of text to cache

_MAY_REACH_FAR = re.compile(r"[\[<$\\]")  # links, maths and escapes
_STILL_OPEN = re.compile(r"[*_`~]")  # left in the HTML, these marks are still unpaired


class Settled:
    """A cache of inline HTML for the paragraphs, list items and table cells of one answer."""

    def __init__(self) -> None:
        self._parsed: dict[tuple[str, bool], tuple[str, int]] = {}  # (HTML, parser steps)
        self._latest = ""
        self._start = ""
        self._start_html = ""  # the HTML of _start, the cached prefix of the growing text

    def whole(self, text: str, env: Env) -> str:
        """Return `inline_html(text)`, cached. A cache hit still counts against the step limit."""
        key = (text, env["in_cell"])
        before = env["steps"]
        if key in self._parsed:
            spend(env, self._parsed[key][1])
            return self._parsed[key][0]
        html = inline_html(text, env)
        if "[" not in text and "<" not in text:  # links depend on the rest of the answer
            self._parsed[key] = html, env["steps"] - before
        return html

    def growing(self, text: str, env: Env) -> str:
        """Like `whole`, but reuse the cached prefix when the text extends the previous one."""
        if (text, env["in_cell"]) in self._parsed:
            return self.whole(text, env)
        grows = len(self._latest) > UNSETTLED and text.startswith(self._latest)
        self._latest = text
        if not grows:
            self._start = ""
            self._start_html = ""
            return self.whole(text, env)
        rest = text[len(self._start) :]
        space = WORD_START.search(rest, max(UNSETTLED, len(rest) - UNSETTLED // 2))
        if space and not _MAY_REACH_FAR.search(words := rest[: space.start()]):
            html = inline_html(words, env)
            if not _STILL_OPEN.search(html):
                self._start += words + " "
                self._start_html += html + " "
                rest = rest[space.end() :]
        return self._start_html + inline_html(rest, env)
