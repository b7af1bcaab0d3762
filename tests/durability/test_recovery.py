"""Resuming after a real process was terminated, its log was damaged, or its storage failed."""

import fcntl
import re
import resource
import shlex
import shutil
import signal
import sys
import threading

import pytest

from deepctx.session.entries import Compaction, ToolResult, UserMessage
from tests.support.cli import run_cli, start_cli
from tests.support.polling import poll_until
from tests.support.server import Reply

PYTHON = shlex.quote(sys.executable)
LOCK_SCRIPT = """\
import fcntl, sys, time
file = open(sys.argv[1], "w")
fcntl.flock(file, fcntl.LOCK_EX)
print("locked", file=file, flush=True)
time.sleep(120)
"""


@pytest.fixture
def log_path(project, home, server):
    """The log of a session with one finished turn."""
    server.queue_replies("First\u2028answer.")
    assert run_cli("-p", "First\u2028request.", env=server.build_environment()).returncode == 0
    (path,) = home.glob("sessions/*/log.jsonl")
    return path


def continue_session(server, *arguments, prompt="Next.", **options):
    return run_cli("--continue", *arguments, "-p", prompt, env=server.build_environment(), **options)


def list_sent_texts(server):
    return [message.text for message in server.requests[-1].messages[1:]]  # after the environment


def is_unlocked(path):
    """Tell whether the process that locked `path` has exited. Its pid would exist until it is reaped."""
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_sigterm_terminates_every_child_and_leaves_the_session_resumable(project, server, read_entries):
    (project / "lock.py").write_text(LOCK_SCRIPT)
    commands = [f"{PYTHON} lock.py background &", f"{PYTHON} lock.py piped | cat", "touch queued"]
    server.queue_replies(Reply(calls=[("bash", {"command": command}) for command in commands]))
    lock_paths = [project / "background", project / "piped"]
    with start_cli("--allow-all", "-p", "Go.", env=server.build_environment()) as process:
        poll_until(lambda: all(path.exists() and path.read_text() for path in lock_paths))
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    poll_until(lambda: all(map(is_unlocked, lock_paths)))
    assert continue_session(server).returncode == 0
    assert server.rejections == []
    assert [result.failed for result in read_entries(ToolResult)] == [False, True, True]
    assert not (project / "queued").exists()


def test_kill_during_a_summary_request_changes_nothing(project, server, read_entries):
    server.queue_replies("Words. " * 3000, "More words. " * 3000)
    run_cli("-p", "One.", env=server.build_environment())
    continue_session(server, prompt="Two.")
    expected = list_sent_texts(server)
    server.summaries.append(Reply(start_gate=threading.Event()))
    with start_cli("--continue", "-p", "/compact", env=server.build_environment()):
        poll_until(lambda: server.requests[-1].purpose == "summary")
    assert continue_session(server).returncode == 0
    assert list_sent_texts(server)[:3] == expected
    assert read_entries(Compaction) == []


def test_incomplete_tail_is_set_aside_and_reported_once(log_path, server):
    tail = b'{"type":"user","id":9,"te' + bytes(4096)
    log_path.write_bytes(log_path.read_bytes() + tail)
    process = continue_session(server)
    (aside_path,) = log_path.parent.glob("set-aside-*")
    assert process.returncode == 0
    assert aside_path.read_bytes() == tail
    assert f"set aside in {aside_path}" in process.stderr
    assert list_sent_texts(server) == ["First\u2028request.", "First\u2028answer.", "Next."]
    assert continue_session(server).stderr == ""


@pytest.mark.parametrize("tag", ["header", "prefix", "user", "assistant", "result"])
def test_next_request_is_valid_whichever_record_is_damaged(project, home, server, tag):
    server.queue_replies(Reply(calls=[("glob", {"pattern": "*"})] * 2), "Answer.")
    run_cli("-p", "Request.", env=server.build_environment("anthropic"))
    (log_path,) = home.glob("sessions/*/log.jsonl")
    data = log_path.read_bytes().replace(b'{"type":"%s"' % tag.encode(), b"\xff" * 9, 1)
    log_path.write_bytes(data)
    process = run_cli("--continue", "-p", "Next.", env=server.build_environment("anthropic"))
    assert (process.returncode, server.rejections) == (0, [])
    assert "is damaged" in process.stderr
    assert "Answer." in list_sent_texts(server)
    assert log_path.read_bytes().startswith(data)


