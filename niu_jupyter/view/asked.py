"""Renders the agent's request in full, for both the live card and the saved record."""

from html import escape
from textwrap import indent

from ..core.calls.actions import Ask
from ..core.phrases import Phrase
from ..core.text import visible
from .language import translated
from .markdown import renderer
from .markdown.highlight import effort, highlighted
from .markup import link, literal, table, tag
from .words import wording

_NO_SANDBOX = Phrase("This is no sandbox: the code can do whatever a cell of yours can.")


def code(source: str) -> str:
    """Return Python source as highlighted HTML. Long lines wrap, so that none is out of sight."""
    shown = visible(source)
    marked = highlighted(shown, "python" if effort(shown) <= renderer.HIGHLIGHTING_EFFORT else "")
    wraps = 'style="white-space:pre-wrap;overflow-wrap:break-word;word-break:normal"'
    return tag("div", "niu-answer", f"<pre {wraps}><code {wraps}>{marked}</code></pre>")


def html(ask: Ask, message: str, plan_css: str, warns: bool = True) -> str:
    """Return an ask's tools, plan, message, link and other data as HTML, with nothing cut."""
    shown = ""
    for tool in ask.tools:
        shown += tag("div", "niu-tool", f"<code>{escape(visible(tool.title))}</code>")
        if tool.code is None:
            shown += table(wording.value_rows(tool.input))
        else:
            shown += code(tool.code)
            shown += tag("div", "niu-note", literal(translated(_NO_SANDBOX))) if warns else ""
    if ask.plan:
        shown += tag("div", plan_css, renderer.render(visible(ask.plan), references=False))
    shown += tag("div", "niu-message", literal(message))
    if ask.url:
        shown += tag("div", "niu-message", link(ask.url))
    return shown + table(wording.value_rows(ask.rest, wording.PAYLOAD))


def text(ask: Ask, message: str) -> str:
    """Return an ask's tools, plan, message, link and other data as indented plain text."""
    lines = []
    for tool in ask.tools:
        lines += [f"  {visible(tool.title)}", values(wording.value_rows(tool.input))]
        lines += [] if tool.code is None else [f"  {translated(_NO_SANDBOX)}"]
    lines += [indent(visible(said), "  ") for said in (ask.plan, message, ask.url)]
    lines.append(values(wording.value_rows(ask.rest, wording.PAYLOAD)))
    return "\n".join(filter(None, lines))


def values(rows: wording.Rows) -> str:
    """Return rows as indented `name: value` lines."""
    # Mark a value's continuation lines, so that none can be mistaken for another field.
    return "\n".join(
        "    " + f"{visible(name)}: {visible(value)}".replace("\n", "\n      | ")
        for name, value in rows
    )
