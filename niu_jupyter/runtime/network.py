"""The rules for reaching another machine: its address, the proxy and the certificates."""

import re
import ssl
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..core.errors import ConfigError


def checked_address(address: str) -> str:
    """Validate a server's address, and return it without a trailing slash.

    The ConfigError for an invalid address never quotes it, because it may hold a key.
    """
    try:
        parts = urlsplit(address.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid and "://" not in address:
        raise ConfigError(
            "The server's address has no scheme. It must look like https://host/path."
        )
    if not valid or re.search(r"[\s\\\x00-\x1f\x7f]", address.strip()):
        raise ConfigError("The server's address must look like https://host/path.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ConfigError("The address must hold no password, ? or #. Give the key on its own.")
    return parts.geturl().rstrip("/")


def require_encryption(address: str, key_name: str = "The key") -> None:
    """Raise ConfigError if a key for this address would cross a network as plain text."""
    parts = urlsplit(address)
    if parts.scheme == "http" and not is_loopback(address):
        raise ConfigError(
            f"{key_name} would travel to {parts.hostname} unencrypted. Use https, or set "
            "allow_http = true in a profile."
        )


def is_loopback(address: str) -> bool:
    """Return whether the address is on this machine: localhost or a loopback IP address."""
    host = urlsplit(address).hostname or ""
    return host == "localhost" or _in_range(host, "127.0.0.0/8") or _in_range(host, "::1")


def proxy_for(address: str) -> str | None:
    """Return the proxy that the environment names. This machine is always reached directly."""
    if is_loopback(address):
        return None
    parts = urlsplit(address)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    if any(_in_range(parts.hostname or "", entry) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_for(*addresses: str | None, ca_bundle: Path | None = None) -> ssl.SSLContext:
    """Return the TLS context for these addresses, loading certificates only if one is https.

    Raises OSError if the certificates cannot be read.
    """
    if not any(address and address.startswith("https:") for address in addresses):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    import httpx

    return ssl.create_default_context(cafile=ca_bundle) if ca_bundle else httpx.create_ssl_context()


def _in_range(host: str, entry: str) -> bool:
    """Return whether the host is an IP address in the range. As in curl, no name is resolved."""
    try:
        return ip_address(host) in ip_network(entry.strip(), strict=False)
    except ValueError:
        return False
