import json
import os

import pytest

from deepctx.session.entries import AssistantMessage, Pruning, Rewind, ToolCall, Trim, UserMessage
from deepctx.tools.attachments import load_attachments

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


@pytest.fixture
def path(project):
    (project / "a").write_text(TEN_LINES)
    return project / "a"


async def overwrite_file(harness):
    return await harness.call_tool("write", path="a", content="new\n")


async def test_write_creates_directories_and_files_with_default_permissions(harness, project):
    result = await harness.call_tool("write", path="x/y/a", content="one\ntwo\n")
    (project / "reference").mkdir()
    (project / "reference/a").touch()
    assert (result.text, result.file.before) == ("Created, 2 lines.", "")
    assert (project / "x/y/a").stat().st_mode == (project / "reference/a").stat().st_mode
    assert (project / "x/y").stat().st_mode == (project / "reference").stat().st_mode
    assert [child.name for child in (project / "x/y").iterdir()] == ["a"]


async def test_write_preserves_the_bom_the_line_endings_and_a_symlink(harness, project):
    (project / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    (project / "link").symlink_to("a")
    await harness.call_tool("read", path="a")
    result = await harness.call_tool("write", path="link", content="one\n2\n3\n")
    assert (project / "a").read_bytes() == b"\xef\xbb\xbfone\r\n2\r\n3\r\n"
    assert (project / "link").is_symlink()
    assert result.file.path == "a"


async def test_pipes_directories_and_huge_files_are_not_changed(harness, project):
    os.mkfifo(project / "pipe")
    with (project / "huge").open("wb") as huge_file:
        huge_file.truncate(1 << 30)
    for name, cause in {"pipe": "a pipe", "huge": "limit is 16 MB", ".git/": "a directory"}.items():
        assert cause in (await harness.call_tool("write", path=name, content="x")).text
        assert cause in (await harness.call_tool("edit", path=name, old_string="x", new_string="y")).text


async def test_unread_file_is_not_overwritten(harness, path):
    assert "you have not read it" in (await overwrite_file(harness)).text
    assert path.read_text() == TEN_LINES
    await harness.call_tool("read", path="a")
    assert (await overwrite_file(harness)).text == "Overwritten, 1 line."


async def test_empty_file_needs_no_read(harness, project):
    (project / "a").touch()
    assert not (await overwrite_file(harness)).failed


async def test_partial_reads_add_up_across_an_edit(harness, path):
    await harness.call_tool("read", path="a", limit=4)
    assert "lines 5-10" in (await overwrite_file(harness)).text
    await harness.call_tool("edit", path="a", old_string="line 2\n", new_string="two\nand a half\n")
    await harness.call_tool("read", path="a", offset=8)
    assert "lines 6-7" in (await overwrite_file(harness)).text
    await harness.call_tool("read", path="a", offset=6, limit=2)
    assert not (await overwrite_file(harness)).failed


async def test_page_that_was_cut_to_the_budget_counts_only_as_far_as_shown(harness, project):
    (project / "a").write_text(TEN_LINES * 100)
    await harness.call_tool("read", path="a", budget=1000)
    assert "-1000 of a" in (await overwrite_file(harness)).text


async def test_external_change_is_detected_by_content_not_by_timestamp(harness, path):
    await harness.call_tool("read", path="a")
    status = path.stat()
    path.write_text(TEN_LINES.replace("line 9", "user 9"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "has changed since you last saw it" in (await overwrite_file(harness)).text
    path.write_text(TEN_LINES)
    assert not (await overwrite_file(harness)).failed


async def test_short_reread_or_edit_does_not_cover_an_external_change(harness, path):
    await harness.call_tool("read", path="a")
    path.write_text(TEN_LINES + "the user's\n")
    await harness.call_tool("read", path="a", limit=3)
    assert (await overwrite_file(harness)).failed
    assert not (await harness.call_tool("edit", path="a", old_string="line 2", new_string="two")).failed
    assert (await overwrite_file(harness)).failed
    assert path.read_text().endswith("the user's\n")


async def test_own_writes_and_edits_need_no_read(harness):
    await harness.call_tool("write", path="a", content=TEN_LINES)
    await harness.call_tool("edit", path="a", old_string="line", new_string="row\n", replace_all=True)
    assert not (await overwrite_file(harness)).failed


async def test_read_in_the_same_step_does_not_count(harness, path):
    read = ToolCall("c1", "read", json.dumps({"path": "a"}))
    write = ToolCall("c2", "write", json.dumps({"path": "a", "content": "new\n"}))
    harness.session.append(AssistantMessage(calls=(read, write)))
    await harness.execute_call(read)
    assert "in a later step" in (await harness.execute_call(write)).text
    assert not (await overwrite_file(harness)).failed


async def test_rewound_read_does_not_count(harness, path):
    request = harness.session.append(UserMessage(text="Read it"))
    await harness.call_tool("read", path="a")
    await harness.call_tool("write", path="a", content=TEN_LINES)
    harness.session.append(Rewind(target=request.id))
    assert (await overwrite_file(harness)).failed


@pytest.mark.parametrize("is_trimmed", [False, True])
async def test_attachment_counts_unless_it_was_cut_to_fit_the_window(harness, path, is_trimmed):
    attachments, _ = load_attachments("@a", harness.environment)
    message = harness.session.append(UserMessage(text="@a", attachments=attachments))
    if is_trimmed:
        harness.session.append(Pruning(cause="too-large", trims=(Trim(message.id, "line 1"),)))
    assert (await overwrite_file(harness)).failed == is_trimmed
