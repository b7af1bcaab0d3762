"""What git prints from earlier commits: old secrets are masked, and denied files are not shown."""

import subprocess

import pytest

from tests.support.policy import PolicyHarness, create_file

DENY = ["read(app/customers/*)"]
OLD_TOKEN = "tok9Hh27Kq0Old"


def run_shell(directory, command):
    git = 'git() { command git -c user.name=test -c user.email=test@example.com "$@"; }'
    return subprocess.check_output(["bash", "-ec", f"{git}; {command}"], cwd=directory, text=True).strip()


@pytest.fixture
def repository(project):
    """A repository whose second commit removed a secrets file and a denied file, and whose third is harmless."""
    create_file(project / "app/.env", f"API_TOKEN={OLD_TOKEN}\n")
    create_file(project / "app/customers/a.csv", "needle\n")
    create_file(project / "app/main.py", "needle = 1\n")
    create_file(project / "top.csv")
    run_shell(project, "git init -q; git add -A; git commit -qm add")
    run_shell(project, "git rm -qr app/.env app/customers; git commit -qm remove")
    run_shell(project, "echo x = 2 >> app/main.py; git commit -qam edit")
    return project


@pytest.mark.parametrize(
    "command",
    [
        "git log -p | grep TOKEN",
        "git show --word-diff HEAD~1",
        "git log -p --color=always",
        "git blame HEAD~2 -- app/.env",
        "git grep TOKEN HEAD~2",
        "git show $(git rev-parse HEAD~2:app/.env)",
    ],
)
async def test_a_secret_that_is_only_in_the_history_is_masked(repository, harness, command):
    result = await harness.call_tool("bash", command=command)
    assert "API_TOKEN=[deepctx masked" in result.text
    assert OLD_TOKEN not in result.text


async def test_a_secret_that_is_committed_after_the_first_scan_is_masked(repository, harness):
    await harness.call_tool("bash", command="git log")
    run_shell(repository, "echo KEY=n3wKq81LmPx77 > .env; git add .env; git commit -qm new; git rm -q .env")
    result = await harness.call_tool("bash", command="git show | tail -1")
    assert result.text.startswith("+KEY=[deepctx masked")


@pytest.mark.parametrize(
    "command",
    [
        "git show HEAD~1",
        "git log -p | head -100",
        "git log --oneline -p -- '*.csv'",
        "git diff HEAD~2",
        "git -C app diff --relative HEAD~2",
        "git blame HEAD~2 -- app/customers/a.csv",
        "git grep needle HEAD~2",
        "cd app && git show HEAD~2:app/customers/a.csv",
        "git log -L1,1:app/customers/a.csv HEAD~2",
        "git show --stat {blob_id}",
    ],
)
def test_git_does_not_show_a_denied_file_from_the_history(repository, command):
    command = command.format(blob_id=run_shell(repository, "git rev-parse HEAD~2:app/customers/a.csv"))
    permissions = PolicyHarness(repository)
    assert permissions.check_command(command, deny=DENY).action == "ask"
    assert permissions.check_command(command, "shell(git:*)", deny=DENY).action == "ask"
    assert permissions.check_command(command, deny=DENY, allow_all=True).is_denied


@pytest.mark.parametrize(
    "command",
    ["git show", "git log --stat", "git diff", "git log -p -- ':!app/customers'", "git show HEAD~2:app/main.py"],
)
def test_git_runs_if_it_shows_no_denied_file(repository, command):
    permissions = PolicyHarness(repository)
    assert permissions.check_command(command, deny=DENY).is_allowed
    assert permissions.check_command(command, deny=DENY, allow_all=True).is_allowed
