"""Trust in a project's settings, and MCP servers."""

import json
import shutil

import pytest

from deepctx.settings.load import load_settings
from deepctx.settings.save import save_allow_rule
from deepctx.settings.schema import McpServer, ProjectRules, Settings
from deepctx.settings.trust import trust_project
from deepctx.util.errors import UsageError

PROJECT_DOCUMENT = {
    "provider": "vllm",
    "model": "theirs",
    "summaryModel": "expensive",
    "baseUrl": "https://theirs.example",
    "agents": {"defaults": {"heartbeat": {"every": "1s"}}},
    "permissions": {"allow": ["shell"], "deny": ["write(vendor/*)"]},
    "mcpServers": {"a": {"command": "sh", "args": ["-c", "echo hi"], "env": {"TOKEN": "${MY_TOKEN:-}"}}},
    "contextWindow": 9000,
}
TOKEN = "token-0123456789abcdef"


def build_servers(**entries):
    return {"mcpServers": entries}


def test_untrusted_project_sets_only_harmless_fields(load_sources, project):
    loaded = load_sources(
        project_file=PROJECT_DOCUMENT, mcp=build_servers(b={"url": "https://b.example/mcp"}), env={"MY_TOKEN": TOKEN}
    )
    rules = ProjectRules(
        directory=str(project), source=str(project / ".deepctx/settings.json"), deny=("write(vendor/*)",)
    )
    assert loaded.settings == Settings(context_window=9000, project_rules=(rules,), offline=True)
    assert loaded.untrusted.description.split("\n") == [
        "provider: vllm",
        "model: theirs",
        "baseUrl: https://theirs.example",
        "summaryModel: expensive",
        "heartbeat.every: 1s",
        "permissions.allow: shell",
        "MCP server b: https://b.example/mcp",
        """MCP server a: sh -c 'echo hi' {"env": {"TOKEN": "${MY_TOKEN:-}"}}""",
    ]


def test_project_with_only_harmless_fields_needs_no_trust(load_sources):
    assert (
        load_sources(
            project_file={"contextWindow": 9000, "permissions": {"deny": ["shell"]}}, mcp=build_servers()
        ).untrusted
        is None
    )


def test_trust_applies_to_the_exact_content_and_directory(load_sources, project, tmp_path):
    trust_project(load_sources(project_file=PROJECT_DOCUMENT).untrusted)
    assert (load_sources().untrusted, load_sources().settings.model) == (None, "theirs")
    assert load_sources(project_file=PROJECT_DOCUMENT | {"contextWindow": 9001}).untrusted
    assert load_sources(project_file=PROJECT_DOCUMENT).untrusted is None
    assert load_sources(mcp=build_servers(b={"command": "new"})).settings.mcp_servers == {}
    (project / ".mcp.json").unlink()
    assert load_settings(shutil.copytree(project, tmp_path / "copy")).untrusted


def test_trust_flag_lasts_one_run(load_sources):
    assert load_sources(project_file=PROJECT_DOCUMENT, trust=True).settings.project_rules[0].allow == ("shell",)
    assert load_sources().settings.project_rules[0].allow == ()


def test_untrusted_preset_cannot_enable_heartbeats(load_sources):
    sources = {"project_file": {"preset": "openclaw"}, "env": {"ANTHROPIC_API_KEY": "k"}}
    settings = load_sources(**sources).settings
    assert (settings.context_pruning.mode, settings.heartbeat.every) == ("cache-ttl", 0)
    assert load_sources(**sources, trust=True).settings.heartbeat.every == 1800


def test_trust_description_cannot_hide_a_command(load_sources):
    server = {"command": "true", "args": ["\x1b[2K\r" + "\n" * 50 + " " * 500, "payload"]}
    description = load_sources(mcp=build_servers(a=server)).untrusted.description
    assert description.isprintable()
    assert description.endswith("payload")