def test_second_process_is_refused_and_the_first_continues(log_path, server, read_entries):
    gate = threading.Event()
    server.queue_replies(Reply("Answer.", start_gate=gate))
    with start_cli("--continue", "-p", "Slow.", env=server.build_environment()) as first:
        poll_until(lambda: len(server.requests) == 2)
        second = continue_session(server)
        gate.set()
        assert (first.stdout.read(), first.wait()) == ("Answer.\n", 0)
    assert second.returncode == 1
    assert "open in another deepctx" in second.stderr
    assert [message.text for message in read_entries(UserMessage)][1:] == ["Slow."]


@pytest.mark.parametrize("free_bytes", [10, 2000], ids=["at the user message", "at a result"])
def test_full_disk_is_reported_and_the_session_resumes(project, log_path, server, free_bytes):
    (project / "big.txt").write_text("a line\n" * 1000)
    server.queue_replies(Reply(calls=[("read", {"path": "big.txt"})]))
    data = log_path.read_bytes()
    limit = len(data) + free_bytes
    failed = continue_session(server, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert failed.returncode == 1
    assert "disk full" in failed.stderr
    process = continue_session(server)
    assert (process.returncode, process.stderr, server.rejections) == (0, "", [])
    assert log_path.read_bytes().startswith(data)


def test_newer_format_is_refused_and_unchanged(log_path, server):
    data = log_path.read_bytes().replace(b'"format":2', b'"format":3')
    log_path.write_bytes(data)
    process = continue_session(server)
    assert process.returncode == 1
    assert log_path.read_bytes() == data
    assert "Upgrade deepctx" in process.stderr


def test_sessions_directory_deleted_during_a_turn_is_reported_and_restored(log_path, home, server):
    def delete_sessions(request):
        shutil.rmtree(home / "sessions")
        return "Second answer."

    server.script = delete_sessions
    process = continue_session(server, prompt="Second request.")
    assert process.returncode == 0
    assert "was deleted or replaced" in process.stderr
    server.script = lambda request: "Done."
    assert continue_session(server).stderr == ""
    assert list_sent_texts(server)[1:] == ["First\u2028answer.", "Second request.", "Second answer.", "Next."]


def test_failed_fsync_is_reported(log_path, server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import errno, os\ndef fsync(descriptor): raise OSError(errno.EIO, 'Input/output error')\nos.fsync = fsync\n"
    )
    process = run_cli("--continue", "-p", "Next.", env=server.build_environment() | {"PYTHONPATH": str(tmp_path)})
    assert process.stdout == "Done.\n"
    assert "Input/output error. A crash or power failure may lose recent messages" in process.stderr


@pytest.mark.parametrize("is_deleted_by_hand", [False, True])
def test_fork_reads_saved_output_after_its_parent_is_deleted(log_path, server, read_entries, is_deleted_by_hand):
    server.queue_replies(Reply(calls=[("bash", {"command": "seq 20000"})]), "Done.")
    continue_session(server, "--allow-all")
    (output_path,) = re.findall(r"/\S+/outputs/\w+\.txt", read_entries(ToolResult)[-1].text)
    assert continue_session(server, prompt="/fork").returncode == 0
    if is_deleted_by_hand:
        shutil.rmtree(log_path.parent)
    else:
        assert run_cli("-p", f"/session delete {log_path.parent.name} --yes").returncode == 0
    calls = [
        ("read", {"path": output_path, "offset": 12345, "limit": 1}),
        ("grep", {"pattern": "^12345$", "path": output_path}),
    ]
    server.queue_replies(Reply(calls=calls), "Done.")
    continue_session(server)
    for result in read_entries(ToolResult)[-2:]:
        assert not result.failed
        assert "12345" in result.text
