"""Turns an interrupt into its cards, and their decisions into its answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol

from ....core.calls.actions import CONFIRM, QUESTION, TOOL, Ask, Reply
from ....core.calls.steps import ToolCall
from ....core.jsons import JsonObject
from ...calling.cards import Question
from ...calling.steps import StreamedCall
from ...payloads import mapping, text
from .. import frameworks
from .consent import answer_meaning

_READ = ("id", "reason", "message", "toolCallId", "responseSchema", "subagentRunId", "metadata")
_ONLY_FIELD = "answer"  # the form for a schema that is no object


class KnownCalls(Protocol):
    """The calls of a turn, which an interrupt may be about."""

    def named(self, given_id: str) -> StreamedCall | None: ...

    def open(self) -> list[StreamedCall]: ...


@dataclass(frozen=True)
class Interrupt:
    """Something that a run has stopped for: its cards, and how their replies are worded."""

    id: str
    cards: list[Question]
    answer: Callable[[list[Reply]], JsonObject]  # its entry in a resume, less the id
    expires: datetime | None = None
    in_reply_to: StreamedCall | None = None  # the payload goes as this call's result instead


def read(given: JsonObject, calls: KnownCalls) -> Interrupt:
    """Turn an interrupt's JSON into cards, in a framework's own form or else the protocol's."""
    if approval := frameworks.approval_in(given):
        interrupt = _of_approval(text(given["id"]), approval, given, calls)
    else:
        interrupt = _by_the_protocol(given, calls)
    return replace(
        interrupt,
        answer=lambda replies: interrupt.answer(replies) | frameworks.echoed(given),
        expires=_expiry(given),
    )


def of_last_call(call: StreamedCall, calls: KnownCalls) -> Interrupt:
    """Make up an interrupt for a server's own call on which a run ended without asking.

    The server may be waiting for its approval.
    """
    payload = {"name": call.name, "input": call.shown().input}
    approval = frameworks.approval_by_tool_message(call)
    return replace(_of_approval(call.id, approval, payload, calls), in_reply_to=call)


def _of_approval(
    interrupt_id: str, approval: frameworks.Approval, payload: JsonObject, calls: KnownCalls
) -> Interrupt:
    """Return an interrupt with a card for each call that a framework proposes."""
    cards = []
    unclaimed = calls.open()
    for each in approval.proposals:
        named = calls.named(each.call_id)
        candidates = [named] if named else unclaimed
        same = (c for c in candidates if (c.name, c.shown().input) == (each.name, each.input))
        call = next(same, None)
        unclaimed = [other for other in unclaimed if other is not call]
        tool = ToolCall(call.id if call else None, each.name, "", each.input)
        ask = Ask(interrupt_id, TOOL, payload, (tool,), editable=each.editable)
        ask = replace(ask, takes_a_reason=each.takes_a_reason)
        cards.append(Question(ask, call, each.can_refuse))
    return Interrupt(interrupt_id, cards, lambda replies: _resolved(approval.payload(replies)))


def _by_the_protocol(given: JsonObject, calls: KnownCalls) -> Interrupt:
    """Return an interrupt with one card, whose kind follows from its reason and its schema."""
    reason = given.get("reason")
    schema = mapping(given.get("responseSchema"))
    call = calls.named(text(given.get("toolCallId")))
    ask = Ask(text(given["id"]), QUESTION, given, message=text(given.get("message")))
    rest = {name: value for name, value in given.items() if name not in _READ and value is not None}
    rest |= frameworks.shown_of(mapping(given.get("metadata")))
    approval = _approval(schema) if reason == "tool_call" else None
    refusal = _refusal(given)
    is_wrapped = False
    has_room = isinstance(mapping(refusal).get("payload"), dict)
    takes_a_reason = has_room and "reason" in mapping(schema.get("properties"))
    if approval is not None:
        readable = call is not None and call.arguments is not None
        editable = readable and "editedArgs" in mapping(schema.get("properties"))
        tools = (replace(call.shown(), result=None),) if call else ()
        ask = replace(ask, kind=TOOL, tools=tools, editable=editable, takes_a_reason=takes_a_reason)
    elif schema.get("type") == "boolean" or (reason == "confirmation" and not schema):
        ask = replace(ask, kind=CONFIRM)
    elif _is_form(schema):
        ask = replace(ask, schema=schema)
    elif (
        schema.keys() - {"type", "title", "description"} or schema.get("type", "string") != "string"
    ):
        ask = replace(ask, schema=_as_form(schema))
        is_wrapped = True
    elif not schema and _is_langgraphs(given):
        ask = replace(ask, text_may_mean_yes=True)
    if call and ask.kind != TOOL:  # the question is about this call, so its card shows it
        rest |= {"call": call.name, "input": call.shown().input}

    def answer(replies: list[Reply]) -> JsonObject:
        content = replies[0].content
        if not replies[0].yes:
            assert refusal, "a turn ends where it cannot say no"
            if takes_a_reason and replies[0].told:
                return _resolved({**refusal["payload"], "reason": replies[0].told})
            return refusal
        if ask.kind == TOOL:
            return _resolved(
                approval if content is None else {**mapping(approval), "editedArgs": content}
            )
        if ask.kind == CONFIRM:
            return _resolved(True)
        return _resolved(mapping(content)[_ONLY_FIELD] if is_wrapped else content)

    return Interrupt(
        ask.id, [Question(replace(ask, rest=rest or None), call, bool(refusal))], answer
    )


def _approval(schema: JsonObject) -> Any:
    """Return the payload that lets a call run. With None, the schema has to be shown as a form."""
    return {"approved": True} if _says_nothing(schema) else _payload_meaning(True, schema)


def _refusal(given: JsonObject) -> JsonObject | None:
    """Return the answer that says no to an interrupt, or None if there is no sure one.

    It is never a guess: some servers take "cancelled", or any word they do not know, for yes.
    """
    reason = given.get("reason")
    schema = mapping(given.get("responseSchema"))
    if (no := _payload_meaning(False, schema)) is not None:
        return _resolved(no)
    if reason == "tool_call" and _says_nothing(schema):
        return _resolved({"approved": False})
    # LangGraph hands a graph "cancelled" as a dict, which `if interrupt(…):` takes for yes.
    is_langgraph = _is_langgraphs(given)
    if not schema and (reason == "confirmation" or is_langgraph):
        return _resolved(False)
    return {"status": "cancelled"} if reason == "input_required" and not is_langgraph else None


def _is_langgraphs(given: JsonObject) -> bool:
    return "langgraph" in mapping(given.get("metadata"))


def _payload_meaning(yes: bool, schema: JsonObject) -> Any:
    if _is_form(schema):
        return answer_meaning(yes, schema, any_name=False)
    return (answer_meaning(yes, _as_form(schema), any_name=True) or {}).get(_ONLY_FIELD)


def _says_nothing(schema: JsonObject) -> bool:
    own_fields = mapping(schema.get("properties")).keys() - {"editedArgs"}
    return not schema or (_is_form(schema) and not own_fields)


def _resolved(payload: Any) -> JsonObject:
    return {"status": "resolved", "payload": payload}


def _is_form(schema: JsonObject) -> bool:
    return schema.get("type") == "object" or "properties" in schema


def _as_form(schema: JsonObject) -> JsonObject:
    form = {"type": "object", "properties": {_ONLY_FIELD: schema}, "required": [_ONLY_FIELD]}
    return {**form, "$defs": schema.get("$defs", {})}


def _expiry(given: JsonObject) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text(given.get("expiresAt")))
    except ValueError:  # one that is no date has not passed
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
