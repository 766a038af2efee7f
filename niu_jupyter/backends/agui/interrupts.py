"""Turns an interrupt into a card, and the decision into its entry in a resume."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from ...core.jsons import JsonObject
from ...core.turn.actions import CONFIRM, QUESTION, TOOL, Ask, Reply
from ..payloads import cleaned, mapping, misshapen, text
from .refusals import refusal_in
from .steps import StreamedCall
from .thread import new_id

_READ = ("id", "reason", "message", "toolCallId", "responseSchema", "subagentRunId", "metadata")
_ONLY_FIELD = "answer"  # the form for a schema that is no object


@dataclass(frozen=True)
class Interrupt:
    id: str
    ask: Ask
    call: StreamedCall | None
    expires: datetime | None
    is_wrapped: bool = False
    refusal: JsonObject | None = None  # what says no, where that is known

    def entry(self, reply: Reply) -> JsonObject:
        payload: Any
        if not reply.yes:
            assert self.refusal, "a turn ends where it cannot say no"
            return {"interruptId": self.id, **self.refusal}
        if self.ask.kind == TOOL:
            edit = {} if reply.content is None else {"editedArgs": reply.content}
            payload = {"approved": True, **edit}
        elif self.ask.kind == CONFIRM:
            payload = True
        else:
            payload = mapping(reply.content)[_ONLY_FIELD] if self.is_wrapped else reply.content
        return {"interruptId": self.id, **_resolved(payload)}


def of_pause(event: JsonObject) -> JsonObject:
    """LangGraph's CUSTOM event, as the interrupt that it stands for."""
    value = event.get("value")
    with suppress(ValueError, TypeError, RecursionError):
        value = cleaned(json.loads(value))  # type: ignore[arg-type]
    given = mapping(value)
    if "rawEvent" not in event and given.get("id") and given.get("reason"):
        return given  # others borrow the event to send an interrupt as the protocol defines it
    return {
        "id": text(mapping(event.get("rawEvent")).get("id")) or new_id(),
        "reason": given.get("reason"),
        "message": value if isinstance(value, str) else given.get("message"),
        "toolCallId": given.get("toolCallId") or given.get("tool_call_id"),
        "responseSchema": given.get("responseSchema") or given.get("response_schema"),
        "expiresAt": given.get("expiresAt") or given.get("expires_at"),
        "metadata": {"langgraph": {"raw": value}},
    }


def read(given: JsonObject, calls: dict[str, StreamedCall], ask_id: str) -> Interrupt:
    reason = given.get("reason")
    schema = mapping(given.get("responseSchema"))
    call = calls.get(text(given.get("toolCallId")))
    ask = Ask(ask_id, QUESTION, given, message=text(given.get("message")), rest=_rest(given))
    is_wrapped = False
    if reason == "tool_call":
        readable = call is not None and call.arguments is not None
        editable = readable and "editedArgs" in mapping(schema.get("properties"))
        ask = replace(ask, kind=TOOL, tools=(call.shown(),) if call else (), editable=editable)
    elif schema.get("type") == "boolean" or (reason == "confirmation" and not schema):
        ask = replace(ask, kind=CONFIRM)
    elif _is_form(schema):
        ask = replace(ask, schema=schema)
    elif (
        schema.keys() - {"type", "title", "description"} or schema.get("type", "string") != "string"
    ):
        ask = replace(ask, schema=_as_form(schema))
        is_wrapped = True
    if call and ask.kind != TOOL:  # the question is about this call, so its card shows it
        about = {"call": call.name, "input": call.shown().input}
        ask = replace(ask, rest={**(ask.rest or {}), **about})
    return Interrupt(text(given["id"]), ask, call, _expiry(given), is_wrapped, _refusal(given))


def _refusal(given: JsonObject) -> JsonObject | None:
    """Never a guess: some servers take "cancelled", or any word they do not know, for yes."""
    reason = given.get("reason")
    schema = mapping(given.get("responseSchema"))
    is_form = _is_form(schema)
    if no := refusal_in(schema if is_form else _as_form(schema), any_name=not is_form):
        return _resolved(no if is_form else no[_ONLY_FIELD])
    has_own_fields = mapping(schema.get("properties")).keys() - {"editedArgs"}
    if reason == "tool_call" and (not schema or (is_form and not has_own_fields)):
        return _resolved({"approved": False})
    # LangGraph hands a graph "cancelled" as a dict, which `if interrupt(…):` takes for yes.
    is_langgraph = "langgraph" in mapping(given.get("metadata"))
    if not schema and (reason == "confirmation" or is_langgraph):
        return _resolved(False)
    return {"status": "cancelled"} if reason == "input_required" and not is_langgraph else None


def _resolved(payload: Any) -> JsonObject:
    return {"status": "resolved", "payload": payload}


def _is_form(schema: JsonObject) -> bool:
    return schema.get("type") == "object" or "properties" in schema


def _as_form(schema: JsonObject) -> JsonObject:
    form = {"type": "object", "properties": {_ONLY_FIELD: schema}, "required": [_ONLY_FIELD]}
    return {**form, "$defs": schema.get("$defs", {})}


def _rest(given: JsonObject) -> JsonObject | None:
    """All that a card would not show otherwise."""
    rest = {name: value for name, value in given.items() if name not in _READ and value is not None}
    metadata = dict(mapping(given.get("metadata")))
    raw = mapping(metadata.pop("langgraph", None)).get("raw")
    if isinstance(raw, dict):
        shown = (
            "reason",
            "message",
            "toolCallId",
            "tool_call_id",
            "responseSchema",
            "response_schema",
        )
        rest |= {name: value for name, value in raw.items() if name not in shown}
    elif raw is not None and not isinstance(raw, str):
        rest["value"] = raw
    return (rest | ({"metadata": metadata} if metadata else {})) or None


def _expiry(given: JsonObject) -> datetime | None:
    if not given.get("expiresAt"):
        return None
    try:
        moment = datetime.fromisoformat(text(given["expiresAt"]))
    except ValueError:
        raise misshapen("An interrupt", "has an expiresAt that is no date") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
