"""The only ways in which other people's text gets into our HTML."""

import re
from html import escape

from ..core.text import visible

_SAFE_LINK = re.compile(r"(https?://|mailto:)\S+", re.IGNORECASE)


def inert(text: str) -> str:
    """Text that neither the browser nor MathJax will act on."""
    # MathJax does not read a delimiter across an element's edge, so prices stay prices.
    return escape(text, quote=False).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def literal(text: str) -> str:
    """Inert text with nothing hidden in it."""
    return inert(visible(text))


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.fullmatch(url))


def link(url: str) -> str:
    """A link that shows its whole address, or only text where following it is not safe."""
    shown = literal(url)
    return f"{open_link(url)}{shown}</a>" if is_safe_link(url) else shown


def open_link(url: str) -> str:
    return (
        f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noopener noreferrer">'
    )


def tag(name: str, css: str, html: str) -> str:
    return f'<{name} class="{css}">{html}</{name}>' if html else ""


def table(rows: list[tuple[str, str]]) -> str:
    """Names and their values, whole."""
    cells = "".join(
        f'<tr><th>{literal(name)}</th><td style="white-space:pre-wrap">{literal(value)}</td></tr>'
        for name, value in rows
    )
    return tag("table", "niu-values", cells)
