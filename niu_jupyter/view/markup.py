"""HTML helpers. All untrusted text must go through these to get into our HTML."""

import re
from html import escape

from ..core.text import visible

_SAFE_LINK = re.compile(r"(https?://|mailto:)\S+", re.IGNORECASE)


def inert(text: str) -> str:
    """Escape text so that neither the browser nor MathJax interprets it."""
    # MathJax does not read a delimiter across an element's edge, so prices stay prices.
    return escape(text, quote=False).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def literal(text: str) -> str:
    """Escape text like `inert`, and also reveal invisible characters and padding."""
    return inert(visible(text))


def is_safe_link(url: str) -> bool:
    """Return whether the address is an http, https or mailto one, with no whitespace in it."""
    return bool(_SAFE_LINK.fullmatch(url))


def link(url: str) -> str:
    """Return a link that shows its full address, or plain text if the address is not safe."""
    shown = literal(url)
    return f"{open_link(url)}{shown}</a>" if is_safe_link(url) else shown


def open_link(url: str) -> str:
    """Return the opening tag of a link to a new tab. The caller checks that the address is safe."""
    return (
        f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noopener noreferrer">'
    )


def tag(name: str, css: str, html: str) -> str:
    """Wrap HTML, which must already be escaped, in an element. Return "" if it is empty."""
    return f'<{name} class="{css}">{html}</{name}>' if html else ""


def table(rows: list[tuple[str, str]]) -> str:
    """Return an HTML table of names and their untruncated values."""
    cells = "".join(
        f'<tr><th>{literal(name)}</th><td style="white-space:pre-wrap">{literal(value)}</td></tr>'
        for name, value in rows
    )
    return tag("table", "niu-values", cells)


def fold(summary: str, body: str, css: str = "niu-node") -> str:
    """Return a closed `<details>` element. `summary` and `body` are HTML."""
    # Inline, since an untrusted notebook loses the style sheet but should still show a tree.
    indent = ' style="margin-left:14px"' if css == "niu-node" else ""
    return f'<details class="{css}"{indent}><summary>{summary}</summary>{body}</details>'
