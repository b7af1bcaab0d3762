"""Appending to a session, its checkpoint files, forks, and a project directory that moves."""

import json
import shutil
from contextlib import closing

import pytest

from deepctx.session.entries import (
    AssistantMessage,
    Compaction,
    ModeChange,
    ProviderState,
    Rename,
    SummaryRevision,
    ToolCall,
    UserMessage,
)
from deepctx.session.saved_output import is_saved_output, resolve_output_path
from deepctx.session.session import Session
from deepctx.util.errors import UsageError

KEY = "sk-0123456789abcdef"


def append_compaction(session, number, title):
    session.write_checkpoint(number, title, "Notes")
    return session.append(Compaction(number=number, title=title, summary="Notes", cause="manual", replaced=(2, 2)))


def read_checkpoints(session):
    return {path.name: path.read_text() for path in (session.directory / "checkpoints").iterdir()}


def save_output(session, name):
    path = session.ensure_subdirectory("outputs") / name
    path.write_text(f"content of {name}")
    return path


def test_nothing_is_stored_until_the_first_user_message(session, home, clock):
    mode_change = session.append(ModeChange(mode="plan"))
    assert not session.is_persisted
    assert list(home.iterdir()) == []
    assert session.read_entry(2) == mode_change
    message = session.append(UserMessage(text="go"))
    session.close()
    assert (message.id, message.at) == (3, clock.now())
    assert list(Session.open(session.id, clock).iter_entries())[1:] == [mode_change, message]
    with pytest.raises(UsageError, match="no entry 4"):
        session.read_entry(4)


def test_session_files_are_private(session, home):
    session.ensure_subdirectory("outputs")
    session.append(UserMessage(text="go"))
    append_compaction(session, 1, "Title")
    assert {path.stat().st_mode & 0o777 for path in home.rglob("*")} == {0o600, 0o700}


def test_keys_are_masked_in_every_stored_file(session, home):
    session.append(AssistantMessage(text=f"buffered before the key was known: {KEY}"))
    session.redactor.add_values([KEY, "short"])
    mask = session.redactor.get_mask(KEY)
    assert session.append(UserMessage(text=f"use {KEY}, in short")).text == f"use {mask}, in short"
    reply = session.append(AssistantMessage(calls=(ToolCall("1", "bash", f'{{"command":"curl {KEY}"}}'),)))
    assert reply.calls == (ToolCall("1", "bash", f'{{"command":"curl {mask}"}}'),)
    append_compaction(session, 1, KEY)
    session.close()
    for path in home.rglob("*"):
        assert KEY not in path.name
        assert path.is_dir() or KEY not in path.read_text()


def test_masking_keeps_arguments_valid_json_and_drops_signed_state(session, project):
    password = 'qu"ote\\42x'
    (project / ".env").write_text(f"PASSWORD='{password}'\nPIN=12345678901234567\n")
    session.append(UserMessage(text="go"))
    call = ToolCall("1", "bash", json.dumps({"command": f"login {password}", "timeout": 12345678901234567}))
    reply = session.append(AssistantMessage(calls=(call,), replay=ProviderState("test", [{"thinking": password}])))
    assert json.loads(reply.calls[0].arguments)["command"] == f"login {session.redactor.get_mask(password)}"
    assert reply.replay is None


def test_secret_that_occurs_in_the_project_path_does_not_damage_the_header(tmp_path, clock):
    cwd = tmp_path / "shop2024app"
    cwd.mkdir()
    (cwd / ".env").write_text("DB_PASSWORD=shop2024app\n")
    with closing(Session.create(cwd, clock)) as session:
        assert "shop2024app" not in session.append(UserMessage(text="use shop2024app")).text
    assert Session.open(session.id, clock).cwd == cwd


def test_masks_are_stable_across_resume_and_fork_but_differ_between_sessions(session, project, clock):
    session.append(UserMessage(text="go"))
    with closing(session.fork()) as fork:
        session.close()
    masks = {Session.open(stored.id, clock).redactor.get_mask(KEY) for stored in (session, fork)}
    assert masks == {session.redactor.get_mask(KEY)}
    assert Session.create(project, clock).redactor.get_mask(KEY) not in masks


def test_lone_surrogate_is_replaced(session):
    assert session.append(UserMessage(text="a\ud800b")).text == "a\ufffdb"


