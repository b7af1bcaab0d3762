"""Classifying host names without resolving them."""

from ipaddress import ip_address


def is_loopback_host(hostname: str | None) -> bool:
    """Return whether a connection to `hostname`, as `urlsplit` gives it, stays on this machine."""
    if not hostname:
        return False
    if hostname == "localhost" or hostname.endswith(".localhost"):
        return True
    try:
        address = ip_address(hostname)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified
