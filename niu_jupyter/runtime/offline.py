"""NIU_OFFLINE, under which no server is contacted."""

import os

from ..core.errors import ServiceError


def reason() -> str:
    """Why nothing may be sent, or "" if it may."""
    is_set = os.environ.get("NIU_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")
    return "NIU_OFFLINE is set, so no server is contacted. Unset it to ask." if is_set else ""


def not_recorded(message: str) -> ServiceError:
    return ServiceError("not_recorded", message, may_have_landed=False)
