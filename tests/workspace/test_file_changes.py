import subprocess

import pytest

from deepctx.session.entries import FileAccess, Rewind, ToolResult, UserMessage
from deepctx.session.session import Session
from deepctx.workspace.change_history import CHANGED_BY_OTHERS
from deepctx.workspace.file_changes import list_file_changes
from deepctx.workspace.file_restore import apply_steps, preview_restore
from deepctx.workspace.snapshots import SNAPSHOTS_DIRECTORY, compute_digest, save_snapshot
from tests.support.clock import FakeClock

LOGGED_DIFF = "@@ -1 +1 @@\n-old\n+agent\n"
ORIGINAL_FILES = {
    "crlf": b"a\r\nb\r\n",
    "mixed": b"a\r\nb\nc\r",
    "bom": b"\xef\xbb\xbfa\n",
    "cp1252": b"caf\xe9",
    "empty": b"",
    "script": b"#!/bin/sh\n",
}


@pytest.fixture
def session(project):
    session = Session.create(project, FakeClock())
    yield session
    session.close()


def add_request(session):
    return session.append(UserMessage(text="go")).id


def write_as_agent(session, name, data):
    path = session.cwd / name
    before = save_snapshot(session, path.read_bytes()) if path.exists() else ""
    path.write_bytes(data)
    access = FileAccess(name, "write", before=before, after=compute_digest(data))
    session.append(ToolResult(call_id="1", name="write", text="Done.", file=access, diff=LOGGED_DIFF))


def rewind_with_files(session, request_id):
    steps = apply_steps(session, preview_restore(session, request_id))
    session.append(Rewind(target=request_id))
    return {step.path: step.reason or step.action for step in steps}


def read_tree(project):
    return {path.name: (path.read_bytes(), path.stat().st_mode) for path in project.iterdir() if path.is_file()}


def test_rewind_restores_every_byte_and_mode_and_touches_nothing_else(session, project):
    for name, data in (ORIGINAL_FILES | {"untracked": b"mine"}).items():
        (project / name).write_bytes(data)
    (project / "script").chmod(0o755)
    add_request(session)
    write_as_agent(session, "earlier", b"stays")
    original_tree = read_tree(project)
    request_id = add_request(session)
    for name in [*ORIGINAL_FILES, "new", "crlf"]:
        write_as_agent(session, name, b"changed %d" % session.last_id)
    changed_tree = read_tree(project)
    assert len(preview_restore(session, request_id)) == 7
    assert read_tree(project) == changed_tree
    assert rewind_with_files(session, request_id) == dict.fromkeys(ORIGINAL_FILES, "restore") | {"new": "delete"}
    assert read_tree(project) == original_tree


def test_files_changed_by_others_are_skipped_and_named(session, project):
    request_id = add_request(session)
    for name in ("after", "between", "deleted", "linked", "reverted"):
        (project / name).write_bytes(b"original")
        write_as_agent(session, name, b"agent")
    for name, data in {"after": b"user", "between": b"user", "reverted": b"original", "other": b"agent"}.items():
        (project / name).write_bytes(data)
    write_as_agent(session, "between", b"user and agent")
    (project / "deleted").unlink()
    (project / "linked").unlink()
    (project / "linked").symlink_to("other")
    tree = read_tree(project)
    expected = dict.fromkeys(["after", "between", "deleted", "linked"], CHANGED_BY_OTHERS)
    assert rewind_with_files(session, request_id) == expected
    assert read_tree(project) == tree


def test_change_made_after_the_preview_is_kept(session, project):
    request_id = add_request(session)
    write_as_agent(session, "new", b"agent")
    preview = preview_restore(session, request_id)
    (project / "new").write_bytes(b"user")
    assert [step.action for step in apply_steps(session, preview)] == ["skip"]
    assert (project / "new").read_bytes() == b"user"


def test_damaged_snapshot_is_not_restored(session, project):
    request_id = add_request(session)
    (project / "a").write_bytes(b"original")
    write_as_agent(session, "a", b"agent")
    next((session.directory / SNAPSHOTS_DIRECTORY).iterdir()).write_bytes(b"")
    assert [change.diff for change in list_file_changes(session)] == [LOGGED_DIFF]
    assert rewind_with_files(session, request_id) == {"a": "its earlier copy is missing or damaged"}
    assert (project / "a").read_bytes() == b"agent"


@pytest.mark.parametrize("first_rewind_restores_files", [True, False])
def test_second_rewind_reaches_past_the_first(session, project, first_rewind_restores_files):
    (project / "a").write_bytes(b"0")
    first_id = add_request(session)
    write_as_agent(session, "a", b"1")
    second_id = add_request(session)
    write_as_agent(session, "a", b"2")
    if first_rewind_restores_files:
        rewind_with_files(session, second_id)
    else:
        session.append(Rewind(target=second_id))
    add_request(session)
    write_as_agent(session, "a", b"3")
    assert rewind_with_files(session, first_id) == {"a": "restore"}
    assert (project / "a").read_bytes() == b"0"
    assert list_file_changes(session) == []


def test_diff_is_the_net_change_and_git_can_apply_it(session, project):
    original = "".join(f"line {number}\r\n" for number in range(20_000)).encode() + b"-- last"
    (project / "big").write_bytes(original)
    add_request(session)
    write_as_agent(session, "big", b"draft")
    edited = original.replace(b"line 19990\r\n", b"++ one\r\ntwo\r\n").replace(b"-- last", b"end")
    write_as_agent(session, "big", edited.replace(b"line 5\r\n", b"five\r\n"))
    write_as_agent(session, "new", b"hello\n")
    changes = list_file_changes(session)
    summaries = [(change.path, change.added, change.removed, change.created) for change in changes]
    assert summaries == [("big", 4, 3, False), ("new", 1, 0, True)]
    assert "@@ -19988,7 +19988,8 @@" in changes[0].diff
    subprocess.run(["git", "apply", "-R"], input="".join(change.diff for change in changes).encode(), check=True)
    assert {name: data for name, (data, _) in read_tree(project).items()} == {"big": original}


def test_diff_shows_neither_changes_by_others_nor_secrets(session, project):
    secret = "k" * 20
    session.redactor.add_values([secret])
    add_request(session)
    write_as_agent(session, "shared", b"agent\n")
    (project / "shared").write_bytes(b"agent\nuser\n")
    write_as_agent(session, "config", f"{secret}\n".encode())
    shared, config = list_file_changes(session)
    assert (shared.diff, shared.note) == (LOGGED_DIFF, CHANGED_BY_OTHERS)
    assert config.diff.endswith(f"+{session.redactor.get_mask(secret)}\n")


def test_diff_includes_an_edit_that_a_rewind_had_to_skip(session, project):
    request_id = add_request(session)
    write_as_agent(session, "shared", b"agent\n")
    (project / "shared").write_bytes(b"agent\nuser\n")
    rewind_with_files(session, request_id)
    [change] = list_file_changes(session)
    assert (change.path, change.added, change.note) == ("shared", 1, CHANGED_BY_OTHERS)
