"""Keeps what a server's snapshot of the history leaves out, but needs back."""

from ....core.jsons import JsonObject
from ...payloads import records, text


def restore_encrypted_reasoning(
    theirs: list[JsonObject], ours: list[JsonObject]
) -> list[JsonObject]:
    """Return the server's messages with the encrypted reasoning from ours put back in.

    A snapshot may leave out reasoning and its encrypted values, which the next run must carry.
    """
    keeps_reasoning = any(message["role"] == "reasoning" for message in theirs)
    before: dict[str, list[JsonObject]] = {}
    thoughts: list[JsonObject] = []
    for message in ours:
        if message.get("role") == "reasoning":
            thoughts += [message] if "encryptedValue" in message and not keeps_reasoning else []
        else:
            before[text(message.get("id"))] = thoughts
            thoughts = []
    sealed = {
        text(each.get("id")): each["encryptedValue"]
        for each in _sealable(ours)
        if "encryptedValue" in each
    }
    for each in _sealable(theirs):
        if text(each.get("id")) in sealed:
            each.setdefault("encryptedValue", sealed[text(each.get("id"))])
    return [each for message in theirs for each in (*before.get(message["id"], ()), message)]


def _sealable(messages: list[JsonObject]) -> list[JsonObject]:
    return [each for message in messages for each in (message, *records(message.get("toolCalls")))]