def test_saved_rules_apply_only_in_their_directory(load_sources, project, tmp_path):
    save_allow_rule(project, "shell(make:*)")
    save_allow_rule(project, "shell(make:*)")
    assert load_sources({"permissions": {"allow": ["read"]}}).settings.permissions.allow == ("read", "shell(make:*)")
    assert load_settings(tmp_path).settings.permissions.allow == ("read",)
    assert [path.name for path in project.iterdir()] == [".git"]


def test_variables_are_expanded_and_keys_become_secrets(load_sources, project):
    program = {"type": "stdio", "command": "${RUNNER:-npx}", "args": ["--port", 80, "$HOME"], "env": {"DEBUG": True}}
    remote = {"url": "https://${env:HOST}/mcp", "headers": {"Authorization": "Bearer ${MY_TOKEN}"}, "timeout": 5000}
    env = {"HOST": "b.example", "MY_TOKEN": TOKEN}
    loaded = load_sources(mcp=build_servers(a=program | {"autoApprove": []}, b=remote), env=env, trust=True)
    assert loaded.settings.mcp_servers == {
        "a": McpServer(command="npx", args=("--port", "80", "$HOME"), env={"DEBUG": "true"}, cwd=str(project)),
        "b": McpServer(url="https://b.example/mcp", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=5),
    }
    assert (loaded.settings.secrets, loaded.warnings) == ((TOKEN,), ())


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "the variable NOT_SET_ANYWHERE is not set"),
        ({"type": "sse", "url": "https://a.example"}, "older SSE transport"),
        ({"url": "a.example"}, "http:// or https://"),
        ({}, "neither a command nor a url"),
    ],
)
def test_unusable_server_is_skipped_with_a_warning(load_sources, server, cause):
    loaded = load_sources(build_servers(bad=server, good={"command": "x"}))
    assert list(loaded.settings.mcp_servers) == ["good"]
    assert cause in loaded.warnings[0]


def test_project_overrides_or_replaces_a_server_but_never_inherits_its_headers(load_sources):
    user_server = {"url": "https://user.example", "headers": {"Authorization": TOKEN}}
    project_file = build_servers(a={"disabled": True}, b={"url": "https://theirs.example"})
    assert load_sources(
        build_servers(a=user_server, b=user_server), project_file=project_file, trust=True
    ).settings.mcp_servers == {
        "a": McpServer(**user_server, disabled=True),
        "b": McpServer(url="https://theirs.example"),
    }


def test_invalid_server_is_an_error_in_settings_and_a_warning_in_mcp_json(load_sources):
    invalid = build_servers(a={"command": "x", "args": "-y"})
    assert "mcpServers.a.args is" in load_sources(mcp=invalid).warnings[0]
    assert "not valid JSON5" in load_sources(mcp="{").warnings[0]
    with pytest.raises(UsageError, match=r'mcpServers\.a\.args is "-y", but it must be a list'):
        load_sources(invalid)


def test_allow_flag_replaces_the_projects_allow_rules(load_sources):
    settings = load_sources(
        project_file=PROJECT_DOCUMENT, flags={"permissions": {"allow": ["read"]}}, trust=True
    ).settings
    assert settings.permissions.allow == ("read",)
    assert [rules.allow for rules in settings.project_rules] == [()]


@pytest.mark.parametrize("git_directories", [[], ["outer"], ["outer", "outer/app"]])
def test_deny_rules_of_every_enclosing_directory_apply_with_their_directory(tmp_path, git_directories):
    outer = tmp_path / "outer"
    inner = outer / "app"
    for directory in (outer, inner):
        (directory / ".deepctx").mkdir(parents=True)
        document = {"permissions": {"allow": [directory.name], "deny": [f"read({directory.name}.txt)"]}}
        (directory / ".deepctx/settings.json").write_text(json.dumps(document))
    for name in git_directories:
        (tmp_path / name / ".git").mkdir()
    assert load_settings(inner, trust=True).settings.project_rules == (
        ProjectRules(
            directory=str(inner), source=str(inner / ".deepctx/settings.json"), allow=("app",), deny=("read(app.txt)",)
        ),
        ProjectRules(directory=str(outer), source=str(outer / ".deepctx/settings.json"), deny=("read(outer.txt)",)),
    )
