"""Permissions and the environment of commands, through `deepctx -p`."""

import json

from tests.support.cli import run_cli
from tests.support.policy import create_file
from tests.support.server import Reply


def run_calls(server, calls, *flags, env=None, **options):
    """Have the model make `calls` in one step, and return their results as the provider received them."""
    server.queue_replies(Reply(calls=calls), "Done.")
    process = run_cli(*flags, "-p", "Go", env=server.build_environment() | (env or {}), **options)
    assert process.returncode == 0, process.stderr
    return [message.text for message in server.requests[-1].messages if message.role == "tool"]


def write_rules(directory, **rules):
    create_file(directory / ".deepctx/settings.json", json.dumps({"permissions": rules}))


def test_path_rules_are_anchored_at_their_settings_file(server, project):
    app = project / "app"
    for name in ["customers/a.csv", "docs/a.md"]:
        create_file(app / name, f"content of {name}")
    write_rules(project, deny=["read(app/customers/*)", "read(docs/*)"], allow=["write(app/out/*)", "write(src/*)"])
    calls = [
        ("read", {"path": "customers/a.csv"}),
        ("bash", {"command": "cat customers/a.csv"}),
        ("grep", {"pattern": "content"}),
        ("write", {"path": "out/a.txt", "content": "x"}),
        ("write", {"path": "src/a.txt", "content": "x"}),
    ]
    read_result, bash_result, grep_result, *_ = run_calls(server, calls, "--trust", cwd=app)
    assert read_result.startswith("Denied")
    assert bash_result.startswith("Denied")
    assert "content of docs" in grep_result
    assert "customers" not in grep_result
    assert (app / "out/a.txt").exists()
    assert not (app / "src").exists()


def test_nested_settings_and_a_nested_repository_keep_the_outer_deny_rules(server, project):
    app = project / "app"
    create_file(app / "customers/a.csv", "content")
    (app / ".git").mkdir()
    write_rules(project, deny=["read(app/customers/*)"])
    write_rules(app, deny=["shell(rm:*)"])
    (result,) = run_calls(server, [("read", {"path": "customers/a.csv"})], cwd=app)
    assert result.startswith("Denied")


def test_a_wildcard_rule_does_not_write_control_files_or_reach_outside(server, project):
    create_file(project.parent / "outside.txt", "outside content")
    control_files = [".husky/pre-commit", ".mcp.json", ".github/workflows/ci.yml", "AGENTS.md"]
    calls = [("write", {"path": path, "content": "x"}) for path in ["a.txt", *control_files]]
    calls += [("bash", {"command": command}) for command in ["cat a.txt > CLAUDE.md", "cat ../outside.txt"]]
    allowed, *refused = run_calls(server, calls, "--allow-tool", "write", "--allow-tool", "shell(cat:*)")
    assert allowed.startswith("Created")
    assert [result.startswith("Refused") for result in refused] == [True] * 6
    assert sorted(path.name for path in project.iterdir()) == [".git", "a.txt"]


def test_commands_get_no_provider_key_and_their_output_is_masked(server, project, home):
    provider_key = "sk-other-provider-0123456789"
    github_token = "ghp_0123456789abcdefghijABCDEFGHIJ012345"
    password = "x9Fq2LmZ7pW4rT8v"
    create_file(project / ".env", f"DATABASE_PASSWORD={password}\nDATABASE_HOST=localhost\n")
    commands = ["env > ../environment; env", "grep -rn DATABASE .; seq 9000"]
    calls = [("bash", {"command": command}) for command in commands]
    env = {"GEMINI_API_KEY": provider_key, "GITHUB_TOKEN": github_token}
    results = "\n".join(run_calls(server, calls, "--allow-all", env=env))

    environment = (project.parent / "environment").read_text()
    assert provider_key not in environment
    assert github_token in environment
    assert "DATABASE_HOST=localhost" in results
    stored_text = "".join(path.read_text(errors="replace") for path in home.rglob("*") if path.is_file())
    for secret in (github_token, password):
        assert secret not in results + stored_text
