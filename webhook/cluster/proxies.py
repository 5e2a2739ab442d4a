"""Which proxy leads to the API server, by client-go's rules. Python's own know nothing of address ranges."""

import re
from collections.abc import Mapping
from ipaddress import ip_address, ip_network

from yarl import URL

_NEVER_PROXIED = ("localhost", "127.0.0.1", "::1")
_WITH_PORT = re.compile(r"(?P<host>\[.*\]|[^:]*):(?P<port>[0-9]+)")


def proxy_for(server: URL, environment: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name) or ""

    proxy = variable(f"{server.scheme}_proxy")
    exceptions = (*_NEVER_PROXIED, *variable("no_proxy").lower().split(","))
    if not proxy or any(_covers(entry.strip(), server) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, server: URL) -> bool:
    """An entry is `*`, an address or a range, or a domain; with a leading dot, only its subdomains."""
    if entry == "*":
        return True
    if parts := _WITH_PORT.fullmatch(entry):
        if parts["port"] != str(server.port):
            return False
        entry = parts["host"].strip("[]")
    host = server.host or ""
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain = entry.removeprefix("*")
        return bool(domain) and (host == domain or host.endswith(f".{domain.removeprefix('.')}"))
