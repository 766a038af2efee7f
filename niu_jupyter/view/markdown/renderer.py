"""Markdown to HTML that runs nothing, fetches nothing, and takes a bounded time to make."""

import re
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from ...core.answers import fences
from ...core.secrets import masked
from ..language import say
from ..markup import inert, is_safe_link, open_link, tag
from . import citations, maths, scripts, tables
from .highlight import effort, highlighted

LONGEST_ANSWER = 1_000_000
LONGEST_PARAGRAPH = 100_000
DEEPEST_NESTING = 30
PARSER_STEPS = 150_000
HIGHLIGHTING_EFFORT = 300_000
LINK_CHARACTERS = 1_000_000
WIDEST_TABLE = 300
LONG_TABLE_ROWS = 20
_ONLY_A_LANGUAGE = re.compile(r"\s*[\w+#-]*", re.ASCII)
# As characters, since an untrusted notebook would lose an <input>.
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}

Env = MutableMapping[str, Any]
Inline = Callable[[str, Env], str]  # stands in for inline_html


class TooMuchMarkdown(Exception):
    """Raised when parsing a text would hold up the kernel. It is then shown as plain text."""


def render(text: str, references: bool = True, inline: Inline | None = None) -> str:
    """Return Markdown as HTML, or as escaped plain text if it is too costly to parse.

    `references` links `[1]` to its definition. `inline` replaces `inline_html`, as a cache does.
    """
    try:
        return to_html(parse(text, references, inline=inline))
    except TooMuchMarkdown:
        return as_plain(text)


def as_plain(text: str) -> str:
    """Return text as HTML that shows it exactly as written, with no Markdown applied."""
    return f'<code class="niu-plain" style="white-space:pre-wrap">{escape(text, False)}</code>'


def parse(
    text: str,
    references: bool = True,
    earlier: dict[str, str] | None = None,
    inline: Inline | None = None,
) -> list[Token]:
    """Return the block tokens, with their inline text already rendered to HTML.

    Keeping all inline tokens until the end would trigger garbage collection of the user's heap.
    """
    env: Env = {"steps": 0, "link_characters": 0}
    tokens = _blocks(text, env)
    env["addresses"] = ChainMap(citations.defined_in(tokens) if references else {}, earlier or {})
    if not text.isascii():
        scripts.mark_direction(tokens)
    for at, token in enumerate(tokens):
        if token.type == "inline" and token.content:
            if tokens[at - 2].type == "list_item_open" and (box := _BOXES.get(token.content[:4])):
                token.content = box + token.content[4:]
            env["in_cell"] = "in_cell" in token.meta
            html = (inline or inline_html)(token.content, env)
            token.children = [Token("html_inline", "", 0, content=html)]
    return tokens


def outline(text: str) -> list[Token]:
    """Return the block tokens without parsing inline text, which is much cheaper than `parse`."""
    return _blocks(text, {"steps": 0})


def to_html(tokens: Sequence[Token]) -> str:
    """Return the HTML for tokens that `parse` has made."""
    return str(_FULL.renderer.render(tokens, _FULL.options, {"highlighted": 0}))


def _blocks(text: str, env: Env) -> list[Token]:
    if len(text) > LONGEST_ANSWER or text.count("|") + text.count("\n") > PARSER_STEPS:
        raise TooMuchMarkdown
    return _BLOCKS.parse(text, env)


def inline_html(text: str, env: Env) -> str:
    """Return the HTML of one block's inline text, such as a paragraph's or a table cell's."""
    [line] = _FULL.parseInline(text, env)
    # One long definition can be linked to thousands of times.
    attributes = (value for child in line.children or () for value in child.attrs.values())
    env["link_characters"] += sum(len(str(value)) for value in attributes)
    if env["link_characters"] > LINK_CHARACTERS:
        raise TooMuchMarkdown
    # Keys were masked on arrival, but link or maths markup inside a key can hide it until now.
    words = "".join(child.content for child in line.children or ())
    if (without_keys := masked(words)) != words:
        return inert(without_keys)
    return to_html([line])


