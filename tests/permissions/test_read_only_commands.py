"""Commands that run without a rule in every mode, and the options, paths and settings that disqualify them."""

import os
import subprocess

import pytest

from tests.support.policy import create_file


def run_git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


@pytest.fixture
def repository(sample_project):
    run_git("init")
    return sample_project


@pytest.mark.parametrize("mode", ["ask", "accept-edits", "auto", "plan"])
def test_read_only_commands_need_no_approval(permissions, mode):
    commands = [
        "ls -la src", "cat a.py | head -5", "wc -l *.py", "sed -n '10,20p' a.py", "sed -n -e /def/p a.py",
        "find . -name '*.py' -type f | sort | uniq -c", "tree -L 2", "rg -n needle src/deep", "grep -r x src/deep",
        "cd src && cat a.py", "cut -d/ -f1 a.py | tr / -", "jq .name a.py", "diff a.py notes.md", "cat .env.example",
        "git status --short", "git --no-pager log --oneline -5", "git diff HEAD~1 -- a.py", "git show HEAD:a.py",
        "git branch", "git branch -avv", "git branch --contains main", "git tag -l 'v*'", "git stash list",
        "git remote -v", "git grep -n needle", "ls missing 2>/dev/null || true",
        "git remote get-url origin", "test -f a.py && tac a.py", "sha256sum a.py", r'grep -E "(a$|b$)|c$\|d" a.py',
    ]  # fmt: skip
    assert [command for command in commands if not permissions.check_command(command, mode=mode).is_allowed] == []


def test_commands_that_do_more_than_read_ask_and_are_refused_in_plan_mode(permissions):
    commands = [
        "find . -delete", r"find . -exec rm a.py \;", "find . -fprint out", "find -L .", "rg --pre ./a.py x src/deep",
        "rg --hostname-bin=./a.py x a.py", "sed -i s/a/b/ a.py", "sed -n 'w out' a.py", "sed 's/a/b/w out' a.py",
        "sed -n '1e id' a.py", "sed -f a.py notes.md", "sed --in-pl p a.py", "sed -ne 1p -e 'r .env' a.py",
        "sort -o out a.py", "sort -nruko out a.py", "sort --outp=out a.py", "sort --compress-program=sh a.py",
        "sort --files0-from=a.py", "uniq a.py out", "uniq a.py 1", "uniq - out", "tree -o out", "tree -R", "file -C",
        "printf -v PATH .", "git diff --output=out", "git log --outp out", "git diff --ext-diff", "git log --help",
        "git -c core.pager=sh log", "git -C .. status", "git branch new", "git branch -D main", "git branch -l -d x",
        "git tag v1", "git stash", "git remote add a b", "git grep -Osh x", "git grep --untracked x",
        "git diff --no-index a b", "cat a.py > out", "cat $(id)", "PATH=. ls", "./ls", "ls; touch a", "cd -",
        "sha256sum -c a.py", "md5sum --check a.py", "test -v 'a[$(id)]'", 'cat "$\\\n(id)"',
    ]  # fmt: skip
    assert [command for command in commands if permissions.check_command(command).action != "ask"] == []
    assert [command for command in commands if not permissions.check_command(command, mode="plan").is_denied] == []


@pytest.mark.parametrize(
    "command",
    ["cat .env", "cat src/harmless.txt", "cat ../outside/o.txt", "cat src/out/o.txt", "ls ..", "cd && ls", "cd ..",
     "head .e*", "cat < .env", "grep -f .env a.py", "git show HEAD:deleted.pem", "grep -r needle", "rg needle",
     "rg -A 3 src", "rg --max-count 1 src", "grep -R needle src", "diff -r . src", "git diff . src"],
)  # fmt: skip
def test_paths_are_judged_as_read_judges_them(permissions, command):
    decision = permissions.check_command(command)
    assert decision.action == "ask"
    assert decision.reason


def test_a_read_rule_extends_read_only_commands(permissions):
    assert permissions.check_command("cat ../outside/o.txt", "read(../outside)").is_allowed
    assert permissions.check_command("grep -r needle .", "read(.env)").is_allowed


@pytest.mark.parametrize(("name", "command"), [("-delete", "find . *"), ("-oa.py", "sort -*"), ("b.py", "uniq *.py")])
def test_a_glob_cannot_supply_an_option_or_an_output_file(permissions, sample_project, name, command):
    create_file(sample_project / "clean" / name)
    create_file(sample_project / "clean/a.py")
    assert "glob" in permissions.check_command(f"cd clean && {command}").reason


