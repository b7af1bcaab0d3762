"""The scans behind undo: watching a large project, scanning ahead of a command, and completing a scan after a kill."""

import asyncio
import mmap
import os
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from deepctx.commands.registry import run_command
from deepctx.session.entries import WorkspaceChange
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.settings.paths import get_data_directory
from deepctx.util.clock import Clock
from deepctx.workspace import change_tracker, mirror
from deepctx.workspace.mirror import WorkspaceMirror
from deepctx.workspace.pending_scan import load_pending_scan
from deepctx.workspace.transitions import CHANGED_AFTER_END, Attribution
from tests.support.agent import ScriptedModel, make_agent, run_turn
from tests.support.cli import run_cli, start_cli
from tests.support.polling import wait_until
from tests.support.server import Reply
from tests.support.workspace_tree import create_repository, make_command_reply, read_tree, write_files

FILES = {"a": b"a", "src/b": b"b", "src/deep/c": b"c", ".gitignore": b"build\n"}
KILL_AROUND_SCAN_PROGRAM = """
import os, runpy, signal
from deepctx.workspace.mirror import WorkspaceMirror
scan = WorkspaceMirror.scan
commit = WorkspaceMirror.commit

def kill_at(point):
    if point == os.environ["KILL_POINT"] and not os.path.exists("a"):
        os.kill(os.getpid(), signal.SIGKILL)

def scan_and_kill(self, attribution=None):
    transitions = scan(self, attribution)
    kill_at("after the scan")
    return transitions

def commit_and_kill(self):
    kill_at("before the commit")
    commit(self)
    kill_at("after the commit")

WorkspaceMirror.scan = scan_and_kill
WorkspaceMirror.commit = commit_and_kill
runpy.run_module("deepctx", run_name="__main__")
"""


@pytest.fixture
def watched_mirror(project, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "MIN_WATCHED_FILE_COUNT", 0)
    create_repository(project, FILES)
    write_files(project, {"build/output": b"ignored"})
    (project / "empty").mkdir()
    os.link(project / "src/b", tmp_path / "link")
    project_mirror = WorkspaceMirror(project, tmp_path / "data/mirrors")
    project_mirror.scan()
    project_mirror.scan()
    if not project_mirror.is_watched:
        pytest.skip("the temporary directory cannot be watched")
    yield project_mirror
    project_mirror.close()


def list_changed_paths(project_mirror):
    return [transition.path for transition in project_mirror.scan(Attribution("command", lambda content: None))]


def test_watched_project_is_not_listed_again_while_no_file_is_new(watched_mirror, project, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "list_directory", None)
    write_files(project, {"build/output": b"rebuilt", "temporary": b"replaced"})
    (project / "temporary").replace(project / "a")
    assert list_changed_paths(watched_mirror) == ["a"]
    with (project / "src/deep/c").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0:1] = b"x"
    assert list_changed_paths(watched_mirror) == ["src/deep/c"]
    (tmp_path / "link").write_bytes(b"written through a link outside the project")
    (project / "a").unlink()
    assert list_changed_paths(watched_mirror) == ["a", "src/b"]
    assert list_changed_paths(watched_mirror) == []


def test_watcher_follows_new_moved_and_no_longer_ignored_directories(watched_mirror, project):
    write_files(project, {"empty/d": b"d", "new/e": b"e"})
    assert list_changed_paths(watched_mirror) == ["empty/d", "new/e"]
    (project / "src/deep").rename(project / "moved")
    assert list_changed_paths(watched_mirror) == ["moved/c", "src/deep/c"]
    write_files(project, {".gitignore": b""})
    assert list_changed_paths(watched_mirror) == [".gitignore", "build/output"]
    for content in (b"first", b"second", b"third"):
        for name in ("build/output", "moved/c", "new/e"):
            write_files(project, {name: content})
            assert list_changed_paths(watched_mirror) == [name]


