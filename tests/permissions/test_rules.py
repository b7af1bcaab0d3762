"""Rule syntax, and rules for MCP tools."""

import pytest

from deepctx.permissions.requests import McpRequest
from deepctx.util.errors import UsageError


@pytest.mark.parametrize("rule", ["", "shell(", "shell()", "(x)", "shell(:*)", "shell(echo 'a)", "read(a) b"])
def test_a_malformed_rule_is_a_usage_error(permissions, rule):
    with pytest.raises(UsageError, match="not a permission rule"):
        permissions.configure(deny=[rule])


def test_a_deny_rule_that_can_match_nothing_is_reported(permissions):
    (warning,) = permissions.configure(deny=["shel(rm:*)", "Bash(rm:*)"]).list_warnings()
    assert "shel(rm:*) has no effect" in warning


@pytest.mark.parametrize("rule", ["github", "GitHub(get_*)", "mcp__github", "mcp__github__get_issue"])
def test_each_form_of_an_mcp_rule_allows_and_denies(permissions, rule):
    request = McpRequest("github", "get_issue", is_read_only=True)
    assert permissions.configure(allow=[rule]).check(request).is_allowed
    assert permissions.configure(allow=[rule], deny=[rule]).check(request).is_denied


def test_a_shell_rule_does_not_allow_an_mcp_server_named_shell(permissions):
    decision = permissions.configure(allow=["shell"]).check(McpRequest("shell", "run", is_read_only=False))
    assert decision.action == "ask"
    assert not decision.rules
