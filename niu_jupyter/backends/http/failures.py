"""Names the cause and the fix of each way in which a request can fail."""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from ...config.profile import Profile
from ...core import limits
from ...core.errors import ServiceError
from ...core.secrets import MASK, masked
from ...core.text import one_line
from ...runtime.network import is_loopback
from .. import payloads

_STATUSES = {
    401: ("unauthorized", "The server did not accept the key", "Check the key (%niu connect)."),
    403: ("forbidden", "The key may not do this", "If the key is right, ask its admin for access."),
    404: ("not_found", "No such chat or path", "Check the chat id, the address and paths.{call}."),
    405: ("not_found", "The path takes no such request", "Check the address and paths.{call}."),
    407: ("proxy_error", "The proxy wants a login", "Put it in HTTPS_PROXY, or set NO_PROXY."),
    409: ("conflict", "This is already running or settled", "Wait, then read %niu history."),
    413: (
        "too_large",
        "The server or a proxy before it takes no request this large",
        "Send less, or smaller files, in a new chat (--new). Or have its limit raised.",
    ),
    422: (
        "rejected",
        "The server refused the request's body",
        "Check the profile's send table, values and bodies.{call}.",
    ),
    429: ("rate_limited", "Too many requests", "Wait a little, then try again."),
}
_KEYED_CALLS = ("stream", "send")
_MAY_FOLLOW_THE_WORK = (302, 303)  # the other redirects ask for the same request elsewhere
_REDIRECT = ("redirect", "The server redirects, and a key never follows", "Set the final address.")
_SERVER = ("server_error", "The server or a gateway before it failed", "Try later.")
_FIELDS_FIX = "Check the profile's send table, bodies.{call} and extra_headers."
_OTHER = ("rejected", "The server refused the request", _FIELDS_FIX)


def from_status(response: httpx.Response, body: bytes, call: str, profile: Profile) -> ServiceError:
    """Return the error for an HTTP status, with its fix and whether the server may have acted."""
    status = _usual_status(response.status_code, call, profile)
    general = _REDIRECT if status < 400 else _OTHER if status < 500 else _SERVER
    code, cause, fix = _STATUSES.get(status, general)
    lacks_a_key = status in (401, 403) and not profile.key
    if lacks_a_key:
        where = "Add key_env to the profile" if profile.name else "Set NIU_API_KEY"
        cause = "The server wants a key, and none was sent"
        fix = f"{where}, or run %niu connect."
    elif status in (401, 403):
        went = _how_the_key_went(profile)
        fix = f"{fix} {went}" if status == 401 else f"{went} {fix}"
    if code == "redirect" and (target := _target(response, profile)):
        cause = f"The server redirects to {target}, and a key never follows"
        fix = "If that is the API, set base_url, or paths.{call}, to lead there."
    if status in _MAY_FOLLOW_THE_WORK:
        fix = f"{fix} A server can send this status after it has acted, so check that first."
    if status == 422 and call in _KEYED_CALLS:
        fix = (
            "Check the profile's send table and bodies.{call}; "
            "a key cannot be used again for another prompt."
        )
    if code == "not_found" and profile.unused_agent:
        fix = f"{fix} {profile.unused_agent}"
    if status in (404, 405, 422) and call in ("new_chat", "turn") and not profile.confirmed:
        fix = f"{fix} If it speaks another protocol, %niu doctor finds which."
    if status == 404 and profile.sandbox:
        fix = "A restart empties the sandbox."
    said = body.decode("utf-8-sig", "replace")
    reply = {}
    if len(body) > limits.ERROR_BODY_BYTES:
        said = f"(a body past the limit of {limits.ERROR_BODY_BYTES:,} bytes)"
    elif said.lstrip().startswith("<"):
        said = "(an HTML page)"
    with suppress(ServiceError):
        reply = payloads.mapping(payloads.cleaned(payloads.parse(said, "")))
    inner = payloads.mapping(reply.get("error"))
    quoted = [inner.get("message"), *map(reply.get, ("message", "detail", "error")), said]
    said = _quotable(payloads.text(next(filter(None, quoted), "")), profile)
    details = payloads.mapping(payloads.mapping(reply.get("meta")).get("error_details"))
    landed = status >= 500 or status in (*_MAY_FOLLOW_THE_WORK, 408, 409)
    landed |= details.get("operation_outcome") == "unknown"
    stated = details.get("retryable")
    return ServiceError(
        code,
        f"{cause} (HTTP {response.status_code}{f': {said}' if said else ''}).",
        fix.replace("{call}", call),
        retryable=stated if isinstance(stated, bool) else not landed,
        may_have_landed=landed,
        next_step="new_chat" if status == 413 else None,
        request_id=payloads.text(details.get("request_id"))
        or masked(response.headers.get("x-request-id", ""))
        or None,
        details=details,
        status=status,
        retry_after=_retry_after(response) if status == 429 else None,
        cause="no_key" if lacks_a_key else "",
    )


