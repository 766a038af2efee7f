"""Converts data stored by earlier releases on load, so other modules know only one format.

- Pickles of format 1 hold our objects by module path, and their fields by position.
- Older logs, in journals and pickles, hold some facts only as notices or as English.
- The first journals identify a request with tools by a different digest.
- Journals of format 1 hold the chats of agents in the kernel as AG-UI's messages.
- They hold an agent's code only as its calls.
"""

import ast
import hashlib
import json
import re
import sys
from dataclasses import fields, replace
from types import ModuleType, SimpleNamespace
from typing import Any

from .calls import actions, steps
from .calls.code import CodeRun, Statement
from .chat.usage import summed
from .jsons import JsonObject
from .turn import events, request
from .turn.events import Ended, Event, Notice
from .turn.request import Request
from .turn.state import TurnState

# The fields of format 1, in the order of their values. A pickle may lack the last ones.
_PICKLED_FIELDS: dict[type, str] = {
    actions.Ask: "id kind payload tools plan message schema url connector rest approved_before "
    "approved_on person_only editable was_deferred",
    actions.Reply: "yes feedback content by at repeat who",
    events.Asked: "ask",
    events.Closed: "",
    events.Decided: "key reply",
    events.Delivered: "key error",
    events.Delta: "text replace",
    events.Ended: "status text error chat_id message_id steps sources usage metadata anonymization "
    "synthetic_ids seconds by_server",
    events.Found: "key effects",
    events.HistorySnapshot: "messages state thread pause",
    events.Image: "url trusted",
    events.Notice: "topic code arguments",
    events.Opened: "request features notices magic_flags earlier_effects original journaled schema",
    events.Original: "sent message_id found_key text steps",
    events.Placed: "chat_id sandbox",
    events.Recorded: "at",
    events.Referred: "key approved_before approved_on",
    events.Sent: "may_have_arrived",
    events.Started: "chat_id message_id request_id",
    events.Steps: "steps",
    request.Attachment: "name media_type base64",
    request.Request: "prompt permission_mode metadata stream chosen_key random_key tools files "
    "shape resumes",
    request.Tool: "name description parameters defaults note",
    steps.Step: "key label status duration tool_calls text timestamp",
    steps.ToolCall: "id name server input result withheld",
}
_MOVED_MODULES = {"core.turn.actions": actions, "core.turn.steps": steps}
_GONE_MODULES = ("client", "client.engine", "client.engine.brake", "engine.brake")
_CAUSES = {
    "The stream ended before the turn did.": "ended_early",
    "The connection was cut.": "connection_lost",
    "The server went silent.": "silence",
    "This key's turn has not finished.": "key_running",
    "This turn had not ended when its kernel was lost.": "kernel_lost",
}
_KINDS = {
    "a tool": actions.TOOL,
    "the plan": actions.PLAN,
    "the question": actions.QUESTION,
    "the request": actions.CONFIRM,
}
_ABOUT_ASKS = ("nobody_there", "not_again", "repair_refused")


def expect_format_1_pickles() -> None:
    """Restore the module names, class names and field orders that format 1 pickles rely on."""
    for kind, names in _PICKLED_FIELDS.items():
        _read_by_position(kind, names.split())
    vars(events)["Held"] = events.HistorySnapshot
    for name, moved in _MOVED_MODULES.items():
        sys.modules[f"niu_jupyter.{name}"] = moved
    for name in _GONE_MODULES:
        module = sys.modules.setdefault(f"niu_jupyter.{name}", ModuleType(name))
        vars(module)["Brake"] = SimpleNamespace


def _read_by_position(kind: Any, names: list[str]) -> None:
    # Current objects save their state as a dict, which tells them apart from format 1's lists.
    def get_state(self: Any) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_state(self: Any, state: list[Any] | dict[str, Any]) -> None:
        given = state if isinstance(state, dict) else dict(zip(names, state, strict=False))
        type(self).__init__(self, **given)

    kind.__getstate__ = get_state
    kind.__setstate__ = set_state


def upgraded(log: list[Event]) -> list[Event]:
    """Return a stored log with the facts that were once notices or English moved into fields."""
    topics = {event.topic for event in log if isinstance(event, Notice) and event.code}
    return [_upgraded(event, topics) for event in log]


def _upgraded(event: Event, topics: set[str]) -> Event:
    match event:
        case events.Opened(notices=notices) if any(each.topic == "gone_on" for each in notices):
            return replace(event, is_gone_on_with=True)
        case Ended(error=error) if topics or error:
            is_held_back = error and error.message.endswith("The brake held back its repair.")
            return replace(
                event,
                has_unseen_effects=event.has_unseen_effects or "nodes" in topics,
                could_not_decline=event.could_not_decline or "no_way_to_decline" in topics,
                lacks_its_repair=event.lacks_its_repair or bool(is_held_back),
            )
        case events.HistorySnapshot(library="", pause={"used": list(runs)} as pause):
            return replace(event, pause={**(pause or {}), "usage": _usage_of(runs)})
        case Notice(code="recovered", arguments={"cause": str(said)}) if " " in said:
            return replace(event, arguments={"cause": _CAUSES.get(said, ""), "detail": said})
        case Notice(code=code, arguments={"subject": str(subject)}) if code in _ABOUT_ASKS:
            at = {"at": event.arguments.get("at", "")} if code == "not_again" else {}
            return replace(event, arguments={"asks": [_ask_named(subject)], **at})
    return event


