"""Server configurations as other programs write them."""

import json

import pytest

from deepctx.settings.load import load_settings


def write_vscode_servers(project, servers):
    (project / ".vscode").mkdir()
    (project / ".vscode/mcp.json").write_text(f"\ufeff// comment\r\n{json.dumps({'inputs': [], 'servers': servers})}")


def test_vscode_servers_need_trust_and_start_relative_to_the_project(project, monkeypatch):
    (project / "src").mkdir()
    fields = {"command": "run", "args": ["${workspaceFolder}/a"], "cwd": "tools", "env": {"A": "${input:my-id}"}}
    write_vscode_servers(project, {"s": fields})
    monkeypatch.setenv("MCP_INPUT_MY_ID", "typed-value")
    untrusted = load_settings(project / "src")
    assert untrusted.settings.mcp_servers == {}
    assert "MCP server s: run" in untrusted.untrusted.description
    settings = load_settings(project / "src", trust=True).settings
    server = settings.mcp_servers["s"]
    assert (server.args, server.cwd, server.env) == ((f"{project}/a",), f"{project}/tools", {"A": "typed-value"})
    assert "typed-value" in settings.secrets


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"command": "run", "args": ["${input:api-key}"]}, "MCP_INPUT_API_KEY"),
        ({"command": "${command:python.interpreterPath}"}, "only VS Code can fill in ${command:"),
        ({"url": "http://127.0.0.1:1", "oauth": {"clientId": "a", "clientSecret": "b"}}, "needs oauth.issuer"),
    ],
)
def test_unusable_server_is_left_out_with_the_reason(project, fields, expected):
    write_vscode_servers(project, {"bad": fields, "good": {"command": "run"}})
    loaded = load_settings(project, trust=True)
    assert list(loaded.settings.mcp_servers) == ["good"]
    [warning] = loaded.warnings
    assert expected in warning


def test_user_settings_accept_servers_and_a_registered_client(project, home):
    oauth = {"clientId": "a", "callbackPort": 8080, "scopes": ["read", "write"]}
    (home / "settings.json").write_text(json.dumps({"servers": {"s": {"url": "http://127.0.0.1:1", "oauth": oauth}}}))
    loaded = load_settings(project)
    assert loaded.warnings == ()
    client = loaded.settings.mcp_servers["s"].oauth
    assert (client.client_id, client.callback_port, client.scopes) == ("a", 8080, "read write")
