"""Writes a chat as a notebook or a script: its words as Markdown, and its code as cells."""

import json
from collections.abc import Iterator

from ..core.answers import export, thinking
from ..core.answers.export import CardsOf
from ..core.chat.history import Message
from . import keeping

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_SHELL_FOR_MAGICS = """# The magics and ! lines below need an IPython shell.
from IPython import InteractiveShell

InteractiveShell.instance(user_ns=globals())"""


def notebook(messages: list[Message], cards_of: CardsOf) -> str:
    """Return the text of an .ipynb file, with no outputs."""
    cells: list[dict[str, object]] = []
    for number, (kind, source) in enumerate(_cells(messages, cards_of, is_a_script=False)):
        cells.append({"cell_type": kind, "id": f"c{number}", "metadata": {}, "source": source})
        if kind == "code":
            cells[-1] |= {"execution_count": None, "outputs": []}
    whole = {"cells": cells, "metadata": {"kernelspec": _KERNEL}}
    return json.dumps(whole | {"nbformat": 4, "nbformat_minor": 5}, indent=1) + "\n"


def script(messages: list[Message], cards_of: CardsOf) -> str:
    """Return the text of a .py file, with cells marked by `# %%`."""
    from IPython.core.inputtransformer2 import TransformerManager

    blocks = ["from IPython.display import display"]
    for kind, source in _cells(messages, cards_of, is_a_script=True):
        if kind == "code":
            blocks.append(f"# %%\n{TransformerManager().transform_cell(source).rstrip()}")
        else:
            comments = (f"# {line}".rstrip() for line in source.splitlines())
            blocks.append("\n".join(["# %% [markdown]", *comments]))
    if any("get_ipython()" in each for each in blocks):
        blocks.insert(1, _SHELL_FOR_MAGICS)
    return "\n\n".join(blocks) + "\n"


def _cells(
    messages: list[Message], cards_of: CardsOf, is_a_script: bool
) -> Iterator[tuple[str, str]]:
    runs = [run for message in messages for run in message.code]
    places = iter(range(len(runs)))
    if opening := keeping.opening(runs):
        yield "code", opening
    for message in messages:
        if message.role == "user":
            yield "markdown", f"**You:**\n\n{export.as_typed(message.content)}"
            continue
        for _ in message.code:
            if source := keeping.piece(runs, next(places), goes_on=is_a_script):
                yield "code", source
        if cards := cards_of(message):
            yield "markdown", "\n\n".join(export.decided(cards))
        if answer := thinking.split(message.content).answer.strip():
            yield "markdown", export.inert_markdown(answer)
