"""A project directory that is renamed or deleted, during a run or between runs."""

import json
import shutil

import pytest

from tests.support.cli import parse_events, run_cli
from tests.support.server import Reply


@pytest.fixture
def renamed(project):
    """The path that the project directory is renamed to. It does not exist yet."""
    return project.with_name("renamed")


@pytest.fixture
def run_json(server):
    """Returns a function that runs one turn in `cwd`, with every call allowed."""

    def run_turn(cwd, *flags):
        flags = ("--allow-all", "--output-format", "json", *flags)
        return run_cli("-p", "Go", *flags, cwd=cwd, env=server.build_environment())

    return run_turn


def make_write_reply(path="sub/new.txt"):
    return Reply(calls=[("write", {"path": str(path), "content": "new\n"})])


def change_directory_during_first_request(server, change, *replies):
    remaining_replies = list(replies)

    def build_reply(request):
        if len(server.requests) == 1:
            change()
        return remaining_replies.pop(0) if remaining_replies else "Done."

    server.script = build_reply


def get_session_id(process):
    return parse_events(process.stdout)[-1]["session"]


def test_running_turn_follows_a_rename(project, renamed, server, run_json):
    change_directory_during_first_request(server, lambda: project.rename(renamed), make_write_reply())
    process = run_json(project)
    assert process.returncode == 0
    assert f"moved from {project} to {renamed}" in process.stderr
    assert (renamed / "sub/new.txt").read_text() == "new\n"
    assert str(renamed) in server.requests[-1].system
    assert not project.exists()

    continued = run_json(renamed, "--continue")
    assert (get_session_id(continued), continued.stderr) == (get_session_id(process), "")


def test_rename_by_a_command_applies_to_the_next_call_of_the_same_step(project, renamed, server, run_json):
    calls = [("bash", {"command": f"mv {project} {renamed}"}), *make_write_reply().calls]
    server.queue_replies(Reply(calls=calls))
    assert run_json(project).returncode == 0
    assert (renamed / "sub/new.txt").exists()
    assert not project.exists()


def test_project_deny_rules_still_apply_after_a_rename(project, renamed, server, run_json):
    (project / "private.txt").write_text("private content")
    (project / ".deepctx").mkdir()
    (project / ".deepctx/settings.json").write_text(json.dumps({"permissions": {"deny": ["read(private.txt)"]}}))
    read_reply = Reply(calls=[("read", {"path": "private.txt"})])
    change_directory_during_first_request(server, lambda: project.rename(renamed), read_reply)
    (result,) = parse_events(run_json(project).stdout, "tool_result")
    assert result["failed"]
    assert "read(private.txt)" in result["text"]


def test_deleted_directory_stops_the_turn_and_the_session_resumes_elsewhere(project, renamed, server, run_json):
    replies = (make_write_reply(), make_write_reply())
    change_directory_during_first_request(server, lambda: shutil.rmtree(project), *replies)
    process = run_json(project)
    session_id = get_session_id(process)
    assert process.returncode == 1
    assert f"{project} no longer exists" in process.stderr
    assert f"--resume {session_id}" in process.stderr

    renamed.mkdir()  # it may get the inode number of the deleted directory
    continued = run_json(renamed, "--continue")
    assert continued.returncode == 2
    assert f"moved from {project}, run: deepctx --resume {session_id}" in continued.stderr

    resumed = run_json(renamed, "--resume", session_id)
    assert resumed.returncode == 0
    assert f"{project} no longer exists" in resumed.stderr
    assert (renamed / "sub/new.txt").exists()
    assert not project.exists()
    assert get_session_id(run_json(renamed, "--continue")) == session_id


@pytest.mark.parametrize("flag", ["--continue", "--resume"])
def test_stored_session_continues_in_the_renamed_directory(project, renamed, server, run_json, flag):
    session_id = get_session_id(run_json(project))
    project.rename(renamed)
    server.queue_replies(make_write_reply())
    flags = [flag, session_id] if flag == "--resume" else [flag]
    process = run_json(renamed, *flags)
    assert parse_events(process.stdout)[0] == {"type": "session", "id": session_id, "cwd": str(renamed)}
    assert f"moved from {project} to {renamed}" in process.stderr
    assert (renamed / "sub/new.txt").exists()
    assert not project.exists()


@pytest.mark.parametrize("is_live", [True, False])
def test_absolute_path_in_the_old_directory_is_refused(project, renamed, server, run_json, is_live):
    reply = make_write_reply(project / "new.txt")
    if is_live:
        change_directory_during_first_request(server, lambda: project.rename(renamed), reply)
        process = run_json(project)
    else:
        run_json(project)
        project.rename(renamed)
        server.queue_replies(reply)
        process = run_json(renamed, "--continue")
    (result,) = parse_events(process.stdout, "tool_result")
    assert result["failed"]
    assert f"moved from {project} to {renamed}" in result["text"]
    assert not project.exists()
