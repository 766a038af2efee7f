"""One turn's messages as they grow, and the order that a model's API wants them in."""

from collections import defaultdict

from ....core.jsons import JsonObject
from ...payloads import cleaned, records, text


class TurnMessages:
    """The messages of one turn by id, from its prompt on, as they are streamed."""

    def __init__(self, prompt: JsonObject) -> None:
        self.by_id = {prompt["id"]: prompt}
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # not yet in their message

    def add(self, message: JsonObject) -> None:
        self.by_id[message["id"]] = message

    def begin(self, message_id: str, role: str, branch: str) -> JsonObject:
        """Return that message, which is made if it is new."""
        if message_id not in self.by_id:
            self.add(
                {"id": message_id, "role": role} | ({"subagentRunId": branch} if branch else {})
            )
        return self.by_id[message_id]

    def write(self, message_id: str, words: str) -> None:
        self._pieces[message_id].append(words)

    def so_far(self) -> list[JsonObject]:
        """Return copies of the messages, with their text joined and their results in place."""
        for message_id, pieces in self._pieces.items():
            if message := self.by_id.get(message_id):
                message["content"] = cleaned(text(message.get("content")) + "".join(pieces))
        self._pieces.clear()
        return [dict(message) for message in with_results_in_place(list(self.by_id.values()))]


def with_results_in_place(messages: list[JsonObject]) -> list[JsonObject]:
    """Put each result directly after the message that made its call, in the calls' order."""
    groups: list[list[JsonObject]] = []
    awaiting: defaultdict[str, list[list[JsonObject]]] = defaultdict(list)
    for message in messages:
        if message.get("role") == "tool" and (callers := awaiting[text(message.get("toolCallId"))]):
            callers.pop().append(message)
            continue
        groups.append([message])
        for call in records(message.get("toolCalls")):
            awaiting[text(call.get("id"))].append(groups[-1])
    return [message for group in groups for message in _in_call_order(*group)]


def _in_call_order(caller: JsonObject, *results: JsonObject) -> list[JsonObject]:
    ids = [text(call.get("id")) for call in records(caller.get("toolCalls"))]
    places = {given_id: place for place, given_id in enumerate(ids)}
    return [caller, *sorted(results, key=lambda each: places[text(each.get("toolCallId"))])]
