"""Keeps what a server's snapshot of the history leaves out, but needs back."""

from ...transport.payloads import records, text
from .thread import Record


def with_our_secrets(theirs: list[Record], ours: list[Record]) -> list[Record]:
    """A snapshot may leave out reasoning and its encrypted values, which must go back."""
    keeps_reasoning = any(message["role"] == "reasoning" for message in theirs)
    before: dict[str, list[Record]] = {}
    thoughts: list[Record] = []
    for message in ours:
        if message.get("role") == "reasoning":
            thoughts += [message] if "encryptedValue" in message and not keeps_reasoning else []
        else:
            before[text(message.get("id"))], thoughts = thoughts, []
    sealed = {
        text(each.get("id")): each["encryptedValue"]
        for each in _sealable(ours)
        if "encryptedValue" in each
    }
    for each in _sealable(theirs):
        if text(each.get("id")) in sealed:
            each.setdefault("encryptedValue", sealed[text(each.get("id"))])
    return [each for message in theirs for each in (*before.get(message["id"], ()), message)]


def _sealable(messages: list[Record]) -> list[Record]:
    return [each for message in messages for each in (message, *records(message.get("toolCalls")))]
