"""Links `[1]` to its `[1]: https://…` definition, which stays visible so no source is lost."""

import re
from collections.abc import Sequence

from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_LABEL = r"\[([^\[\]\n]{1,100})\]"
_ADDRESS = r":[ \t]*<?((?:https?://|mailto:)[^\s<>]+)>?"
_DEFINITION = re.compile(f"(?m)^{_LABEL}{_ADDRESS}")
_USE = re.compile(f"{_LABEL}(?:{_ADDRESS})?")


def defined_in(tokens: Sequence[Token]) -> dict[str, str]:
    """Return each label's address. A label defined with two different addresses maps to ""."""
    addresses: dict[str, str] = {}
    for token in tokens:
        if token.type == "inline" and "]:" in token.content:
            for label, address in _DEFINITION.findall(token.content):
                if addresses.setdefault(label.casefold(), address) != address:
                    addresses[label.casefold()] = ""
    return addresses


def rule(state: StateInline, silent: bool) -> bool:
    """Parse a citation or its definition as a link. This is a markdown-it inline rule."""
    # markdown-it calls silently to find the end of a link's text, and must see plain brackets.
    use = not silent and not state.linkLevel and _USE.match(state.src, state.pos, state.posMax)
    if not use or not (address := use[2] or state.env["addresses"].get(use[1].casefold())):
        return False
    if use[2]:
        state.pending += f"[{use[1]}]: "
    state.push("link_open", "a", 1).attrSet("href", address)
    state.push("text", "", 0).content = use[2] or use[0]
    state.push("link_close", "a", -1)
    state.pos = use.end()
    return True
