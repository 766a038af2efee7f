"""Writes a chat as a Markdown document in which a viewer runs and fetches nothing."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt

from ..chat.history import Message
from ..text import as_text, fenced, printable
from . import thinking

CardsOf = Callable[[Message], str]  # words the plans, questions and answers of a message

_ACTIVE = ("html_block", "html_inline", "image")
_LONGEST_INSPECTED = 100_000
_PLAIN_SENTENCE = re.compile(r"[^\W\d_](?:[^\W_]|[ ,.?!'\":;()-])*")


def document(chat_id: str, messages: list[Message], cards_of: CardsOf) -> str:
    """Return a chat as Markdown, with one section for each message."""
    blocks = [f"# Chat {_word(chat_id)}".strip()]
    for message in messages:
        heading = ", ".join(filter(None, [message.speaker, message.trouble]))
        blocks.append(f"## {_word(heading)}")
        if message.role == "user":
            blocks.append(as_typed(message.content))
        else:
            blocks += _answer(message, cards_of(message))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _answer(message: Message, cards: str) -> list[str]:
    blocks = []
    for step in message.steps:
        for call in step.tool_calls:
            lines = [f"{call.title}: {step.status}" if step.status else call.title]
            if call.input is not None:
                lines.append(as_text(call.input, indent=2))
            blocks += ["Tool call:", fenced(printable("\n".join(lines)), "text")]
    blocks += decided(cards)
    draft, answer, _ = thinking.split(message.content)
    if draft:
        blocks += ["Thinking:", fenced(printable(draft), "text")]
    return [*blocks, inert_markdown(answer.lstrip("\n"))]


def decided(cards: str) -> list[str]:
    """Return the blocks of Markdown that show a turn's cards, if it had any."""
    return ["Asked and decided:", fenced(printable(cards), "text")] if cards else []


def as_typed(prompt: str) -> str:
    """Return a prompt as Markdown that shows it as it was typed."""
    return prompt if _PLAIN_SENTENCE.fullmatch(prompt) else fenced(printable(prompt), "text")


def _word(text: str) -> str:
    return re.sub(r"[^\w (),.-]", "?", text)


def inert_markdown(text: str) -> str:
    """Return the text, fenced if a viewer could run or fetch from it, or it leaves a block open."""
    text = printable(text)
    if len(text) > _LONGEST_INSPECTED:
        return fenced(text, "text")
    blocks = MarkdownIt().enable("table").parse(f"{text}\n\nend")
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    prose = "".join(block.content for block in blocks if block.type == "inline")
    # A link that this parser refuses, or an image defined in another message, may work elsewhere.
    odd_link = re.search(r"!\[|\]\((?!https?://|mailto:)|(?m:^\[.*\]:)", prose)
    active = odd_link or any(token.type in _ACTIVE for token in tokens)
    return fenced(text, "text") if active or blocks[-1].type != "paragraph_close" else text
