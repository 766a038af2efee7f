"""What a check has found, and whose fault a failure is."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ..core.errors import ServiceError

_SERVERS_OWN = ("server_error", "rate_limited", "silence", "connection_lost", "turn_lost")
_HEADER = re.compile(r"(?i)\bheader\b|\bx-\w")


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    "FAILED" means that a setting or a guess of ours is wrong, and "SERVER" that the server failed.
    """

    check: str
    outcome: Literal["ok", "FAILED", "SERVER", "unchecked"]
    detail: str = ""
    reply: str = ""  # the start of the server's reply, for a failed check


def judged(check: str, passed: bool, problem: str, settings: str) -> Finding:
    """Return an "ok" finding if the check passed, or else a failed one."""
    return Finding(check, "ok") if passed else failed(check, problem, settings)


def failed(check: str, problem: str, settings: str) -> Finding:
    """Return a failed finding that states the problem and the settings to change."""
    return Finding(check, "FAILED", f"{problem} Change {settings}.")


def of_server(check: str, problem: str) -> Finding:
    """Return a finding that blames the server, not a setting."""
    return Finding(check, "SERVER", f"The server failed, and no setting is shown wrong. {problem}")


def of_error(check: str, error: ServiceError, call: str, reading: str) -> Finding:
    """Turn an error into a finding that names its likely cause.

    `call` is the request that failed, and `reading` names the settings used to read its reply.
    """
    if error.code in _SERVERS_OWN:
        return of_server(check, f"{error.code}: {error.message}")
    if error.code in ("redirect", "too_large"):
        return Finding(check, "FAILED", f"{error.message} {error.advice}")
    if error.status and _HEADER.search(error.message.partition("(")[2]):
        finding = failed(check, error.message, "extra_headers or headers.auth")
        return (
            replace(finding, detail=f"{finding.detail} {error.advice}")
            if error.status == 401
            else finding
        )
    if error.status == 401 or error.cause == "no_key":
        return Finding("auth", "FAILED", f"{error.message} {error.advice}")
    if error.status == 403:
        return failed("auth", error.message, "the key, headers.auth or extra_headers")
    if error.status is None and not error.may_have_landed:
        return failed("connection", str(error), "base_url")
    if error.code == "rejected":
        return failed(check, error.message, f"bodies.{call} or the send table")
    if error.code == "bad_reply":
        return failed(check, error.message, reading)
    return failed(check, error.message, f"base_url or paths.{call}")
