"""Which proxy the environment names for an address."""

from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(address: str) -> str | None:
    parts, proxies = urlsplit(address), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    if any(_in_range(parts.hostname or "", entry) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _in_range(host: str, entry: str) -> bool:
    """As in curl, a range covers a host that is written as an IP address. No name is looked up."""
    try:
        return ip_address(host) in ip_network(entry.strip(), strict=False)
    except ValueError:
        return False
