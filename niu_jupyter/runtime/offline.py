"""Offline mode: while NIU_OFFLINE is set, no server is contacted."""

import os

from ..core.errors import ServiceError


def reason() -> str:
    """Return the message that explains why nothing may be sent, or "" if sending is allowed."""
    is_set = os.environ.get("NIU_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")
    return "NIU_OFFLINE is set, so no server is contacted. Unset it to ask." if is_set else ""


def not_recorded(message: str) -> ServiceError:
    """Return the error for a turn that has no recorded answer and may not be sent."""
    return ServiceError("not_recorded", message, may_have_landed=False)
