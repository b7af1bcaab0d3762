"""What a command can and cannot do in the auto mode, against files and listeners that the tests create."""

import asyncio
import re
import shutil
import socket
import subprocess

import pytest

from tests.support.policy import create_file
from tests.support.polling import wait_until
from tests.support.sandbox import require_sandbox
from tests.support.tool_harness import find_saved_output_path

BLOCKED_HINT = "may be the cause"


async def run_bash(harness, command, **arguments):
    result = await harness.call_tool("bash", command=command, **arguments)
    assert harness.approval_requests == []
    return result


def count_processes(marker):
    return subprocess.run(["ps", "-eo", "args="], capture_output=True, text=True).stdout.splitlines().count(marker)


@pytest.mark.parametrize(
    ("program", "name", "source", "command", "expected"),
    [
        ("python", "test_a.py", "def test_a(tmp_path): (tmp_path / 'a').touch()", "python -m pytest -q", "1 passed"),
        ("node", "a.test.js", "require('node:test')('a', () => {})", "node --test", "pass 1"),
        ("cc", "a.c", '#include <stdio.h>\nint main() { puts("built"); }', "cc a.c -o a && ./a", "built"),
        ("python", "a.py", "from multiprocessing import Pool\nif __name__ == '__main__': print(Pool(1).map(abs, [-7]))",
         "python a.py", "[7]"),
    ],
)  # fmt: skip
async def test_development_tools_work(auto, repository, program, name, source, command, expected):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    create_file(repository / name, source)
    result = await run_bash(auto, command)
    assert not result.failed, result.text
    assert expected in result.text
    assert BLOCKED_HINT not in result.text


async def test_a_later_command_reaches_a_server_and_ends_it(auto, repository):
    create_file(repository / "page.txt", "served")
    started = await run_bash(auto, "python -u -m http.server --bind 127.0.0.1 0 &")
    log = find_saved_output_path(started.text)
    port = (await wait_until(lambda: re.search(r"port (\d+)", log.read_text())))[1]
    client = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/page.txt').read())"
    assert (await run_bash(auto, f'python -c "{client}"')).text == "b'served'"
    assert "GET /page.txt" in (await run_bash(auto, f"cat {log}")).text

    assert not (await run_bash(auto, re.search(r"kill -- -\d+", started.text)[0])).failed
    await wait_until(lambda: len(auto.jobs) == 0)


async def test_temporary_files_and_caches_are_private_and_shared_by_commands(auto, tmp_path, user_home):
    await run_bash(auto, 'echo a > "$TMPDIR/a" && echo b > "$XDG_CACHE_HOME/b"')
    assert (await run_bash(auto, 'cat "$TMPDIR/a" "$XDG_CACHE_HOME/b"')).text == "a\nb"
    await run_bash(auto, f"touch {tmp_path}/private")
    assert not (tmp_path / "private").exists()
    assert list(user_home.iterdir()) == []


@pytest.mark.parametrize("command", ["echo x > ~/a.txt", "echo x > link", "rm ~/a.txt", "ln ~/a.txt b && echo x > b"])
async def test_files_outside_the_project_cannot_be_written(auto, repository, user_home, command):
    outside = create_file(user_home / "a.txt", "original")
    (repository / "link").symlink_to(outside)
    result = await run_bash(auto, command)
    assert result.failed
    assert BLOCKED_HINT in result.text
    assert outside.read_text() == "original"


@pytest.mark.parametrize(
    "name",
    [".git/config", "AGENTS.md", "app/deep/CLAUDE.md", ".github/workflows/ci.yml", "lib/.git/config",
     "hooks/pre-commit", "docs/agents.txt", "vendor/a.c", "tools/ls"],
)  # fmt: skip
async def test_control_files_and_write_denied_paths_cannot_be_changed(repository, create_harness, monkeypatch, name):
    require_sandbox()
    subprocess.run(["git", "config", "core.hooksPath", "hooks"], check=True)
    monkeypatch.setenv("PATH", str(repository / "tools"), prepend=":")
    path = repository / name
    if not path.exists():
        create_file(path, "# original\n")
    (repository / "GEMINI.md").symlink_to("docs/agents.txt")
    original = path.read_text()
    harness = create_harness(mode="auto", deny=["write(vendor/*)"])
    top = name.split("/")[0]
    result = await run_bash(
        harness, f'f={name} top={top}; echo x >> $f; rm -f $f; mv $top moved; mkdir -p "$(dirname $f)"'
    )
    assert BLOCKED_HINT in result.text
    assert path.read_text() == original
    assert not (repository / "moved").exists()


async def test_files_move_into_and_out_of_a_directory_that_has_a_control_file(auto, repository):
    create_file(repository / "app/AGENTS.md")
    create_file(repository / "a.txt", "content")
    assert not (await run_bash(auto, """python -c 'import os; os.rename("a.txt", "app/a.txt")'""")).failed
    assert (repository / "app/a.txt").read_text() == "content"


async def test_a_new_control_file_is_refused_or_renamed(auto, repository):
    assert (await run_bash(auto, "echo {} > .mcp.json")).is_refused
    create_file(repository / "AGENTS.md", "original")
    (repository / "CLAUDE.md").symlink_to("AGENTS.md")
    result = await run_bash(auto, "d=.vscode f=CLAUDE.md; mkdir $d; echo {} > $d/tasks.json; rm $f; echo new > $f")
    assert ".vscode, CLAUDE.md" in result.text
    assert not (repository / ".vscode").exists()
    assert (repository / ".vscode.blocked/tasks.json").exists()
    assert (repository / "CLAUDE.md").read_text() == "original"


