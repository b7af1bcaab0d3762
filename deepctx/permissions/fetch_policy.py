"""Decides which hosts the `fetch` tool may contact. A URL can carry data out, so no mode allows one by itself."""

import fnmatch
import re

from deepctx.permissions.requests import ALLOW, FetchRequest, PermissionDecision, deny_by_rule
from deepctx.permissions.rules import Rule, RuleSet

_DEFAULT_PORTS = (80, 443)
_LITERAL_HOST = re.compile(r"[\w.-]+|\[[0-9a-f:.]+\]")


def check_fetch(rules: RuleSet, request: FetchRequest, *, allow_all: bool) -> PermissionDecision:
    """Decide `request` by rules such as `fetch(example.com)`, `fetch(*.example.com)` and `fetch(localhost:8000)`."""
    for rule in rules.get_deny_rules("fetch"):
        if _matches_host(rule, request):
            return deny_by_rule(rule.text)
    if allow_all or any(_matches_host(rule, request) for rule in rules.get_allow_rules("fetch")):
        return ALLOW
    if not _LITERAL_HOST.fullmatch(request.host):
        return PermissionDecision("ask")
    address = request.host if request.port in _DEFAULT_PORTS else f"{request.host}:{request.port}"
    return PermissionDecision("ask", rules=(f"fetch({address})",))


def _matches_host(rule: Rule, request: FetchRequest) -> bool:
    pattern = re.sub(r"^(?:domain:|https?://)|[./]+$", "", rule.pattern.lower())  # `domain:` is Claude Code's form
    pattern = pattern.replace("[", "[[]")  # the bracket of an IPv6 address
    return any(fnmatch.fnmatchcase(address, pattern) for address in (request.host, f"{request.host}:{request.port}"))
