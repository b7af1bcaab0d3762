"""Files that other programs run, or that instruct agents, need approval even when edits are accepted."""

import subprocess
from contextlib import closing

import pytest

from tests.support.policy import PolicyHarness, create_file

CONTROL_FILES = [
    ".git/hooks/pre-commit", "vendor/.GIT/config", ".deepctx/settings.json", ".husky/pre-commit", ".Husky/pre-push",
    ".pre-commit-config.yaml", "lefthook.yml", ".mcp.json", ".vscode/tasks.json", ".claude/settings.json",
    ".cursor/rules/a.mdc", ".github/workflows/ci.yml", ".GitHub/Workflows/ci.yml", ".gitlab-ci.yml",
    ".github/copilot-instructions.md", ".agents/skills/a/run.sh", "AGENTS.md", "src/agents.MD", "CLAUDE.local.md",
    ".devcontainer/devcontainer.json", ".envrc",
]  # fmt: skip


def run_git(directory, *arguments):
    subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


def get_action(permissions, path, *allow):
    return permissions.check_write(path, *allow, mode="accept-edits").action


@pytest.mark.parametrize("path", CONTROL_FILES)
def test_a_control_file_asks_under_any_wildcard(permissions, path):
    wildcards = ["write", "write(*.md)", "write(**/*.json)", "write(.)"]
    assert get_action(permissions, path, *wildcards) == "ask"
    commands = ["echo x > {}", "echo x >> {}", "tee {}", "cp a.py {}", "ln -s a.py {}", "dd of={}", "prettier {}"]
    programs = [f"shell({command.split()[0]}:*)" for command in commands]
    for command in commands:
        assert permissions.check_command(command.format(path), *wildcards, *programs).action == "ask", command


@pytest.mark.parametrize(
    "path", [".gitignore", "Makefile", "package.json", "src/agents.py", "src/hooks/use.ts", ".github/CODEOWNERS"]
)
def test_an_ordinary_file_is_written_when_edits_are_accepted(permissions, path):
    assert get_action(permissions, path) == "allow"


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        (".git/config", "write(.git/config)"),
        ("src/AGENTS.md", "write(AGENTS.md)"),
        (".github/workflows/ci.yml", "write(.github/*)"),
    ],
)
def test_a_rule_that_names_a_control_file_allows_it(permissions, path, rule):
    assert permissions.check_write(path, rule).is_allowed


@pytest.mark.parametrize(
    ("link", "target", "path"),
    [
        ("docs/guide.md", "AGENTS.md", "docs/guide.md"),
        ("AGENTS.md", "docs/guide.md", "docs/guide.md"),
        ("src/CLAUDE.md", "src/deep/guide.md", "src/deep/guide.md"),
        (".git/hooks/pre-commit", "scripts/check.sh", "scripts/check.sh"),
        (".git/hooks", "scripts", "scripts/pre-push"),
        (".claude/skills", "skills", "skills/release/run.sh"),
        (".github/workflows/ci.yml", "ci/main.yml", "ci/main.yml"),
    ],
)
def test_a_symlink_in_either_direction_makes_a_control_file(permissions, project, link, target, path):
    assert get_action(permissions, path) == "allow"
    (project / link).parent.mkdir(parents=True, exist_ok=True)
    (project / link).symlink_to(project / target)
    assert get_action(permissions, path) == "ask"
    assert get_action(permissions, "notes.md") == "allow"


def test_a_hard_link_to_a_control_file_asks(permissions, project):
    (project / "check.sh").hardlink_to(create_file(project / ".husky/pre-commit"))
    (project / "copy.md").hardlink_to(project / "notes.md")
    assert get_action(permissions, "check.sh") == "ask"
    assert get_action(permissions, "copy.md") == "allow"


def test_the_configured_hooks_directory_asks_as_soon_as_it_is_set(permissions, project):
    run_git(project, "init")
    assert get_action(permissions, "tools/hooks/pre-commit") == "allow"
    run_git(project, "config", "core.hooksPath", "tools/hooks")
    assert get_action(permissions, "tools/hooks/pre-commit") == "ask"
    assert get_action(permissions, "Tools/Hooks/pre-commit", "write(Tools)") == "ask"
    assert get_action(permissions, "tools/hooks/pre-commit", "write(tools/hooks/*)") == "allow"
    assert get_action(permissions, "tools/build.py") == "allow"
    assert permissions.check_command("echo x > tools/hooks/pre-push", "shell(echo:*)", "write").action == "ask"


def test_a_file_that_git_includes_asks_and_may_set_the_hooks_directory(permissions, project):
    run_git(project, "init")
    run_git(project, "config", "include.path", "../team.cfg")
    assert get_action(permissions, "team.cfg") == "ask"
    create_file(project / "team.cfg", "[core]\nhooksPath = scripts\n")
    assert get_action(permissions, "scripts/pre-commit") == "ask"


def test_the_start_directory_does_not_hide_or_invent_a_control_file(project):
    worktree = project / ".claude/worktrees/feature"
    create_file(worktree / ".git", "gitdir: elsewhere")
    with closing(PolicyHarness(worktree)) as harness:
        assert get_action(harness, "a.py") == "allow"
    (project / ".github").mkdir()
    with closing(PolicyHarness(project / ".github")) as harness:
        assert get_action(harness, "workflows/ci.yml") == "ask"


def test_copying_a_control_file_into_a_directory_asks(permissions):
    for command in ["cp ../outside/AGENTS.md .", "cp -t .husky a.py", "cp -r src/workflows .github", "mv src .vscode"]:
        assert permissions.check_command(command, "shell(cp:*)", "shell(mv:*)", "read(../outside)").action == "ask"


def test_reading_or_staging_a_control_file_needs_no_approval(permissions, project):
    create_file(project / "AGENTS.md")
    assert permissions.check_command("cat AGENTS.md; git add AGENTS.md", "shell(cat:*)", "shell(git add:*)").is_allowed
