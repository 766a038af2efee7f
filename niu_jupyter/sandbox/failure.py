"""The ways in which the sandbox itself can fail."""

from typing import Any

from ..core.errors import UsageError


class TurnFailure(Exception):
    """Ends a turn with one of the documented error codes."""

    def __init__(self, code: str, message: str, outage: str = "", stored: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.outage = outage
        self.stored = stored  # the answer was saved all the same, so a replay finds it
        self.did_nothing = False  # no tool was called, so the turn can be asked again

    def body(self) -> dict[str, Any]:
        body = {"code": self.code, "message": self.message, "retryable": self.did_nothing}
        if self.outage:
            body["details"] = {
                "schema_version": 1,
                "service": "sandbox",
                "failure_kind": self.outage,
                "operation_outcome": "not_started" if self.did_nothing else "unknown",
                "retry_action": "retry" if self.did_nothing else "check_status",
            }
        return body


class SettingError(UsageError):
    """The sandbox cannot start as it was asked to. The message names the fix."""
