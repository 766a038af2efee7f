"""What agent frameworks do their own way, where the protocol is silent or they depart from it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...core.calls.actions import Reply
from ...core.jsons import JsonObject
from ..calling.steps import MICROSOFTS_CONFIRMATION, StreamedCall
from ..payloads import cleaned, mapping, records, text
from .thread import new_id

_NOT_SHOWN = ("ag2", "agent_framework", "langgraph")  # each one's bookkeeping in an interrupt


@dataclass(frozen=True)
class Proposal:
    """A call that an interrupt wants approved."""

    name: str
    input: Any
    call_id: str = ""
    editable: bool = False
    can_refuse: bool = True
    takes_a_reason: bool = False


@dataclass(frozen=True)
class Approval:
    """A framework's request to approve calls, and the function that words the replies for it."""

    proposals: list[Proposal]
    payload: Callable[[list[Reply]], Any]


def approval_in(interrupt: JsonObject) -> Approval | None:
    """Return the approval that an interrupt asks for in LangChain's or ADK's form, or None."""
    metadata = mapping(interrupt.get("metadata"))
    paused_with = mapping(mapping(metadata.get("langgraph")).get("raw"))
    if paused_with.get("action_requests"):
        return _langchain_batched(paused_with)
    if paused_with.get("type") == "tool_approval" and paused_with.get("name"):
        return _langchain_per_call(paused_with, mapping(interrupt.get("responseSchema")))
    if original := mapping(mapping(metadata.get("adk")).get("originalFunctionCall")):
        return Approval([_adk_proposal(original)], lambda replies: replies[0].yes)
    return None


def approval_by_tool_message(call: StreamedCall) -> Approval:
    """Return the approval for a run that simply ends on a call, with no interrupt.

    The reply goes as the call's result: in ADK's words for ADK, and in Agno's for any other server.
    """
    if original := call.is_hidden and mapping(mapping(call.arguments).get("originalFunctionCall")):
        return Approval([_adk_proposal(original)], lambda replies: {"confirmed": replies[0].yes})
    proposal = Proposal(call.name, call.shown().input, call.given_id)
    return Approval([proposal], lambda replies: {"accepted": replies[0].yes})


def _adk_proposal(call: JsonObject) -> Proposal:
    return Proposal(text(call.get("name")), call.get("args", {}), text(call.get("id")))


def _langchain_batched(asked: JsonObject) -> Approval | None:
    configs = records(asked.get("review_configs"))
    allowed = {text(c.get("action_name")): text(c.get("allowed_decisions")) for c in configs}
    requests = records(asked["action_requests"])
    if requests != asked["action_requests"]:
        return None
    proposals = [_langchain_proposal(r, allowed.get(text(r.get("name")), "")) for r in requests]
    return Approval(
        proposals, lambda replies: {"decisions": list(map(_langchain_decision, proposals, replies))}
    )


def _langchain_per_call(asked: JsonObject, schema: JsonObject) -> Approval:
    variants = mapping(schema.get("$defs")).values() or [schema]
    kinds = [mapping(mapping(mapping(v).get("properties")).get("type")) for v in variants]
    allowed = text([kind.get("const") for kind in kinds]) if schema else "reject"
    proposal = _langchain_proposal(asked, allowed)
    return Approval([proposal], lambda replies: _langchain_decision(proposal, replies[0]))


def _langchain_proposal(request: JsonObject, allowed: str) -> Proposal:
    name = text(request.get("name"))
    call_id = text(request.get("tool_call_id"))
    can_edit, can_refuse = "edit" in allowed, "reject" in allowed
    return Proposal(name, request.get("args", {}), call_id, can_edit, can_refuse, can_refuse)


def _langchain_decision(proposal: Proposal, reply: Reply) -> JsonObject:
    if reply.yes and reply.content is not None:
        return {"type": "edit", "edited_action": {"name": proposal.name, "args": reply.content}}
    told = {"message": reply.told} if reply.told else {}
    return {"type": "approve"} if reply.yes else {"type": "reject", **told}


