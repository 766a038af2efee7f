"""One server, and everything that is needed to talk to it safely."""

import ipaddress
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...core.errors import ConfigError, suggest
from ...core.secrets import Secret
from .config_file import known_names
from .wire import DEFAULTS, Wire

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class SandboxSetup:
    model_url: str = field(repr=False)  # not checked yet, so it may hold a password
    model: str
    model_key: Secret
    library: Path | None
    allow_http: bool


@dataclass(frozen=True)
class Profile:
    name: str  # "" where the address did not come from the file
    source: str
    base_url: str  # "" until a sandbox has started
    key: Secret | None
    protocol: str
    wire: Wire
    idle_timeout: float
    agent: str = ""
    confirmed: bool = False
    allow_http: bool = False
    ca_bundle: Path | None = None
    image_hosts: tuple[str, ...] = ()
    connect_timeout: float = 10
    reply_timeout: float = 600
    cancel_timeout: float = 5
    recovery_timeout: float = 120
    sandbox: SandboxSetup | None = None
    by_default: bool = field(default=False, compare=False)  # nobody chose the sandbox

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    def trusts_image(self, url: str) -> bool:
        """Whether a browser may fetch this with no click."""
        if re.fullmatch(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/=]+", url):
            return True
        # Strict on purpose: a browser and urlsplit disagree on where odd addresses point.
        match = re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?(/\S*)?", url, re.I)
        if not match:
            return False
        host, port = match[1].lower(), match[2] or ""
        return host in self.image_hosts or host + port in (self.host.lower(), *self.image_hosts)


def build(name: str, source: str, key: str | None, settings: dict[str, Any]) -> Profile:
    settings = {setting: value for setting, value in settings.items() if setting != "key_env"}
    protocol = settings.pop("protocol", "sse").lower()
    if protocol not in DEFAULTS:
        raise ConfigError(f"Unknown protocol {protocol!r}. {suggest(protocol, DEFAULTS)}")
    wire = _wire(protocol, settings)
    address, secret = settings.pop("base_url", ""), checked_key(key)
    if address:
        address = checked_address(address, bool(secret), settings.get("allow_http", False))
        if "{agent}" in wire.paths.get("turn", "") and not settings.get("agent"):
            raise ConfigError("NDJSON needs an agent. Set NIU_AGENT, or agent in the profile.")
    # SSE pings every 15 s. NDJSON has no pings, so a slow tool looks like silence.
    settings.setdefault("idle_timeout", 45 if protocol == "sse" else 300)
    return Profile(name, source, address, secret, protocol, wire, **settings)


def is_loopback(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_key(key: str | None) -> Secret | None:
    secret = Secret((key or "").strip())
    if not re.fullmatch(r"[ -~]*", secret.value):
        raise ConfigError("The key holds a character that no header can carry. Copy it again.")
    return secret if secret.value else None


def checked_address(address: str, has_key: bool, allow_http: bool) -> str:
    # The address is never quoted back, because a wrong one may hold a key.
    try:
        parts = urlsplit(address.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\\]", address.strip()):
        raise ConfigError("The server's address must look like https://host/path.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ConfigError("The address must hold no password, ? or #. Give the key on its own.")
    if has_key and parts.scheme == "http" and not allow_http and not is_loopback(address.strip()):
        raise ConfigError(
            f"The key would travel to {parts.hostname} unencrypted. Use https, or set "
            "allow_http = true in a profile."
        )
    return parts.geturl().rstrip("/")


def _wire(protocol: str, settings: dict[str, Any]) -> Wire:
    """Takes the wire's tables out of the settings."""
    tables = {}
    for table, defaults in DEFAULTS[protocol].items():
        overrides = known_names(settings.pop(table, {}), defaults, f"{table} (for {protocol})")
        for name, value in overrides.items():
            if not isinstance(value, str) or not (value or name == "auth_scheme"):
                raise ConfigError(f"{table}.{name} must be text in quotes.")
            if table == "paths":
                _check_path(name, value, defaults[name])
        tables[table] = {**defaults, **overrides}
    extra_headers, extra_body = settings.pop("extra_headers", {}), settings.pop("extra_body", {})
    for name in [*extra_headers, *filter(None, tables["headers"].values())]:
        value = extra_headers.get(name, "")
        sendable = isinstance(value, str) and re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value)
        if not _HEADER_NAME.fullmatch(name) or not sendable:
            raise ConfigError(f"The header {name!r} needs a plain ASCII name and value, in quotes.")
    try:
        json.dumps(extra_body, allow_nan=False)
    except (TypeError, ValueError):
        raise ConfigError("extra_body must hold JSON values. Put dates in quotes.") from None
    return Wire(**tables, extra_headers=extra_headers, extra_body=extra_body)


def _check_path(name: str, path: str, default: str) -> None:
    allowed = {"{agent}", *re.findall(r"\{\w+\}", default)}
    if not re.fullmatch(r"/[!-~]*", path) or not allowed.issuperset(re.findall(r"\{.*?\}", path)):
        raise ConfigError(
            f"paths.{name} must start with / and may use only {', '.join(sorted(allowed))}."
        )
