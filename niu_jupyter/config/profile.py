"""One server, and everything that is needed to talk to it safely."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..core.chat.identity import KERNEL
from ..core.errors import ConfigError, not_set_up, suggest
from ..core.secrets import Secret, quoted
from ..runtime.network import checked_address, require_encryption
from .local import Local
from .overrides import wire_from
from .wire import DEFAULTS, Wire

ONLY_FOR_A_MODEL = (
    "Instructions, settings, deps and price are for a model or an agent in the kernel, and a "
    "server has its own. Name a model, or remove them."
)


@dataclass(frozen=True)
class SandboxSetup:
    """The settings of the built-in sandbox: the model behind it, and its library folder."""

    model_url: str = field(repr=False)  # not checked yet, so it may hold a password
    model: str
    model_key: Secret
    library: Path | None
    allow_http: bool


@dataclass(frozen=True)
class Profile:
    """The resolved settings for reaching one server, model or in-process agent."""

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
    local: Local | None = None  # if this is set, base_url is the address of its model
    agent_version: str = ""
    by_default: bool = field(default=False, compare=False)  # the sandbox, used as a fallback

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def server(self) -> tuple[str, str, str]:
        """The server's identity. Two profiles with the same value reach the same chats."""
        if local := self.local:
            return self.base_url, KERNEL, local.variable or local.model
        return self.base_url, self.protocol, self.agent

    @property
    def price(self) -> tuple[float, float] | None:
        return self.local.price if self.local else None

    @property
    def title(self) -> str:
        """Where a turn goes, in words."""
        if self.local:
            return self.local.title + (f" at {self.base_url}" if self.base_url else "")
        return self.source if self.sandbox else self.base_url

    @property
    def unused_agent(self) -> str:
        """A warning if an agent is set but the protocol never sends its name, or else ""."""
        if not self.agent or self.sandbox or "{agent}" in "".join(self.wire.paths.values()):
            return ""
        return 'An agent is set, but this protocol names none: you may need protocol = "ndjson".'

    def trusts_image(self, url: str) -> bool:
        """Return whether a browser may load this image without the user clicking first."""
        if re.fullmatch(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/=]+", url):
            return True
        # Strict on purpose: a browser and urlsplit disagree on where odd addresses point.
        match = re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?(/\S*)?", url, re.I)
        if not match:
            return False
        host = match[1].lower()
        port = match[2] or ""
        return host in self.image_hosts or host + port in (self.host.lower(), *self.image_hosts)


def build(name: str, source: str, key: str | None, settings: dict[str, Any]) -> Profile:
    """Validate settings and make a profile of them. `source` says where they came from."""
    settings = {setting: value for setting, value in settings.items() if setting != "key_env"}
    local = Local(*(settings.pop(each, "") for each in ("model", "instructions")))
    if local.model:
        settings |= {"local": local, "protocol": "ag-ui", "agent": ""}
    elif local.instructions:
        raise ConfigError(ONLY_FOR_A_MODEL)
    protocol = (given := settings.pop("protocol", "sse")).lower()
    if protocol not in DEFAULTS:
        raise ConfigError(f"Unknown protocol {quoted(given)}. {suggest(protocol, DEFAULTS)}")
    if protocol == "ag-ui" and "sandbox" in settings:
        raise not_set_up(
            "The sandbox does not speak AG-UI. Give a server's address: %niu connect URL "
            "--protocol ag-ui, or NIU_BASE_URL."
        )
    if protocol == "ag-ui" and settings.get("base_url", "").strip().endswith("/"):
        settings["paths"] = {"turn": "/", **settings.get("paths", {})}  # it is the whole address
    wire = wire_from(protocol, settings)
    address = settings.pop("base_url", "")
    secret = checked_key(key)
    if address:
        address = checked_address(address)
        if secret and not settings.get("allow_http"):
            require_encryption(address)
        if "{agent}" in wire.paths.get("turn", "") and not settings.get("agent"):
            raise ConfigError("NDJSON needs an agent. Set NIU_AGENT, or agent in the profile.")
    # SSE pings every 15 s. NDJSON has no pings, so a slow tool looks like silence.
    settings.setdefault("idle_timeout", 45 if protocol == "sse" else 300)
    return Profile(name, source, address, secret, protocol, wire, **settings)


def checked_key(key: str | None) -> Secret | None:
    """Return the key as a Secret, or None if it is empty. Refuse one that no header can carry."""
    secret = Secret((key or "").strip())
    if not re.fullmatch(r"[ -~]*", secret.value):
        raise ConfigError("The key holds a character that no header can carry. Copy it again.")
    return secret if secret.value else None
