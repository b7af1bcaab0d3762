"""Selecting the auto mode, the self-test, and which commands are sandboxed or need approval."""

import json
import subprocess
import sys

import pytest

from deepctx.permissions.approval import ApprovalResponse
from deepctx.sandbox.manager import SandboxManager
from deepctx.sandbox.profile import SandboxProfile
from deepctx.sandbox.seatbelt import SeatbeltBackend
from deepctx.sandbox.self_test import run_self_test
from deepctx.settings.save import save_default_mode
from deepctx.util.errors import SandboxError
from tests.support.cli import parse_events, run_cli
from tests.support.policy import create_file
from tests.support.sandbox import require_sandbox
from tests.support.server import Reply

CHECK_SCRIPT = "from app import a, b, c, d\nassert a.VALUE + b.VALUE + c.VALUE + d.VALUE == 8\n"
FORMAT_COMMAND = "sed -i 's/ *$//' app/*.py"
TEST_COMMAND = "python -B check.py"


def run_prompt(server, *arguments):
    return run_cli(*arguments, env=server.build_environment())


def get_mode(server, *flags):
    process = run_prompt(server, *flags, "-p", "/session", "--output-format", "json")
    assert process.returncode == 0, process.stderr
    return parse_events(process.stdout)[0]["mode"]


def build_task():
    """Return 30 calls that explore, edit four files, run the tests, fix a failure and format."""
    names = [f"app/{name}.py" for name in "abcd"]
    exploration = ["ls", "git status --short", "git log --oneline -3", "find app -name '*.py' | sort", "wc -l app/*.py"]
    exploration += ["grep -rn VALUE app", "sed -n 1,5p check.py", "git branch", "head -3 app/a.py"]
    review = ["git diff --stat", "git diff", "cat app/d.py", "git status"]
    edits = [("edit", {"path": name, "old_string": "1", "new_string": "2"}) for name in names[:3]]
    edits.append(("edit", {"path": names[3], "old_string": "1", "new_string": "3"}))
    return [
        *(("bash", {"command": command}) for command in exploration),
        ("glob", {"pattern": "**/*.py"}),
        ("grep", {"pattern": "VALUE"}),
        *(("read", {"path": name}) for name in [*names, "check.py"]),
        *edits,
        ("bash", {"command": TEST_COMMAND}),
        ("bash", {"command": "tail -1 app/d.py"}),
        ("edit", {"path": names[3], "old_string": "3", "new_string": "2"}),
        *(("bash", {"command": command}) for command in [TEST_COMMAND, FORMAT_COMMAND, *review, TEST_COMMAND]),
    ]


@pytest.mark.parametrize(
    ("mode", "expected_approvals"),
    [
        ("auto", []),
        ("ask", [*["edit"] * 4, TEST_COMMAND, "edit", TEST_COMMAND, FORMAT_COMMAND, TEST_COMMAND]),
    ],
)
async def test_approvals_of_a_30_step_task(repository, create_harness, mode, expected_approvals):
    if mode == "auto":
        require_sandbox()
    for name in "abcd":
        create_file(repository / f"app/{name}.py", "VALUE = 1  \n")
    create_file(repository / "check.py", CHECK_SCRIPT)
    subprocess.run("git add . && git -c user.name=a -c user.email=a@example.com commit -qm a", shell=True, check=True)
    create_file(repository / ".env", "TOKEN=1\n")
    harness = create_harness(mode=mode)
    harness.answers = ["once"] * 30
    task = build_task()
    approvals = []
    failures = []
    for tool, arguments in task:
        result = await harness.call_tool(tool, **arguments)
        label = arguments.get("command", tool)
        if len(harness.approval_requests) > len(approvals):
            approvals.append(label)
        if result.failed:
            failures.append(label)
    assert len(task) == 30
    assert approvals == expected_approvals
    assert failures == [TEST_COMMAND]
    assert (repository / "app/d.py").read_text() == "VALUE = 2\n"


async def test_deny_rules_and_protected_files_hold_in_auto(repository, create_harness):
    require_sandbox()
    harness = create_harness(mode="auto", deny=["shell(make:*)"])
    assert await harness.get_decision("bash", command="true && make") == "deny"
    assert await harness.get_decision("write", path="AGENTS.md", content="") == "ask"
    assert await harness.get_decision("write", path="../outside.txt", content="") == "ask"


async def test_deleting_ignored_files_asks(auto, repository):
    create_file(repository / ".gitignore", "data/\n*.db\n")
    for name in ("data/sub/a.csv", "app/local.db", "src/a.py", "b.py"):
        create_file(repository / name)
    commands = ["rm -rf data", "rm data/sub/a.csv", "rm -r app", "cd app && rm *.db", "git clean -fdx"]
    for command in [*commands, "find . -name '*.db' -delete"]:
        assert await auto.get_decision("bash", command=command) == "ask", command
        assert "git ignores" in auto.approval_requests[-1].reason
    for command in ("git clean -ndx", "rm -r src b.py"):
        assert await auto.get_decision("bash", command=command) == "allow", command
    assert not (repository / "src").exists()