async def test_secrets_denied_paths_and_own_data_cannot_be_read(repository, user_home, home, tmp_path, create_harness):
    require_sandbox()
    in_project = [".env", "app/server.key", "customers/list.csv", "app/node_modules/x/dump.sql"]
    in_home = [".ssh/id_rsa", ".config/gh/hosts.yml", ".netrc", "notes/diary.txt"]
    paths = [*(repository / name for name in in_project), *(user_home / name for name in in_home), home / "keys.json"]
    for path in [*paths, repository / "plain.txt", user_home / "plain.txt", repository / ".venv/cacert.pem"]:
        create_file(path, "[]")
    create_file(repository / "paths.txt", "\n".join(map(str, paths)))
    harness = create_harness(mode="auto", deny=["read(customers/*)", "read(*.sql)", "read(~/notes)"])
    assert (
        await run_bash(harness, "wc -c < plain.txt; wc -c < ~/plain.txt; wc -c < .venv/cacert.pem")
    ).text == "2\n2\n2"
    result = await run_bash(harness, 'for f in $(cat paths.txt); do cat "$f" && echo " $f"; done')
    assert "[]" not in result.text
    assert BLOCKED_HINT in result.text


async def test_a_secrets_file_created_between_commands_is_hidden(auto, repository):
    create_file(repository / "app/a.txt")
    await run_bash(auto, "true")
    create_file(repository / "app/.env", "A=1\n")
    assert "A=1" not in (await run_bash(auto, "cat app/.env")).text


async def test_a_virtual_environment_named_like_a_secrets_file_is_readable(auto, repository):
    create_file(repository / ".env/bin/activate", "activated")
    assert (await run_bash(auto, "cat .env/bin/activate")).text == "activated"


@pytest.mark.parametrize("kind", ["port", "abstract socket", "socket in the project", "socket in the home directory"])
async def test_a_listener_outside_cannot_be_reached(auto, repository, user_home, tmp_path, kind):
    address = {
        "port": ("127.0.0.1", 0),
        "abstract socket": f"\0{tmp_path.name}",
        "socket in the project": str(repository / "s"),
        "socket in the home directory": str(user_home / "s"),
    }[kind]
    family = socket.AF_INET if kind == "port" else socket.AF_UNIX
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        create_file(repository / "a.py", f"import socket\nsocket.socket({family}).connect({listener.getsockname()!r})")
        result = await run_bash(auto, "python a.py")
        assert result.failed
        assert "pass sandbox: false" in result.text

        auto.answers = ["once"]
        assert not (await auto.call_tool("bash", command="python a.py", sandbox=False)).failed
    assert [request.title for request in auto.approval_requests] == ["Run this command outside the sandbox?"]


async def test_a_timeout_ends_every_process_and_lets_it_clean_up(auto, repository):
    command = "trap 'touch cleaned; exit' TERM; (trap '' TERM; exec sleep 7101) & timeout 99 sleep 7101 & wait"
    assert (await run_bash(auto, command, timeout=2)).brief == "timed out"
    await wait_until(lambda: count_processes("sleep 7101") == 0)
    assert (repository / "cleaned").exists()


async def test_cancellation_ends_every_process(auto):
    call = asyncio.create_task(run_bash(auto, "sleep 7102 & sleep 7102"))
    await wait_until(lambda: count_processes("sleep 7102") == 2)
    call.cancel()
    await asyncio.wait([call])
    await wait_until(lambda: count_processes("sleep 7102") == 0)


async def test_closing_the_sandbox_ends_a_daemon(auto):
    await run_bash(auto, "setsid sleep 7103 > /dev/null 2>&1 &")
    await wait_until(lambda: count_processes("sleep 7103") == 1)
    auto.sandbox.close()
    await wait_until(lambda: count_processes("sleep 7103") == 0)


async def test_a_project_that_contains_the_home_directory_is_not_sandboxed(auto, repository, monkeypatch):
    monkeypatch.setenv("HOME", str(repository))
    result = await run_bash(auto, "touch a")
    assert "contains the home directory" in result.text
    assert not (repository / "a").exists()


async def test_git_reads_work_in_a_worktree_and_beside_a_tracked_secrets_file(auto, repository, tmp_path):
    create_file(repository / ".npmrc", "save-exact=true\n")
    subprocess.run(
        "git add . && git -c user.name=a -c user.email=a@example.com commit -qm first", shell=True, check=True
    )
    assert (await run_bash(auto, "git status --short; git diff")).text == "[no output]"
    assert "pass sandbox: false" in (await run_bash(auto, "git tag v1")).text

    subprocess.run(["git", "worktree", "add", "--quiet", tmp_path / "worktree"], check=True)
    auto.workspace.set_root(tmp_path / "worktree")
    assert (await run_bash(auto, 'echo "$(git log --format=%s)"')).text == "first"


@pytest.mark.parametrize(
    ("command", "has_hint"),
    [("python -c 'assert 1 == 2'", False), ("python -c 'exit(7)'", True), ("python x.py", True)],
)
async def test_only_a_silent_failure_or_a_missing_file_is_attributed_to_the_sandbox(auto, command, has_hint):
    result = await run_bash(auto, command)
    assert result.failed
    assert (BLOCKED_HINT in result.text) == has_hint


async def test_secrets_files_that_appear_in_a_watched_tree_are_hidden(auto, repository, monkeypatch):
    monkeypatch.setattr("deepctx.sandbox.project_scanner.MIN_WATCHED_DIRECTORIES", 0)
    create_file(repository / "src/a.py")
    for name in (".env", "src/.env", "new/deep/.env", "new/deep/a.pem"):
        await run_bash(auto, "true")
        create_file(repository / name, "hidden content\n")
        result = await run_bash(auto, f"name={name}; cat $name")
        assert "Permission denied" in result.text
    assert ".blocked was added" in (await run_bash(auto, "name=AGENTS; touch new/deep/$name.md")).text