def test_changes_are_found_after_the_event_queue_overflows(watched_mirror, project):
    max_event_count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if max_event_count > 100_000:
        pytest.skip("the event queue is too long to fill")
    for _ in range(max_event_count // 2 + 1):
        os.utime(project / "a")
        os.utime(project / "src/b")
    write_files(project, {"src/deep/c": b"changed"})
    assert list_changed_paths(watched_mirror) == ["src/deep/c"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a watcher")
def test_project_with_too_many_directories_to_watch_is_scanned_whole(project, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "MIN_WATCHED_FILE_COUNT", 0)
    monkeypatch.setattr("deepctx.util.directory_watcher._WATCH_LIMIT_FRACTION", 0)
    create_repository(project, FILES)
    project_mirror = WorkspaceMirror(project, tmp_path / "data/mirrors")
    project_mirror.scan()
    assert not project_mirror.is_watched
    write_files(project, {"src/deep/c": b"changed"})
    assert list_changed_paths(project_mirror) == ["src/deep/c"]
    project_mirror.close()


async def test_repository_is_copied_while_the_model_replies(project, monkeypatch):
    monkeypatch.setattr(change_tracker, "REFRESH_DELAY_SECONDS", 0)
    create_repository(project, {"a": b"committed content"})
    agent = make_agent(project)

    async def reply_once_copied(request):
        store_paths = get_data_directory().rglob
        await wait_until(lambda: any(b"committed content" in path.read_bytes() for path in store_paths("*.sqlite")))
        write_files(project, {"a": b"the user's version"})
        return make_command_reply("rm a")

    agent.provider.replies.append(reply_once_copied)
    assert await run_turn(agent, "go") == "done"
    await run_command("/undo --yes", agent)
    await agent.close()
    assert (project / "a").read_bytes() == b"the user's version"


def test_headless_prompt_without_a_command_copies_nothing(server, project):
    create_repository(project, FILES)
    server.queue_replies(Reply("Hello.", delay=3 * change_tracker.REFRESH_DELAY_SECONDS))
    assert run_cli("-p", "Hi", env=server.build_environment()).stdout == "Hello.\n"
    assert not (get_data_directory() / change_tracker.MIRRORS_DIRECTORY).exists()


def run_until_killed(server, command, *, is_command_finished):
    """Run `command` in a process that never gets to the scan after it."""
    script = (
        "import runpy, threading; from deepctx.workspace import change_tracker, mirror;"
        "change_tracker.MAX_FOREGROUND_FILE_COUNT = -1; scan = mirror.WorkspaceMirror.scan;"
        "mirror.WorkspaceMirror.scan = lambda self, attribution=None: "
        "threading.Event().wait() if attribution else scan(self);"
        "runpy.run_module('deepctx', run_name='__main__')"
    )
    has_result = threading.Event()
    server.script = lambda request: has_result.set() or Reply(start_gate=server.closing)
    if not is_command_finished:
        command += "; kill -9 $PPID"
    server.queue_replies(Reply(calls=[("bash", {"command": command})]))
    with start_cli(
        "-p", "go", "--allow-all", env=server.build_environment(), program=[sys.executable, "-c", script]
    ) as process:
        if is_command_finished:
            assert has_result.wait(60)
        else:
            process.wait(60)
    server.script = None


def test_command_is_undone_after_a_kill_before_its_scan(server, project):
    create_repository(project, FILES)
    expected_tree = read_tree(project)
    run_until_killed(server, "rm a; echo x > src/b; echo x > new; echo x > src/deep/c", is_command_finished=True)
    time.sleep(0.05)  # past the granularity of file timestamps
    write_files(project, {"src/deep/c": b"the user's version"})
    expected_tree["src/deep/c"] = read_tree(project)["src/deep/c"]
    output = run_cli("--continue", "-p", "/undo --yes").stdout
    assert f"skipped src/deep/c ({CHANGED_AFTER_END})" in output
    assert read_tree(project) == expected_tree


def test_file_that_a_command_deleted_is_restored_after_a_kill_during_it(server, project):
    create_repository(project, FILES)
    run_until_killed(server, "sleep 0.05; rm a; echo x > src/b", is_command_finished=False)
    output = run_cli("--continue", "-p", "/undo --yes").stdout
    assert f"skipped src/b ({CHANGED_AFTER_END})" in output
    assert (project / "a").read_bytes() == b"a"


@pytest.mark.parametrize("kill_point", ["after the scan", "before the commit", "after the commit"])
def test_command_is_logged_once_after_a_kill_around_its_scan(server, project, kill_point):
    create_repository(project, FILES)
    expected_tree = read_tree(project)
    server.queue_replies(Reply(calls=[("bash", {"command": "rm a; echo x > src/b; sleep 0.05"})]))
    program = [sys.executable, "-c", KILL_AROUND_SCAN_PROGRAM]
    environment = server.build_environment() | {"KILL_POINT": kill_point}
    with start_cli("-p", "go", "--allow-all", env=environment, program=program) as process:
        assert process.wait(60) == -signal.SIGKILL
    assert "skipped" not in run_cli("--continue", "-p", "/undo --yes").stdout
    assert read_tree(project) == expected_tree
    with closing(Session.open(SessionStore().find_latest_session(project), Clock())) as session:
        changes = [change for change in session.iter_entries(WorkspaceChange) if change.label.startswith("rm a")]
    assert [(change.problem, len(change.files)) for change in changes] == [("", 2)]


def test_killed_command_is_named_if_the_copy_of_the_project_is_gone(server, project):
    create_repository(project, FILES)
    run_until_killed(server, "rm a", is_command_finished=True)
    for path in get_data_directory().rglob("*.sqlite"):
        path.unlink()
    output = run_cli("--continue", "-p", "/undo --yes").stdout
    assert "skipped the changes of `rm a` (not saved: deepctx was killed" in output
    assert (project / "src/b").exists()


async def test_command_that_is_stopped_before_it_starts_leaves_no_pending_scan(project, monkeypatch):
    monkeypatch.setattr(change_tracker, "MAX_FOREGROUND_FILE_COUNT", 0)
    create_repository(project, FILES)
    agent = make_agent(project, ScriptedModel())
    await run_turn(agent, "Hello.")
    tracker = agent.runtime.changes

    async def track_two_commands():
        async with tracker.track("first"):
            pass
        async with tracker.track("second"):
            pytest.fail("the second command started")

    def is_second_command_pending():
        pending_scan = load_pending_scan(agent.session)
        return pending_scan and pending_scan.label == "second"

    scan_project = WorkspaceMirror.scan
    is_cancelled = threading.Event()

    def scan_after_cancellation(self, attribution=None):
        if is_second_command_pending():
            is_cancelled.wait()
        return scan_project(self, attribution)

    monkeypatch.setattr(WorkspaceMirror, "scan", scan_after_cancellation)
    task = asyncio.create_task(track_two_commands())
    await wait_until(is_second_command_pending)
    task.cancel()
    await asyncio.wait([task])
    is_cancelled.set()
    await agent.close()
    assert load_pending_scan(agent.session) is None