def _ask_named(subject: str) -> dict[str, Any]:
    if subject in _KINDS:
        return {"kind": _KINDS[subject], "tools": [], "connector": ""}
    if (connector := subject.removeprefix("connecting ")) != subject:
        return {"kind": actions.AUTH, "tools": [], "connector": connector}
    return {"kind": actions.TOOL, "tools": subject.split(", "), "connector": ""}


def first_digest_of_extras(asked: Request) -> str:
    """Return the digest of a request's tools, files and shape that the first journals hold."""
    tools = [(each.name, each.description, each.parameters) for each in asked.tools]
    written = json.dumps(
        [*tools, *(each.content for each in asked.files), *filter(None, [asked.shape])]
    )
    return hashlib.sha256(written.encode()).hexdigest()[:24]


def as_pydantic_ai_messages(stored: list[JsonObject]) -> list[JsonObject]:
    """Convert the AG-UI messages that format 1 holds of a model's or an agent's turn."""
    messages: list[JsonObject] = []
    names: dict[str, str] = {}
    for message in stored:
        role, content = message.get("role"), message.get("content")
        if role in ("user", "tool") and isinstance(content, list):
            content = [each.get("text") or _as_binary(each) for each in content]
        if role == "user":
            kind, parts = "request", [{"part_kind": "user-prompt", "content": content}]
        elif role == "tool":
            call_id = str(message.get("toolCallId"))
            result = {"tool_name": names.get(call_id, ""), "tool_call_id": call_id}
            outcome = "failed" if message.get("error") else "success"
            kind = "request"
            parts = [{"part_kind": "tool-return", "content": content, "outcome": outcome, **result}]
        elif role == "reasoning":
            sealed = _parsed(message.get("encryptedValue"))
            kind, parts = (
                "response",
                [{**sealed, "part_kind": "thinking", "content": content or ""}],
            )
        elif role == "assistant":
            kind, parts = "response", [{"part_kind": "text", "content": content}] * bool(content)
            for call_id, name, arguments in _calls_in(message):
                names[call_id] = name
                call = {"tool_name": name, "args": arguments, "tool_call_id": call_id}
                parts.append({"part_kind": "tool-call", **call})
        else:
            continue
        if messages and messages[-1]["kind"] == kind:
            messages[-1]["parts"] += parts
        elif parts:
            messages.append({"kind": kind, "parts": parts})
    return messages


def as_langchain_messages(stored: list[JsonObject]) -> list[JsonObject]:
    """Convert the AG-UI messages that format 1 holds of a graph's turn."""
    kinds = {"user": "human", "assistant": "ai", "tool": "tool"}
    messages = []
    for message in (each for each in stored if each.get("role") in kinds):
        content = message.get("content") or ""
        if isinstance(content, list):
            content = [each if "text" in each else _as_block(each) for each in content]
        data = {"content": content, "id": message.get("id")}
        if message["role"] == "tool":
            data["tool_call_id"] = message.get("toolCallId")
        elif calls := _calls_in(message):
            data["tool_calls"] = [{"id": i, "name": n, "args": _parsed(a)} for i, n, a in calls]
        messages.append({"type": kinds[message["role"]], "data": data})
    return messages


def _calls_in(message: JsonObject) -> list[tuple[str, str, str]]:
    made = ((call["id"], call["function"]) for call in message.get("toolCalls") or ())
    return [(call_id, function["name"], function["arguments"]) for call_id, function in made]


def _as_binary(part: JsonObject) -> JsonObject:
    source = part.get("source", {})
    data = str(source.get("value")).replace("+", "-").replace("/", "_")
    return {"kind": "binary", "data": data, "media_type": source.get("mimeType")}


def _as_block(part: JsonObject) -> JsonObject:
    source = part.get("source", {})
    kind = "file" if part.get("type") == "document" else part.get("type")
    return {"type": kind, "base64": source.get("value"), "mime_type": source.get("mimeType")}


def _parsed(written: Any) -> JsonObject:
    try:
        return dict(json.loads(written))
    except (ValueError, TypeError):
        return {}


def _usage_of(runs: list[Any]) -> JsonObject:
    """Return the sum of what a deferred turn's runs have used, under today's names."""
    names = {"inputTokens": "prompt_tokens", "outputTokens": "completion_tokens", "cost": "cost"}
    used = (each for each in runs if isinstance(each, dict))
    total = summed({ours: run[name] for name, ours in names.items() if name in run} for run in used)
    tokens = total.get("prompt_tokens", 0) + total.get("completion_tokens", 0)
    return total | ({"total_tokens": tokens} if tokens else {})


def code_runs_in(state: TurnState) -> list[CodeRun]:
    """Return a turn's runs of code. An older turn has only the calls that completed."""
    if state.code_runs:
        return state.code_runs
    rows = (row for row in state.steps.rows if row.status == "completed")
    runs = []
    for call in (call for row in rows for call in row.tool_calls if call.code):
        code = call.code or ""
        try:
            nodes = list(ast.walk(ast.parse(code)))
        except (SyntaxError, ValueError, RecursionError):
            continue
        made = sorted({n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store})
        words = tuple(sorted(set(re.findall(r"\w+", code))))  # it may have changed any of them
        runs.append(CodeRun(call.digest, code, (Statement(code, words, words),), made=tuple(made)))
    return runs