def of_pause(event: JsonObject) -> JsonObject:
    """Return LangGraph's CUSTOM event as the interrupt that it stands for."""
    value = _parsed(event.get("value"))
    given = mapping(value)
    if "rawEvent" not in event and given.get("id") and given.get("reason"):
        return given  # CrewAI borrows the event to send an interrupt as the protocol defines it
    raw = mapping(event.get("rawEvent"))
    schema = given.get("responseSchema") or given.get("response_schema")
    return {
        "id": text(raw.get("id")) or new_id(),
        "reason": given.get("reason"),
        "message": value if isinstance(value, str) else given.get("message"),
        "toolCallId": given.get("toolCallId") or given.get("tool_call_id"),
        "responseSchema": schema or raw.get("response_schema"),
        "expiresAt": given.get("expiresAt") or given.get("expires_at"),
        "metadata": {"langgraph": {"raw": value}},
    }


def shown_of(metadata: JsonObject) -> JsonObject:
    """Return what a card shows of an interrupt's metadata."""
    others = {name: each for name, each in metadata.items() if name not in _NOT_SHOWN}
    shown: JsonObject = {}
    if "output" in mapping(others.get("crewai")):  # the draft that is being judged
        shown["draft"] = others.pop("crewai")["output"]
    raw = mapping(metadata.get("langgraph")).get("raw")
    if isinstance(raw, dict):
        read = "reason message toolCallId tool_call_id responseSchema response_schema".split()  # noqa: SIM905
        shown |= {name: value for name, value in raw.items() if name not in read}
    elif raw is not None and not isinstance(raw, str):
        shown["value"] = raw
    return shown | ({"metadata": others} if others else {})


def echoed(interrupt: JsonObject) -> JsonObject:
    """Return the part of an interrupt that its answer must repeat.

    AG2 may want its token back, as proof that the answer comes from whoever was asked.
    """
    proof = mapping(interrupt.get("metadata")).get("ag2")
    return {"metadata": {"ag2": proof}} if proof else {}


def as_taken(resume: list[JsonObject], interrupts: list[JsonObject]) -> list[JsonObject]:
    """Return the answers to interrupts in a form that the server accepts.

    ag-ui-langgraph fails on several entries, but passes on one that has LangGraph's own map from
    interrupt ids to answers.
    """
    is_langgraph = all("langgraph" in mapping(each.get("metadata")) for each in interrupts)
    if len(resume) < 2 or not is_langgraph or not all("payload" in each for each in resume):
        return resume
    by_id = {each["interruptId"]: each["payload"] for each in resume}
    # A graph would take a map with any other ids for the answer itself, and so for a yes.
    is_understood = all(re.fullmatch("[0-9a-f]{32}", each) for each in by_id)
    return [{**resume[0], "payload": by_id}] if is_understood else resume


def without_open_confirmations(messages: list[JsonObject]) -> list[JsonObject]:
    """Leave out Microsoft's unanswered `confirm_changes` calls, which its model would refuse."""
    answered = {text(message.get("toolCallId")) for message in messages}

    def is_kept(call: JsonObject) -> bool:
        function = mapping(call.get("function"))
        is_open = (
            function.get("name") == MICROSOFTS_CONFIRMATION and text(call.get("id")) not in answered
        )
        return not (is_open and "function_call_id" in mapping(_parsed(function.get("arguments"))))

    return [
        {**message, "toolCalls": list(filter(is_kept, records(message["toolCalls"])))}
        if message.get("toolCalls")
        else message
        for message in messages
    ]


def is_an_error(result: str) -> bool:
    """Return whether a tool's result reports a failure.

    A result event has no field for that, and each framework has its own words for it.
    """
    fields = mapping(_parsed(result)) if result.startswith('{"error"') else {}
    is_adks = fields.keys() == {"error"} and bool(fields["error"])
    is_ag2s = result.startswith("Traceback (most recent call last):")
    is_microsofts = re.match(
        "Error: (Function|Argument parsing|Tool call invocation) failed", result
    )
    return is_adks or is_ag2s or bool(is_microsofts)


def status_in(encrypted: Any) -> str | None:
    """Return a call's status from the value that Pydantic AI sends after its result, or None."""
    outcome = mapping(mapping(_parsed(encrypted)).get("pydantic_ai")).get("outcome")
    return ("skipped" if outcome in ("denied", "skipped") else "failed") if outcome else None


def is_the_output(call: StreamedCall) -> bool:
    """Return whether a call only hands over a typed answer (Pydantic AI, LangChain, ADK)."""
    receipts = ("Final result processed.", "Returning structured response:")
    return call.name == "set_model_response" or text(call.result).startswith(receipts)


def _parsed(value: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return cleaned(json.loads(value))
    return value