async def test_overwriting_ignored_files_asks(auto, repository):
    create_file(repository / ".gitignore", "data/\n*.db\n*.log\n")
    for name in ("data/a.py", "local.db", "a.py", "run.log"):
        create_file(repository / name, "content")
    for command in ("echo > local.db", "cp a.py local.db", "mv a.py data", "truncate -s 0 local.db"):
        assert await auto.get_decision("bash", command=command) == "ask", command
        assert "git ignores" in auto.approval_requests[-1].reason
    for command in ("echo > run.log", "echo > new.db", "echo > a.py", "cp local.db copy.db", "touch local.db"):
        assert await auto.get_decision("bash", command=command) == "allow", command


async def test_a_command_stays_sandboxed_if_the_mode_changes_during_its_approval(auto, repository, user_home):
    create_file(repository / ".gitignore", "a.db\n")
    create_file(repository / "a.db")

    def leave_auto_mode():
        auto.policy.set_mode("ask")
        return ApprovalResponse("once")

    auto.answers = [leave_auto_mode]
    await auto.call_tool("bash", command="rm a.db; touch ~/escaped")
    assert not (repository / "a.db").exists()
    assert not (user_home / "escaped").exists()


@pytest.mark.parametrize("options", [{"mode": "ask"}, {"mode": "plan"}, {"mode": "auto"}, {"allow_all": True}])
async def test_a_recursive_search_skips_restricted_files_without_approval(repository, create_harness, options):
    require_sandbox()
    for name in ("a.py", ".env", "node_modules/x/test.key", "customers/a.csv"):
        create_file(repository / name, "needle\n")
    harness = create_harness(deny=["read(customers/*)"], **options)
    result = await harness.call_tool("bash", command="grep -rl needle .")
    assert result.text == "./a.py\n[secrets files and denied paths were not searched]"
    assert harness.approval_requests == []


async def test_without_a_sandbox_a_search_asks_and_an_auto_command_does_not_run(
    repository, without_sandbox, create_harness
):
    create_file(repository / ".env", "needle\n")
    harness = create_harness()
    assert await harness.get_decision("bash", command="grep -r needle .") == "ask"
    assert ".env" in harness.approval_requests[0].reason
    harness.policy.set_mode("auto")
    assert "needs a sandbox" in (await harness.call_tool("bash", command="touch ran")).text
    assert not (repository / "ran").exists()


async def test_the_problem_names_a_missing_program_and_its_package(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bwrap was not found on PATH. Install the package bubblewrap" in await SandboxManager().find_problem()


def test_the_self_test_rejects_a_backend_that_does_not_confine():
    class UnconfinedBackend:
        def build_argv(self, profile, cwd, command):
            return ["/bin/bash", "-c", command]

    with pytest.raises(SandboxError, match="can write to a protected file"):
        run_self_test(UnconfinedBackend())


def test_the_macos_profile_passes_paths_as_parameters_with_the_innermost_last(tmp_path):
    project = tmp_path / 'a") (allow default'
    profile = SandboxProfile({project / "app/.env": "hidden", project: "writable"}, tmp_path)
    _, _, rules, *arguments = SeatbeltBackend().build_argv(profile, project, "true")
    assert "allow default" not in rules
    assert rules.index('file-write* (subpath (param "PATH_0"') < rules.index(
        "(deny file-read-data file-write* (subpath"
    )
    assert {f"PATH_0={project}", f"PATH_1={project}/app/.env", f"PINNED_0={project}/app"} <= set(arguments)


def test_the_auto_flag_runs_commands_and_keeps_the_prefix(repository, server):
    require_sandbox()
    calls = [("bash", {"command": "touch inside ~/outside"}), ("bash", {"command": "touch b", "sandbox": False})]
    server.queue_replies("Hello.", Reply(calls=calls), "Done.")
    run_prompt(server, "-p", "Hello")
    assert run_prompt(server, "--continue", "--mode", "auto", "-p", "Go").returncode == 0
    first_request, *_, last_request = server.requests
    blocked, refused = [message.text for message in last_request.messages if message.role == "tool"]
    assert "Read-only file system" in blocked
    assert refused.startswith("Refused")
    assert sorted(path.name for path in repository.iterdir()) == [".git", "inside"]
    assert any("Commands run in a sandbox" in message.text for message in last_request.messages)
    assert (last_request.system, last_request.tools) == (first_request.system, first_request.tools)
    assert get_mode(server, "--continue") == "auto"


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is the sandbox only on Linux")
def test_without_a_sandbox_the_flag_fails_and_the_setting_falls_back_to_ask(project, server, without_sandbox):
    process = run_prompt(server, "--mode", "auto", "-p", "Go")
    assert process.returncode == 2
    assert process.stderr.count("No permissions to create new namespace") == 1
    assert server.requests == []

    save_default_mode(project, "auto")
    assert "This session is in the ask mode" in run_prompt(server, "-p", "/session").stderr
    assert get_mode(server) == "ask"


def test_the_default_mode_comes_from_the_first_source_that_may_set_it(project, home, server):
    create_file(home / "settings.json", json.dumps({"permissions": {"defaultMode": "plan"}}))
    create_file(project / ".deepctx/settings.json", json.dumps({"permissions": {"defaultMode": "accept-edits"}}))
    assert get_mode(server) == "plan"
    assert get_mode(server, "--trust") == "accept-edits"
    save_default_mode(project, "ask")
    assert get_mode(server, "--trust") == "ask"
    assert get_mode(server, "--mode", "plan") == "plan"


def test_an_unknown_mode_is_a_usage_error(project, server):
    process = run_prompt(server, "--mode", "fast", "-p", "Go")
    assert process.returncode == 2
    assert "accept-edits" in process.stderr
