"""A chat's history and its usage, as static output."""

from typing import Any

from ..core.chat.history import Message
from ..core.phrases import Phrase
from ..core.text import as_text, printable, visible
from . import parts, record, saved
from .flow import steps as flow_steps
from .language import say, translated
from .markdown import answer
from .markup import inert, literal, tag
from .words import wording

_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_SPEAKERS = {"user": Phrase("You"), "assistant": Phrase("Agent")}


def history(chat_id: str, messages: list[Message]) -> dict[str, str]:
    """Return a MIME bundle that shows every message of a chat, with its steps."""
    html = []
    text = []
    for message in messages:
        facts = [translated(_SPEAKERS.get(message.role, message.role)), _trouble(message)]
        who = " · ".join(filter(None, [*facts, say("message {id}", id=message.id)]))
        if message.role == "user":
            said = f'<div style="white-space:pre-wrap">{inert(message.content)}</div>'
            body = tag("blockquote", "niu-prompt", said)
        else:
            body = answer.html(message.content)
        steps = message.ended.steps if message.ended else message.steps
        tree = flow_steps.tree(
            [s for s in steps if flow_steps.is_shown(s, False)], not message.running
        )
        decided = record.html(message.askings, steps, turn_ended=True)
        html.append(tag("div", "niu-said", parts.footer(literal(who)) + tree + decided + body))
        calls = [
            f"    {c.title}: {wording.status(step.status)}"
            for step in steps
            for c in step.tool_calls
        ]
        cards = filter(None, [cards_of(message)])
        lines = [visible(f"[{who}]"), *map(visible, calls), *cards, printable(message.content)]
        text.append("\n".join(lines))
    closing = say(
        "chat {id} · {count:,} message",
        "chat {id} · {count:,} messages",
        id=chat_id,
        count=len(messages),
    )
    html.append(parts.footer(literal(closing)))
    return saved.page("".join(html), "\n\n".join([*text, visible(closing)]))


def cards_of(message: Message) -> str:
    """Return the plans, questions and answers of a message's cards, as plain text."""
    return record.text_of(message.askings, message.steps)


def _trouble(message: Message) -> str:
    if message.running:
        return say("not finished")
    status, space, code = message.trouble.partition(" ")
    return wording.status(status) + space + code


def usage(records: list[dict[str, Any]]) -> str:
    """Return a text table of token counts for each model, with a total if there are several."""
    if not records:
        return "The server reports no usage for this chat."
    by_model: dict[str, list[dict[str, Any]]] = {}
    for used in records:
        by_model.setdefault(visible(as_text(used.get("model") or "unnamed")), []).append(used)
    groups = list(by_model.items())
    if len(by_model) > 1:
        groups.append(("all", records))
    width = max(len("model"), *map(len, by_model))
    lines = [f"{'model':{width}}  turns      prompt  completion       total"]
    for model, turns in groups:
        counts = ([t[n] for t in turns if isinstance(t.get(n), int)] for n in _COUNTS)
        sums = (f"{sum(known):,}" if known else "unknown" for known in counts)
        lines.append(f"{model:{width}}  {len(turns):5}" + "".join(f"{n:>12}" for n in sums))
    return "\n".join(lines)
