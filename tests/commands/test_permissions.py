"""/permissions, and the `ask` tool, with -p."""

import json

from deepctx.settings.save import save_allow_rule, save_default_mode
from tests.support.cli import parse_events, run_cli


def list_rules(*flags):
    events = parse_events(run_cli("-p", "/permissions", "--output-format", "json", *flags).stdout)
    (listing,) = [event for event in events if event["type"] == "permissions"]
    return [(rule["action"], rule["rule"], rule["revocable"]) for rule in listing["rules"]]


def test_only_a_granted_rule_can_be_revoked(project):
    save_allow_rule(project, "shell(make test)")
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"deny": ["read(data)"]}}))
    assert list_rules("--allow-tool", "write(src)") == [
        ("allow", "shell(make test)", True),
        ("allow", "write(src)", False),
        ("deny", "read(data)", False),
    ]
    refused = run_cli("-p", "/permissions revoke read(data)")
    assert refused.returncode == 2
    assert ".deepctx/settings.json. Remove it there." in refused.stderr
    assert run_cli("-p", "/permissions revoke 1").stdout == "Revoked shell(make test).\n"
    assert list_rules() == [("deny", "read(data)", False)]


def test_a_rule_of_claude_code_names_its_directory_as_the_source(project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": ["Read(data)"]}}))
    assert f"comes from {project / '.claude'}. Remove it there." in run_cli("-p", "/permissions revoke 1").stderr


def test_the_mode_that_was_saved_for_the_project_can_be_revoked(project):
    save_default_mode(project, "auto")
    assert list_rules() == [("allow", "auto mode", True)]
    run_cli("-p", "/permissions revoke 1")
    assert run_cli("-p", "/permissions").stdout.startswith("Mode: ask.")


def test_the_ask_tool_is_not_offered(project, server):
    run_cli("-p", "Hello", env=server.build_environment())
    names = [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
    assert "read" in names
    assert "ask" not in names
