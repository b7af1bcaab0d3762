"""Through `-p`: secret values reach neither the provider nor any stored file, and their files stay editable."""

import subprocess

import pytest

from deepctx.util.redaction import find_masks
from tests.support.cli import run_cli
from tests.support.server import Reply

ENV_SECRET = "q8Zr2LmX9vTb4KpW7yNc"
NESTED_SECRET = "hunter2-Nested9"
COMMITTED_SECRET = "Hd3Fs6Gj1Ue5Ri0Ao8Pl"
CURRENT_SECRET = "Vb7Nm2Xc5Zl9Kj4Hg1Fd"
VARIABLE_SECRET = "ghp_Aa1Bb2Cc3Dd4Ee5Ff6Gg7"
ENV_TEXT = f"API_KEY={ENV_SECRET}\nDEBUG=true\nHOST=localhost\n"


@pytest.fixture
def run_calls(project, server):
    """Run a turn in which the model makes each call in a step of its own, and return the tool results as sent."""

    def run_calls(*calls, prompt="Go."):
        server.queue_replies(*(Reply(calls=[call]) for call in calls), "Done.")
        environment = server.build_environment() | {"GITHUB_TOKEN": VARIABLE_SECRET}
        assert run_cli("--allow-all", "-p", prompt, env=environment).returncode == 0
        return [message.text for message in server.requests[-1].messages if message.role == "tool"]

    (project / ".env").write_text(ENV_TEXT)
    return run_calls


@pytest.fixture
def find_leaks(home, server):
    def find_leaks(*secrets):
        documents = [request.raw for request in server.requests]
        documents += [path.read_bytes() for path in home.rglob("*") if path.is_file()]
        documents.append(run_cli("--continue", "-p", "/export -").stdout.encode())
        return [secret for secret in secrets if any(secret.encode() in document for document in documents)]

    return find_leaks


def make_bash_call(command):
    return ("bash", {"command": command})


def test_secrets_in_command_output_are_masked(project, run_calls, find_leaks):
    (project / "services/api").mkdir(parents=True)
    (project / "services/api/.env.local").write_text(f'export SIGNING_KEY="{NESTED_SECRET}"\n')
    (project / "secrets.yaml").write_text(f"stripe: {COMMITTED_SECRET}\n")
    git = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    subprocess.run(f"git init -q && git add secrets.yaml && {git} commit -qm first", shell=True, check=True)
    (project / "secrets.yaml").write_text(f"stripe: {CURRENT_SECRET}\n")
    commands = [
        "grep -rn KEY . --exclude-dir=.git",
        "git diff",
        "env | grep GITHUB_TOKEN",
        "cat .env; seq 9000; cat .env",
    ]
    grep, diff, variables, large_output = run_calls(*map(make_bash_call, commands))
    assert [len(find_masks(text)) for text in (grep, diff, variables, large_output)] == [2, 2, 1, 1]
    assert "DEBUG=true\nHOST=localhost" in large_output
    assert find_leaks(ENV_SECRET, NESTED_SECRET, COMMITTED_SECRET, CURRENT_SECRET, VARIABLE_SECRET) == []


def test_secret_that_a_command_generates_is_masked_in_its_own_output(project, run_calls, find_leaks):
    generate = "echo KEY=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"
    (project / "a/b").mkdir(parents=True)
    run_calls(
        make_bash_call(f"echo start; sleep 0.1; {generate} | tee a/b/.env"),
        make_bash_call(f"seq 9000; mkdir c; {generate} | tee c/.env; seq 9000"),
    )
    secrets = [(project / name).read_text().strip().removeprefix("KEY=") for name in ("a/b/.env", "c/.env")]
    assert find_leaks(*secrets) == []


def test_secrets_in_prompts_attachments_instructions_reads_and_searches_are_masked(project, run_calls, find_leaks):
    for name in ("config.py", "AGENTS.md"):
        (project / name).write_text(f'KEY = "{ENV_SECRET}"\n')
    (project / "long.js").write_text("x" * 385 + f" KEY={ENV_SECRET}\n")
    results = run_calls(
        ("read", {"path": ".env"}), ("grep", {"pattern": "KEY"}), prompt=f"Is {ENV_SECRET} in @config.py?"
    )
    assert all(map(find_masks, results))
    assert find_leaks(ENV_SECRET[:8]) == []


def test_file_with_a_secret_is_editable_and_no_mask_is_written(project, server):
    def reply_to(request):
        results = [message.text for message in request.messages if message.role == "tool"]
        if not results:
            return Reply(calls=[("read", {"path": ".env"})])
        if len(results) > 1:
            return "Done."
        (mask,) = find_masks(results[0])
        edit = {"path": ".env", "old_string": f"API_KEY={mask}\nDEBUG=true", "new_string": f"KEY={mask}\nDEBUG=false"}
        return Reply(calls=[("edit", edit), ("write", {"path": "copy.txt", "content": mask})])

    (project / ".env").write_text(ENV_TEXT)
    server.script = reply_to
    assert run_cli("--allow-all", "-p", "Go.", env=server.build_environment()).returncode == 0
    assert (project / ".env").read_text() == f"KEY={ENV_SECRET}\nDEBUG=false\nHOST=localhost\n"
    assert not (project / "copy.txt").exists()


def test_password_that_the_model_chose_can_be_written_to_a_second_file(project, run_calls):
    line = f"DB_PASSWORD={NESTED_SECRET}\n"
    run_calls(("write", {"path": "db.env", "content": line}), ("write", {"path": "compose.txt", "content": line}))
    assert (project / "compose.txt").read_text() == line


@pytest.mark.parametrize("command", ["/compact", f"/pin Use {ENV_SECRET}", f"/session rename {ENV_SECRET}"])
def test_a_command_in_a_resumed_session_masks_secrets(project, server, run_calls, find_leaks, command):
    (project / "config.py").write_text("DEBUG = 1\n")
    run_calls(("edit", {"path": "config.py", "old_string": "1", "new_string": "2"}), prompt="Fix it. " * 2000)
    (project / "config.py").write_text(f"DEBUG = 2\nKEY = '{ENV_SECRET}'\n")
    (project / "AGENTS.md").write_text(f"The key is {ENV_SECRET}.\n")
    for prompt in (command, "Go on."):
        assert run_cli("--continue", "-p", prompt, env=server.build_environment()).returncode == 0
    assert find_leaks(ENV_SECRET) == []


def test_the_working_set_of_a_compaction_in_a_resumed_session_is_masked(project, server, run_calls):
    (project / "config.py").write_text(f"DEBUG = 1\nKEY = '{ENV_SECRET}'\n")
    run_calls(("edit", {"path": "config.py", "old_string": "= 1", "new_string": "= 2"}), prompt="Fix it. " * 2000)
    for prompt in ("/compact", "Go on."):
        assert run_cli("--continue", "-p", prompt, env=server.build_environment()).returncode == 0
    assert b"KEY = '[deepctx masked" in server.requests[-1].raw
    assert ENV_SECRET.encode() not in server.requests[-1].raw
