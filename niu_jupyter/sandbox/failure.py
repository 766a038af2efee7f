"""The ways in which the sandbox itself can fail."""

from typing import Any


class TurnFailure(Exception):
    """Ends a turn with one of the documented error codes."""

    def __init__(self, code: str, message: str, outage: str = "", stored: bool = False) -> None:
        super().__init__(message)
        self.code, self.message, self.outage = code, message, outage
        self.stored = stored  # the answer was saved all the same, so a replay finds it

    def body(self) -> dict[str, Any]:
        body = {"code": self.code, "message": self.message, "retryable": False}
        if self.outage:
            body["details"] = {
                "schema_version": 1,
                "service": "sandbox",
                "failure_kind": self.outage,
                "operation_outcome": "unknown",
                "retry_action": "check_status",
            }
        return body


class SettingError(ValueError):
    """The sandbox cannot start as it was asked to. The message names the fix."""
