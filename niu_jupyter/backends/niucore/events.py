"""Reads NiuCore's payloads into our events. Unknown fields and odd shapes break nothing."""

from dataclasses import replace
from typing import Any

from ...config.wire import Wire
from ...core.calls.actions import AUTH, PLAN, QUESTION, TOOL, Ask
from ...core.calls.steps import Step, ToolCall
from ...core.errors import NextStep, ServiceError
from ...core.text import one_line
from ...core.turn.events import Ended, Started, Status
from ..payloads import identifier, mapping, records, text, unreadable

_ERRORS: dict[str, tuple[str, NextStep | None]] = {
    "turn_timeout": ("The turn ran past the service's deadline; a smaller task may fit.", None),
    "upstream_error": ("The service or its model provider failed.", None),
    "persistence_failed": ("The turn finished, but the service may not have saved it.", "replay"),
    "outcome_unknown": (
        "The service does not know what it stored. It repairs that itself, so give it a moment.",
        "replay",
    ),
    "idempotency_outcome_unknown": (
        "Another run closed this turn, or its result was never written.",
        "replay",
    ),
}
_FINAL: dict[str, Status] = {
    **dict.fromkeys(("completed", "complete", "finished", "done", "ok"), "completed"),
    **dict.fromkeys(("success", "succeeded"), "completed"),
    **dict.fromkeys(("cancelled", "canceled"), "cancelled"),
    **dict.fromkeys(("failed", "error"), "failed"),
}
_TOOL_FIELDS = {"tool_use_id", "name", "server", "input"}


def started(data: dict[str, Any]) -> Started:
    """Read the payload of `message.start`."""
    return Started(
        chat_id=text(data.get("chat_id")) or None,
        message_id=identifier(data.get("message_id")),
        request_id=text(data.get("request_id")) or None,
    )


def steps(data: dict[str, Any]) -> tuple[Step, ...]:
    """Read the steps that a payload lists, with their tool calls."""
    return tuple(
        Step(
            key=text(step.get("key") or step.get("label")),
            label=text(step.get("label")),
            status=text(step.get("status")).lower(),
            duration=_milliseconds(step.get("duration")),
            tool_calls=tuple(map(_tool_call, records(step.get("tool_calls")))),
            text=text(step.get("text")),
            timestamp=text(step.get("timestamp")),
        )
        for step in records(data.get("steps"))
    )


def in_milliseconds(data: dict[str, Any], wire: Wire) -> dict[str, Any]:
    """Convert the steps' durations in place, if the server gives seconds, and return the data."""
    if wire.values["duration_unit"] == "s":
        for step in records(data.get("steps")):
            if seconds := _milliseconds(step.get("duration")):
                step["duration"] = seconds * 1000
    return data


def ended(status: Status, data: dict[str, Any]) -> Ended:
    """Read a turn's final payload as an end with this status."""
    return Ended(
        status,
        text=None if data.get("content") is None else text(data["content"]),
        chat_id=text(data.get("chat_id")) or None,
        message_id=identifier(data.get("id")),
        steps=steps(data),
        sources=records(data.get("sources")),
        usage=mapping(data.get("usage")),
        metadata=mapping(data.get("metadata")),
        anonymization=data.get("anonymization"),
    )


def is_final(row: dict[str, Any]) -> bool:
    """Return whether a row of the history is a turn that has ended.

    A row is written while its turn still runs, and its usage may then be zero or partial.
    """
    if status := text(row.get("status")).lower():
        return status in _FINAL
    usage = mapping(row.get("usage"))
    counted = all(usage.get(name) for name in ("completion_tokens", "total_tokens"))
    return counted or bool(row.get("error"))


def stored_result(row: dict[str, Any], wire: Wire) -> Ended:
    """Read a turn's result from JSON: that of the synchronous call, a replay or the history."""
    content = wire.get(row, "content")
    if content is None and "code" in row:
        return Ended("failed", error=error(row))
    if content is None and not (row.get("usage") or is_final(row)):
        raise unreadable("The reply holds no answer.", "Check read.content in the profile.")
    if not isinstance(content, str | None):
        raise unreadable("The reply's answer is not text.", "Check read.content in the profile.")
    status = _FINAL.get(text(row.get("status")).lower() or "completed")
    row = {**row, "content": content, "id": wire.get(row, "id")}
    if row.get("error") or status == "failed":
        return replace(ended("failed", row), error=error(mapping(row.get("error"))))
    if status is None:
        raise ServiceError("conflict", "The turn has not finished.", "Wait.", next_step="replay")
    return ended(status, row)


def error(data: dict[str, Any]) -> ServiceError:
    """Read an error's payload, and add what its code means and what to do next."""
    code = one_line(text(data.get("code")), 80) or "unknown_error"
    meaning, next_step = _ERRORS.get(code, ("This client does not know the code.", None))
    details = mapping(data.get("details"))
    return ServiceError(
        code,
        one_line(text(data.get("message")), 2000).rstrip(".") + "." if data.get("message") else "",
        meaning,
        retryable=data.get("retryable") is True,
        next_step=next_step,
        request_id=text(details.get("request_id")) or None,
        details=details,
    )


def ask(data: dict[str, Any], wire: Wire) -> Ask:
    """Read the payload of `message.action_required`. What is not understood goes in `rest`."""
    kind = text(data.get("kind"))
    payload = data.get("payload")
    whole = Ask(data.get("action_id"), kind, payload, rest=payload)
    if not isinstance(payload, dict):
        return whole
    rest = dict(payload)

    def take(name: str, shape: Any) -> Any:
        value = wire.get(payload, name)
        if not isinstance(value, shape):
            return None
        rest.pop(wire.read[name], None)
        return value

    found: dict[str, Any] = {}
    if kind == TOOL:
        tools = payload.get("tools")
        named = [tool for tool in records(tools) if isinstance(tool.get("name"), str)]
        # With one tool unread, an allow list could approve what it does not name.
        if named and named == tools:
            found = {"tools": tuple(map(_tool_call, named))}
            if all(tool.keys() <= _TOOL_FIELDS for tool in named):
                del rest["tools"]
    elif kind == PLAN:
        plan = take("plan", str | list) or ""
        if isinstance(plan, list):
            plan = "\n".join(f"{number}. {text(item)}" for number, item in enumerate(plan, 1))
        found = {"plan": plan}
    elif kind == QUESTION:
        found = {
            "message": take("question", str) or "",
            "schema": take("schema", dict),
            "url": take("url", str) or "",
        }
    elif kind == AUTH:
        found = {"connector": take("connector", str) or text(payload.get("server"))}
    return replace(whole, **found, rest=rest or None)


def _tool_call(data: dict[str, Any]) -> ToolCall:
    return ToolCall(
        id=text(data.get("tool_use_id")) or None,
        name=text(data.get("name")),
        server=text(data.get("server")),
        input=data.get("input"),
    )


def _milliseconds(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None