def spend(env: Env, steps: int) -> None:
    """Count parser steps against the limit, and raise TooMuchMarkdown once it is passed."""
    env["steps"] += steps
    if env["steps"] > PARSER_STEPS:
        raise TooMuchMarkdown


def _guard_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    spend(state.env, 1)
    if state.level > DEEPEST_NESTING or len(state.tokens) > 2 * PARSER_STEPS:
        raise TooMuchMarkdown
    if state.src.count("|", state.bMarks[start], state.eMarks[start]) > WIDEST_TABLE:
        raise TooMuchMarkdown
    return False


def _guard_inline(state: StateInline, silent: bool) -> bool:
    # Some rules search the rest of the paragraph, so a step costs more in a long one.
    spend(state.env, 1 + len(state.src) // 10_000)
    if len(state.src) > LONGEST_PARAGRAPH:
        raise TooMuchMarkdown
    return False


class _Renderer(RendererHTML):
    def text(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        return inert(tokens[idx].content)

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        address = str(tokens[idx].attrs["href"])
        env["title"] = _title(tokens[idx])
        has_no_text = tokens[idx + 1].type == "link_close"
        return open_link(address) + (inert(address) if has_no_text else "")

    def link_close(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        return f"</a>{env.pop('title', '')}"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        token = tokens[idx]
        label = say("{label} (image)", label=inert(token.content or say("image")))
        return f"{open_link(str(token.attrs['src']))}{label}</a>{_title(token)}"

    def list_item_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        # Keep each item's own number, or "2019." followed by "2024." would show as 2019, 2020.
        if (number := int(tokens[idx].info or 0)) > 1:
            tokens[idx].attrSet("value", number)
        return self.renderToken(tokens, idx, options, env)

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        token = tokens[idx]
        env["highlighted"] += effort(token.content)
        affordable = env["highlighted"] <= HIGHLIGHTING_EFFORT
        language = fences.language(token.info) if affordable else ""
        code = highlighted(token.content, language)
        continues = "niu-from" in str(token.attrGet("class"))
        caption = "" if continues or _ONLY_A_LANGUAGE.fullmatch(token.info) else inert(token.info)
        return (
            tag("div", "niu-dim", caption)
            + f"<pre{self.renderAttrs(token)}><code>{code}</code></pre>\n"
        )

    def table_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
        # A long table streams in pieces, whose columns line up only if their widths are fixed.
        first, last = tokens[idx].map or (0, 0)
        if last - first - 2 > LONG_TABLE_ROWS or "class" in tokens[idx].attrs:
            tokens[idx].attrJoin("class", "niu-long")
        return self.renderToken(tokens, idx, options, env)


def _title(link: Token) -> str:
    return f" ({inert(str(link.attrs['title']))})" if "title" in link.attrs else ""


def _maths(self: RendererHTML, tokens: Sequence[Token], idx: int, options: Any, env: Env) -> str:
    return maths.html(tokens[idx].type, tokens[idx].content)


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        options = {
            "html": False,
            "breaks": True,
            "linkify": True,
            "maxNesting": DEEPEST_NESTING + 5,
        }
        super().__init__("commonmark", options, renderer_cls=_Renderer)
        self.enable("strikethrough").use(maths.plugin).use(fences.plugin).use(tables.plugin)
        self.inline.ruler.enable("linkify")  # only addresses with a scheme, so that a.py is none
        self.inline.ruler.after("link", "citation", citations.rule)
        self.inline.ruler.at("emphasis", scripts.emphasis_without_spaces)
        self.block.ruler.before(
            "table", "guard", _guard_block, {"alt": ["paragraph", "blockquote"]}
        )
        self.inline.ruler.before("text", "guard", _guard_inline)
        for kind in maths.KINDS:
            self.add_render_rule(kind, _maths)

    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)

    def normalizeLinkText(self, link: str) -> str:
        return link  # decoded, one host could pass for another


_FULL = _Parser()
_BLOCKS = _Parser().disable(["inline", "text_join"])