def _how_the_key_went(profile: Profile) -> str:
    header = profile.wire.headers["auth"]
    scheme = profile.wire.headers["auth_scheme"]
    prefix = f"{scheme} " if scheme else ""
    went = f'It went as "{header}: {prefix}KEY".'
    if scheme and header.lower() != "authorization":
        return f'{went} If the server wants the key alone, set headers.auth_scheme = "".'
    return f"{went} For another form, set headers.auth and headers.auth_scheme in the profile."


def _target(response: httpx.Response, profile: Profile) -> str:
    """Return where a redirect leads, without its query, which may hold a token."""
    return _quotable(re.split("[?#]", response.headers.get("location", ""))[0], profile)


def _usual_status(status: int, call: str, profile: Profile) -> int:
    """Translate a server's own statuses for a repeated idempotency key into 409 and 422."""
    values = profile.wire.values if call in _KEYED_CALLS else {}
    usual = {values.get("status_other_body"): 422, values.get("status_running"): 409}
    return usual.get(status, status)


def not_the_api(content_type: str, call: str) -> ServiceError:
    """Return the error for a reply of the wrong content type, such as a login page."""
    what = "an HTML page" if "html" in content_type else one_line(masked(content_type), 60)
    return ServiceError(
        "not_the_api",
        f"The server answered with {what or 'no content type'} in place of the API.",
        f"Check the address and paths.{call}; a login page means a proxy or VPN is in the way.",
    )


def from_transport(error: Exception, profile: Profile, proxied: bool) -> ServiceError:
    """Return the error for a connection that failed, was cut or went silent."""
    host = profile.host
    causes = list(_causes(error))
    if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            fix = "If it is only slow, raise idle_timeout or reply_timeout in the profile."
            return ServiceError("silence", "The server went silent.", fix)
        return ServiceError("connection_lost", "The connection was cut.")

    tls = next((cause for cause in reversed(causes) if isinstance(cause, ssl.SSLError)), None)
    if tls:
        reason = getattr(tls, "verify_message", None) or getattr(tls, "reason", None)
        reason = reason or "it closed the connection during the handshake"
        code = "tls_error"
        cause = f"No secure connection to {host} ({reason})."
        fix = "Check http against https. For a company's own CA, set ca_bundle in the profile."
        if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            fix = "It seems to speak plain HTTP: start the address with http://."
    elif proxied:
        code = "proxy_error"
        cause = f"The proxy did not connect us to {host}."
        fix = "Check HTTPS_PROXY and HTTP_PROXY, or list the host in NO_PROXY."
    elif any(isinstance(cause, socket.gaierror) for cause in causes):
        code = "dns_error"
        cause = f"The name {host} was not found."
        fix = "Check the address's spelling, and your network or VPN."
    elif isinstance(error, httpx.ConnectTimeout):
        code = "connect_timeout"
        cause = f"{host} did not answer."
        fix = "Check your network or VPN, or raise connect_timeout in the profile."
        if profile.base_url.startswith("https"):  # a plain server may wait out the handshake
            plain = "If it speaks plain HTTP, start the address with http://."
            fix = plain if is_loopback(profile.base_url) else f"{plain} {fix}"
    else:
        code = "connection_refused"
        cause = f"Nothing accepts connections at {host}."
        fix = "Check the address and port, and that the server is running."
    return ServiceError(code, cause, fix).before_any_effect()


def _quotable(said: str, profile: Profile) -> str:
    # Masked before it is cut, and here even a short key goes: errors are where keys get quoted.
    if profile.key and len(profile.key.value) > 3:
        said = said.replace(profile.key.value, MASK)
    return one_line(masked(said), 300).rstrip(".")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(response: httpx.Response) -> float | None:
    """Return the seconds that the Retry-After header asks for, or None."""
    value = response.headers.get("retry-after", "").strip()
    try:
        if value[:1].isdigit():
            return float(value)
        moment = parsedate_to_datetime(value)  # the asctime form names no zone, and means UTC
        return max(
            0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        )
    except (TypeError, ValueError):
        return None
