"""What `edit` and `write` preserve: links, metadata, concurrent changes, and the record for /diff."""

import errno
import json
import os
import stat
import struct

import pytest

from deepctx.session.entries import AssistantMessage, ToolCall
from deepctx.util.errors import DeepctxError
from deepctx.workspace.file_changes import list_file_changes
from deepctx.workspace.file_restore import apply_steps, preview_restore

ACL_ATTRIBUTE = "system.posix_acl_access"
UNDEFINED_ID = 0xFFFFFFFF
# (tag, permissions, id): the owner and user 4242 may write, and the group may not, though the mask lets it seem so.
ACL_ENTRIES = [(1, 6, UNDEFINED_ID), (2, 6, 4242), (4, 0, UNDEFINED_ID), (16, 6, UNDEFINED_ID), (32, 0, UNDEFINED_ID)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ACL_ENTRIES)


@pytest.fixture
def path(project):
    (project / "a").write_text("one\n")
    return project / "a"


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except AttributeError, OSError:
        pytest.skip(f"the file system does not support {name}")


def raise_disk_full(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


async def edit_file(harness, new_string="two, which is longer"):
    return await harness.call_tool("edit", path="a", old_string="one", new_string=new_string)


def rewind_files(harness):
    return [step.action for step in apply_steps(harness.session, preview_restore(harness.session, 1))]


async def test_hard_link_survives_an_edit_and_a_rewind(harness, project, path):
    (project / "link").hardlink_to(path)
    await edit_file(harness)
    assert (project / "link").read_text() == "two, which is longer\n"
    assert rewind_files(harness) == ["restore"]
    assert (project / "link").read_text() == "one\n"
    assert path.samefile(project / "link")


@pytest.mark.parametrize(("name", "value"), [("user.origin", b"download"), (ACL_ATTRIBUTE, ACL)], ids=["xattr", "acl"])
async def test_extended_attribute_survives(harness, path, name, value):
    set_attribute(path, name, value)
    mode = path.stat().st_mode
    assert not (await edit_file(harness)).failed
    assert os.getxattr(path, name) == value
    assert path.stat().st_mode == mode


async def test_file_does_not_gain_the_default_acl_of_its_directory(harness, project, path):
    set_attribute(project, "system.posix_acl_default", ACL)
    assert not (await edit_file(harness)).failed
    assert ACL_ATTRIBUTE not in os.listxattr(path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
async def test_owner_and_setuid_bit_survive(harness, path):
    os.chown(path, 4242, 4243)
    path.chmod(0o4750)
    assert not (await edit_file(harness)).failed
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (4242, 4243, 0o4750)


@pytest.mark.parametrize("has_hard_link", [False, True], ids=["by rename", "in place"])
async def test_failed_write_leaves_the_old_content_and_no_change(harness, project, path, monkeypatch, has_hard_link):
    if has_hard_link:
        (project.parent / "link").hardlink_to(path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert "No space left" in (await edit_file(harness)).text
    assert path.read_text() == "one\n"
    assert {child.name for child in project.iterdir()} == {".git", "a"}
    assert list_file_changes(harness.session) == []
    await edit_file(harness, "three")
    assert [(change.note, change.added) for change in list_file_changes(harness.session)] == [("", 1)]


async def test_edit_whose_result_is_never_logged_is_in_the_diff_and_can_be_rewound(harness, path):
    call = ToolCall("c1", "edit", json.dumps({"path": "a", "old_string": "one", "new_string": "two"}))
    harness.session.append(AssistantMessage(calls=(call,)))
    await harness.executor.execute_call(call, 1000, lambda: None, print)
    assert "-one\n+two" in list_file_changes(harness.session)[0].diff
    assert rewind_files(harness) == ["restore"]
    assert path.read_text() == "one\n"


async def test_file_is_not_changed_if_the_change_cannot_be_logged(harness, path, monkeypatch):
    def refuse_entry(entry):
        raise DeepctxError("Cannot write the log: No space left on device.")

    monkeypatch.setattr(harness.session, "append", refuse_entry)
    call = ToolCall("c1", "edit", json.dumps({"path": "a", "old_string": "one", "new_string": "two"}))
    result = await harness.executor.execute_call(call, 1000, lambda: None, print)
    assert "No space left" in result.text
    assert path.read_text() == "one\n"


async def test_renamed_project_directory_is_not_created_again(create_harness, project):
    renamed = project.with_name("renamed")

    def rename_project_and_approve():
        project.rename(renamed)
        return "once"

    harness = create_harness()
    harness.answers = [rename_project_and_approve]
    for _ in range(2):
        assert "renamed or deleted" in (await harness.call_tool("write", path="src/a", content="x")).text
    harness.environment.workspace.set_root(renamed)
    assert (
        f"moved from {project} to {renamed}" in (await harness.call_tool("write", path=f"{project}/a", content="")).text
    )
    assert not project.exists()
