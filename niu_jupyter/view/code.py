"""Shows an agent's code with its outputs. Those may come from anyone, so HTML is sanitised."""

import re
from html import escape

from ..core.calls.code import CodeRun, Output
from ..core.text import printable
from . import asked
from .language import say
from .markdown import renderer
from .markup import literal, tag

_PICTURE = re.compile(r"data:image/(png|jpeg|gif|svg\+xml);base64,[\w+/=]*")
_TAGS = {
    *("table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "div", "span", "p", "br"),
    *("b", "i", "em", "strong", "small", "sub", "sup", "code", "pre", "ul", "ol", "li", "hr"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "dl", "dt", "dd"),
}
# None of these takes an address, or moves anything over the rest of the page.
_STYLES = {
    "color",
    "background-color",
    "font-weight",
    "font-style",
    "text-align",
    "text-decoration",
}
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def html(run: CodeRun, is_recorded: bool) -> str:
    """Return the code, highlighted, and under it what it showed."""
    outputs = "".join(_html_of(each, is_recorded) for each in run.outputs)
    return tag("div", "niu-run", asked.code(run.code.strip("\n")) + tag("div", "niu-out", outputs))


def text(run: CodeRun) -> str:
    """Return what the code showed, as text."""
    words = {"picture": say("[picture]"), "chart": say("[chart]"), "unshown": say("[chart]")}
    return "\n".join(words.get(each.kind) or _plain(each.text) for each in run.outputs)


def _html_of(output: Output, is_recorded: bool) -> str:
    if output.kind == "picture" and _PICTURE.fullmatch(output.url):
        return f'<p><img src="{output.url}" alt="{escape(say("A picture from the agent"))}"></p>'
    if output.kind == "html":
        import nh3

        attributes = {"*": {"style", "colspan", "rowspan"}}
        safe = nh3.clean(
            output.html, tags=_TAGS, attributes=attributes, filter_style_properties=_STYLES
        )
        # MathJax would read two prices in a table as a formula.
        return tag("div", "niu-html-out tex2jax_ignore mathjax_ignore", safe)
    if output.kind == "markdown":
        return tag("div", "niu-answer", renderer.render(output.text))
    if output.kind in ("text", "error"):
        return f'<pre class="niu-{output.kind}-out">{escape(_plain(output.text))}</pre>'
    if output.kind == "chart" and not is_recorded:
        return tag("div", "niu-dim", literal(say("Its interactive output is below.")))
    said = say("An interactive output is not shown here. The code from %niu keep draws it.")
    return tag("div", "niu-dim", literal(said))


def _plain(printed: str) -> str:
    return printable(_TERMINAL_CODES.sub("", printed))
