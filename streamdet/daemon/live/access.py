"""Who may see the live page when the config keeps it to this machine."""

from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from streamdet.daemon.http import Request

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


def refusal(request: Request) -> str | None:
    """Why the request cannot be taken for a local user's, or None if it can."""
    client = ip_address(request.client)
    if isinstance(client, IPv6Address):
        client = client.ipv4_mapped or client
    if not client.is_loopback:
        return "this request came from another machine, or from outside the container"
    if any(name in request.headers for name in _PROXY_HEADERS):
        return "this request came through a proxy"
    if not _is_fixed(request.headers.get("Host", "")):
        return "it must be addressed as localhost or by an IP address"
    return None


def _is_fixed(host: str) -> bool:
    """False for a name that a web site could point at this machine (DNS rebinding)."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ip_address(name))
    except ValueError:
        return False