@pytest.mark.parametrize(
    ("title", "file_name"),
    [
        ("Fix the login: part 2!", "001-fix-the-login-part-2.md"),
        ("../../x\x1b\n", "001-x.md"),
        ("認証" * 200, f"001-{'認証' * 25}.md"),
        ("???", "001-checkpoint.md"),
    ],
)
def test_checkpoint_is_named_after_its_title_and_replaces_the_same_number(session, title, file_name):
    session.write_checkpoint(1, "Earlier", "Old")
    assert session.write_checkpoint(1, title, "# New\n\nText").name == file_name
    assert read_checkpoints(session) == {file_name: "# New\n\nText\n"}


def test_fork_has_the_entries_and_files_up_to_its_last_id(session, store):
    session.append(UserMessage(text="go"))
    session.append(Rename(name="parent"))
    (session.ensure_subdirectory("snapshots") / "digest").write_text("before")
    compaction = append_compaction(session, 1, "First")
    revision = session.append(SummaryRevision(target=compaction.id, title="Better", summary="Edited"))
    append_compaction(session, 2, "Second")
    fork = session.fork(revision.id)
    session.close()
    store.delete_session(session.id)
    assert not session.directory.exists()
    assert [entry.id for entry in fork.iter_entries()] == [1, 2, compaction.id, revision.id]
    header = fork.read_entry(1)
    assert (header.format, header.cwd, header.forked_from) == (2, str(session.cwd), session.id)
    assert read_checkpoints(fork) == {"001-better.md": "# Better\n\nEdited\n"}
    assert (fork.directory / "snapshots/digest").read_text() == "before"
    assert fork.append(UserMessage(text="next")).id == revision.id + 1


def test_saved_output_outlives_its_session_until_the_last_fork_is_deleted(session, store):
    session.append(UserMessage(text="go"))
    shared_path = save_output(session, "shared.txt")
    with closing(session.fork()) as child, closing(child.fork()) as grandchild:
        save_output(session, "private.txt")
        session.close()
    store.delete_session(session.id)
    store.delete_session(child.id)
    assert [info.id for info in store.list_sessions(None)] == [grandchild.id]
    assert [path for path in session.directory.rglob("*") if path.is_file() and path.read_bytes()] == [shared_path]
    assert is_saved_output(grandchild, shared_path)
    store.delete_session(grandchild.id)
    assert list(store.root.iterdir()) == []


def test_fork_resolves_the_output_path_of_a_parent_that_was_removed_by_hand(session):
    session.append(UserMessage(text="go"))
    path = save_output(session, "a.txt")
    fork = session.fork()
    later_path = save_output(session, "later.txt")
    session.close()
    shutil.rmtree(session.directory)
    assert resolve_output_path(fork, path).read_text() == "content of a.txt"
    assert resolve_output_path(fork, later_path) == later_path
    assert not is_saved_output(fork, later_path)


@pytest.mark.parametrize("new_name", ["renamed", "other/parent"])
def test_session_follows_its_renamed_directory(session, project, store, clock, tmp_path, new_name):
    session.append(UserMessage(text="go"))
    assert session.find_moved_directory() is None
    (tmp_path / "other").mkdir()
    new_path = project.rename(tmp_path / new_name)
    assert session.find_moved_directory() == new_path
    session.close()
    assert store.find_latest_session(new_path) == session.id
    with closing(Session.open(session.id, clock)) as resumed:
        assert resumed.cwd == new_path
        assert f"moved from {project} to {new_path}" in resumed.warnings[0]
        resumed.append(UserMessage(text="next"))
    with closing(Session.open(session.id, clock)) as resumed:
        assert (resumed.cwd, resumed.warnings) == (new_path, ())
    assert store.list_sessions(project) == []


def test_new_directory_does_not_inherit_the_sessions_of_a_deleted_one(session, project, store, tmp_path):
    session.append(UserMessage(text="go"))
    shutil.rmtree(project)
    (tmp_path / "unrelated").mkdir()  # usually gets the same inode number
    assert store.list_sessions(tmp_path / "unrelated") == []


def test_session_of_a_missing_directory_moves_only_with_a_new_message(session, project, clock, tmp_path):
    session.append(UserMessage(text="go"))
    session.close()
    copy = shutil.copytree(project, tmp_path / "copy")
    shutil.rmtree(project)
    with closing(Session.open(session.id, clock, cwd=tmp_path)) as resumed:
        assert f"{project} no longer exists" in resumed.warnings[0]
        resumed.append(Rename(name="only renamed"))
    with closing(Session.open(session.id, clock, cwd=copy)) as resumed:
        resumed.append(UserMessage(text="next"))
    assert Session.open(session.id, clock, cwd=tmp_path).cwd == copy
