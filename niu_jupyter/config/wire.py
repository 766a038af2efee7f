"""The protocol details that a profile can override.

docs/reference/wire.md marks the defaults that are guesses.
A field's name may hold dots, which reach into nested objects.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

_AUTH = {"auth": "Authorization", "auth_scheme": "Bearer"}
_HISTORY = {
    "data": "data",
    "next_cursor": "meta.next_cursor",
    "messages": "messages",
    "id": "id",
    "role": "role",
    "content": "content",
    "created_at": "created_at",
    "usage": "usage",
}
_ROWS = {"user": "user", "history_order": "oldest_first"}
CHOICES = {"history_order": ("oldest_first", "newest_first"), "duration_unit": ("ms", "s")}
SSE_EVENTS = ("start", "delta", "step", "action_required", "completed", "cancelled", "error")
DECISION_CALLS = ("approve_tool", "respond_plan", "respond_elicitation", "cancel_auth")

DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "sse": {
        "paths": {
            "new_chat": "/chats",
            "stream": "/chats/{chat_id}/messages/stream",
            "send": "/chats/{chat_id}/messages",
            "history": "/chats/{chat_id}/messages",
            "cancel": "/chats/{chat_id}/cancel",
            "approve_tool": "/chats/{chat_id}/actions/approve-tool",
            "respond_plan": "/chats/{chat_id}/actions/respond-plan",
            "respond_elicitation": "/chats/{chat_id}/actions/respond-elicitation",
            "cancel_auth": "/chats/{chat_id}/actions/cancel-auth",
        },
        "headers": {**_AUTH, "idempotency": "Idempotency-Key"},
        "send": {
            "content": "content",
            "permission_mode": "permission_mode",
            "metadata": "metadata",
            "metadata_key": "idempotency_key",
            "message_id": "message_id",
            "action_id": "action_id",
            "approved": "approved",
            "feedback": "feedback",
            "action": "action",
            "form": "content",
            "free_text": "text",
            "cursor": "cursor",
        },
        "read": {
            **_HISTORY,
            "new_chat_id": "id",
            "delta": "text",
            "plan": "plan",
            "question": "message",
            "schema": "requestedSchema",
            "url": "url",
            "connector": "connector",
            "metadata": "metadata",
            "status": "status",
            "error": "error",
        },
        "values": {
            **_ROWS,
            **{f"event_{name}": f"message.{name}" for name in SSE_EVENTS},
            "approved": True,
            "rejected": False,
            "accept": "accept",
            "decline": "decline",
            "manual": "manual",
            "duration_unit": "ms",
            "status_running": 409,
            "status_other_body": 422,
        },
    },
    "ndjson": {
        "paths": {"turn": "/agents/{agent}/messages", "history": "/chats/{chat_id}/messages"},
        "headers": _AUTH,
        "send": {
            "content": "content",
            "chat_id": "chat_id",
            "stream": "stream",
            "cursor": "cursor",
        },
        "read": {
            **_HISTORY,
            "type": "type",
            "chat_id": "chat.id",
            "delta": "text",
            "thinking": "text",
            "call_id": "id",
            "call_name": "name",
            "call_input": "input",
            "result_id": "id",
            "result": "result",
            "image": "url",
            "error": "message",
            "sources": "sources",
        },
        "values": _ROWS,
    },
    "ag-ui": {"paths": {"turn": ""}, "headers": _AUTH, "send": {}, "read": {}, "values": {}},
}


@dataclass(frozen=True)
class Wire:
    """How one server spells its protocol: its paths, headers, field names and values.

    `send` maps our name for a field to the server's name in requests, and `read` does so for
    replies.
    """

    paths: Mapping[str, str]
    headers: Mapping[str, str]
    send: Mapping[str, str]
    read: Mapping[str, str]
    values: Mapping[str, Any] = field(default_factory=dict)
    bodies: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)  # by call
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def key_fields(self) -> tuple[str, str]:
        """The idempotency key's metadata field, and a fallback if the user's metadata has it."""
        name = self.send.get("metadata_key", "")
        return name, f"niu_{name}"

    def path(self, name: str, **values: str) -> str:
        """Return the path of a call, with its placeholders filled in and URL-escaped."""
        path = self.paths[name]
        for placeholder, value in values.items():
            segment = quote(value, safe="", errors="replace")
            if not segment.strip("."):
                segment = segment.replace(".", "%2E")  # ".." would climb out of the path
            path = path.replace(f"{{{placeholder}}}", segment)
        return path

    def body(self, call: str, **values: Any) -> dict[str, Any]:
        """Build a request body. None values are omitted, and `values` override profile extras."""
        body = deepcopy(_merged(self.extra_body, self.bodies.get(call, {})))
        for name, value in values.items():
            if value is not None:
                *parents, leaf = self.send[name].split(".")
                target = body
                for parent in parents:
                    if not isinstance(target.get(parent), dict):
                        target[parent] = {}
                    target = target[parent]
                target[leaf] = value
        return body

    def get(self, value: Any, name: str) -> Any:
        """Return the field that we call `name` from a server's JSON, or None if it is missing."""
        for part in self.read[name].split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def role(self, row: Any) -> str:
        """Return a history row's role in lower case, with the server's word for "user" mapped."""
        said = self.get(row, "role")
        role = "" if said is None else str(said).lower()
        return "user" if role == str(self.values.get("user", "user")).lower() else role

    def unwrapped(self, reply: Any) -> Any:
        """Return a JSON reply's payload, removing the `data` envelope if there is one."""
        inner = self.get(reply, "data")
        return inner if isinstance(inner, dict | list) else reply


def _merged(base: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in more.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merged(base[name], value) if both_tables else value
    return merged