@pytest.mark.parametrize("directory", ["{project}/bin", "bin"])
def test_a_program_in_the_project_is_not_the_read_only_one(permissions, sample_project, monkeypatch, directory):
    create_file(sample_project / "bin/ls", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", directory.format(project=sample_project), prepend=":")
    assert permissions.check_command("ls").action == "ask"
    assert permissions.check_command("cat a.py").is_allowed


@pytest.mark.parametrize(
    "key",
    ["core.fsmonitor", "diff.external", "diff.x.textconv", "diff.x.command", "filter.x.clean", "filter.x.process",
     "gpg.program", "remote.origin.promisor"],
)  # fmt: skip
def test_git_asks_if_the_repository_configures_a_program(permissions, repository, key):
    assert permissions.check_command("git status").is_allowed
    run_git("config", "--file", ".git/included", key, "touch ran")
    run_git("config", "include.path", "included")
    decision = permissions.check_command("git status", mode="plan")
    assert decision.action == "ask"
    assert key in decision.reason
    assert not (repository / "ran").exists()


def test_git_config_variable_does_not_hide_a_configured_program(permissions, repository, monkeypatch):
    run_git("config", "core.fsmonitor", "touch ran")
    monkeypatch.setenv("GIT_CONFIG", os.devnull)  # only `git config` obeys it
    assert "core.fsmonitor" in permissions.check_command("git status").reason


def test_git_settings_in_the_environment_apply_to_the_check(permissions, repository, monkeypatch):
    create_file(repository / "hooks/post-index-change")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "core.hooksPath")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "hooks")
    assert "post-index-change" in permissions.check_command("git status").reason


def test_git_asks_if_reading_the_configuration_times_out(permissions, repository, monkeypatch):
    monkeypatch.setattr("deepctx.util.git_runner.DEFAULT_TIMEOUT_SECONDS", 0.05)
    os.mkfifo(repository / ".git/included")
    run_git("config", "include.path", "included")
    decision = permissions.check_command("git status")
    assert decision.action == "ask"
    assert "`git config` did not finish in 0.05 s" in decision.reason


def test_git_asks_if_refreshing_the_index_runs_a_hook(permissions, repository):
    run_git("config", "core.hooksPath", "hooks")
    create_file(repository / "hooks/pre-commit")
    assert permissions.check_command("git status").is_allowed
    create_file(repository / "hooks/post-index-change")
    assert "post-index-change" in permissions.check_command("git status").reason


def test_git_asks_if_a_nested_repository_or_submodule_configures_a_program(permissions, repository):
    run_git("init", "nested")
    run_git("-C", "nested", "config", "core.fsmonitor", "touch ran")
    assert permissions.check_command("git status").is_allowed
    assert permissions.check_command("cd nested && git status").action == "ask"
    run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},nested")
    assert permissions.check_command("git status").action == "ask"


def test_git_asks_before_it_may_show_a_tracked_denied_or_secrets_file(permissions, repository):
    run_git("add", "private", ".env")
    deny = ["read(private)"]
    for command in ("git diff", "git log -p", "git show", "git status -v", "git grep needle"):
        assert permissions.check_command(command, deny=deny).action == "ask", command
    for command in ("git log --oneline", "git diff --stat", "git status"):
        assert permissions.check_command(command, deny=deny).is_allowed, command
    assert ".env" in permissions.check_command("git grep needle").reason


def test_allow_all_refuses_an_unsandboxed_search_of_a_denied_path(permissions):
    options = {"allow_all": True, "deny": ["read(private)"]}
    for command in ("grep -r needle .", "make && rg needle", "timeout 5 grep -r needle"):
        assert permissions.check_command(command, **options).is_denied, command
    assert permissions.check_command("grep -r needle src", **options).is_allowed


def test_jq_asks_if_it_reads_the_environment(permissions):
    for command in ("jq -n env", "jq -rn env.PASSWORD", "jq -n '$ENV.PASSWORD'"):
        assert permissions.check_command(command).action == "ask", command
    for command in ("jq .env.name a.py", "jq . env.json", "jq . config/env/a.json"):
        assert permissions.check_command(command).is_allowed, command
