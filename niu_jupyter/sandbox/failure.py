"""The ways in which the sandbox itself can fail."""

from typing import Any

from ..core.errors import UsageError


class TurnFailure(Exception):
    """An error that ends a turn with one of the documented error codes.

    `outage` names the kind of failure, where the cause is a service behind the sandbox.
    """

    def __init__(self, code: str, message: str, outage: str = "", stored: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.outage = outage
        self.stored = stored  # the answer was saved all the same, so a replay finds it
        self.did_nothing = False  # no tool was called, so the turn can be asked again

    def body(self) -> dict[str, Any]:
        """Return the error as it is sent to the client, with whether a retry is safe."""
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
    """A wrong setting, or a port or folder that cannot be used. The message names the fix."""
