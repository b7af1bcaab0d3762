import os
import re

import pytest
from PIL import Image

from deepctx.session.entries import Hunk
from deepctx.tools.builtin import read
from deepctx.tools.working_files import read_current_lines
from deepctx.util.line_numbers import remove_line_numbers, strip_copied_numbers
from deepctx.workspace import text_files
from tests.support.pdf import build_pdf
from tests.support.tool_harness import API_KEY


def parse_footer_value(footer, name):
    match = re.search(rf"{name} (\d+)", footer)
    return int(match[1]) if match else None


async def test_file_of_2000_lines_is_returned_whole_with_every_tenth_line_numbered(harness, project):
    text = "\n".join(f"value_{number:04} = compute({number:04})" for number in range(2000))
    (project / "a.py").write_text(text + "\n")
    result = await harness.call_tool("read", path="a.py")
    assert re.findall(r"(?m)^(\d+)→value_(\d+)", result.text) == [(str(n), f"{n - 1:04}") for n in range(10, 2001, 10)]
    assert (strip_copied_numbers(result.text), result.brief) == (text, "2,000 lines")
    assert (result.file.path, result.file.action, result.file.hunks) == ("a.py", "read", (Hunk(1, 2000, 2000),))


async def test_offset_and_limit_select_lines(harness, project):
    (project / "a").write_text("one\ntwo\nthree\nfour")
    result = await harness.call_tool("read", path=str(project / "a"), offset="2", limit=2, column=1)
    assert (result.text, result.file.hunks) == ("two\nthree\n[lines 2-3 of 4]", (Hunk(2, 2, 2),))
    assert "has only 4 lines" in (await harness.call_tool("read", path="a", offset=5)).text


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("budget", [3000, 100_000])
@pytest.mark.parametrize("is_streamed", [False, True])
async def test_pages_contain_every_line_once(harness, project, monkeypatch, line_ending, budget, is_streamed):
    monkeypatch.setattr(read, "_BLOCK_BYTES", 5000)
    if is_streamed:
        monkeypatch.setattr(text_files, "MAX_EDITABLE_FILE_BYTES", 0)
    expected = [f"строка {number}" * (number % 7) for number in range(1, 3001)]
    (project / "a").write_bytes((line_ending.join(expected) + line_ending).encode())
    lines = []
    offset = 1
    while offset is not None:
        *page, footer = (await harness.call_tool("read", path="a", offset=offset, budget=budget)).text.split("\n")
        lines += remove_line_numbers(page, offset)
        offset = parse_footer_value(footer, "offset")
    assert lines == expected
    assert not (harness.session.directory / "outputs").exists()


async def test_long_line_is_read_in_parts_that_never_cut_a_secret(harness, project):
    line = f"é日{API_KEY}" * 800
    (project / "a").write_text(f"first\n{line}\nlast\n")
    first_page = await harness.call_tool("read", path="a", budget=1000)
    assert first_page.text == "first\n[lines 1-1 of 3; continue with offset 2]"
    text = ""
    column = 0
    while column is not None:
        result = await harness.call_tool("read", path="a", offset=2, column=column, budget=1000)
        part, footer = result.text.split("\n")
        text += part
        column = parse_footer_value(footer, "column")
    assert text == line.replace(API_KEY, harness.session.redactor.get_mask(API_KEY))


async def test_bom_and_crlf_are_hidden_and_only_lf_ends_a_line(harness, project):
    (project / "a").write_bytes("\ufeffone\r\ncafé\x0cx\r\na\u2028b\n".encode())
    assert (await harness.call_tool("read", path="a")).text == "one\ncafé\x0cx\na\u2028b"
    assert read_current_lines(harness.environment, "a") == ["one", "café\x0cx", "a\u2028b"]


async def test_non_text_paths_are_refused_without_blocking(harness, project):
    os.mkfifo(project / "pipe")
    (project / "binary").write_bytes(b"\x7fELF\0\0")
    (project / "views.py").touch()
    (project / "loop").symlink_to("loop")
    with (project / "huge").open("wb") as huge_file:
        huge_file.truncate(1 << 32)
    causes = {
        "pipe": "a pipe",
        "/dev/zero": "a device",
        "binary": "is binary",
        "huge": "limit is 256 MB",
        "view.py": "Did you mean views.py?",
        "loop": "symbolic links",
    }
    for name, cause in causes.items():
        result = await harness.call_tool("read", path=name)
        assert result.failed
        assert cause in result.text
        assert read_current_lines(harness.environment, name) is None
    assert (await harness.call_tool("read", path="views.py")).text == "[the file is empty]"


async def test_image_is_returned_as_an_image(harness, project):
    Image.new("RGB", (30, 20)).save(project / "a.PNG")
    (project / "b.png").write_text("not an image")
    result = await harness.call_tool("read", path="a.PNG")
    assert [(image.width, image.height) for image in result.images] == [(30, 20)]
    assert (await harness.call_tool("read", path="b.png")).failed


async def test_working_set_excludes_files_that_need_approval(create_harness, project):
    (project / ".env").write_text("A=1\n")
    assert read_current_lines(create_harness().environment, ".env") is None


@pytest.mark.parametrize("offset", [1, 25])
async def test_page_truncated_to_its_share_equals_a_shorter_read(harness, project, offset):
    (project / "a").write_text("".join(f"line {number}\n" for number in range(1, 400)))
    result = await harness.call_tool("read", path="a", offset=offset)
    truncated = await harness.executor.truncate_result(result, 1000)
    assert truncated == await harness.call_tool("read", path="a", offset=offset, budget=1000)


async def test_copied_line_numbers_never_reach_a_file(harness, project):
    (project / "a").write_text("".join(f"line {number}\n" for number in range(1, 13)))
    page = (await harness.call_tool("read", path="a")).text
    assert "line 9\n10→line 10\n" in page
    for tool_name, arguments in {
        "write": {"path": "b", "content": page},
        "edit": {"path": "a", "old_string": "line 10", "new_string": "10→ten"},
        "bash": {"command": f"cat > b <<END\n{page}\nEND"},
    }.items():
        assert "is a line number from read" in (await harness.call_tool(tool_name, **arguments)).text
    await harness.call_tool("edit", path="a", old_string="line 9\n10→line 10", new_string="nine\n10→ten")
    assert "line 8\nnine\nten\nline 11" in (project / "a").read_text()
    assert not (await harness.call_tool("write", path="b", content="9→10\n10→11\n")).failed
    assert not (await harness.call_tool("edit", path="b", old_string="9→10\n", new_string="")).failed


async def test_directory_lists_one_level_without_denied_or_secret_names(create_harness, project):
    for name in ("src/deep/a.py", "b.py", ".env", "private.txt", ".git/HEAD"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    harness = create_harness(deny=["read(private.txt)"])
    assert (await harness.call_tool("read", path=".")).text == "b.py\nsrc/"
    assert (await harness.call_tool("read", path=".", offset=2)).text == "src/\n[lines 2-2 of 2]"


async def test_pdf_is_read_as_text_by_page(harness, project):
    (project / "a.pdf").write_bytes(build_pdf("First page", "", "Third page"))
    (project / "b.pdf").write_bytes(b"%PDF-1.4\nnot a document")
    result = await harness.call_tool("read", path="a.pdf")
    assert result.text == "[page 1]\nFirst page\n[page 2]\n[no text; the page may be a scan]\n[page 3]\nThird page"
    assert "damaged or password-protected" in (await harness.call_tool("read", path="b.pdf")).text


async def test_cr_ends_a_line_only_in_a_file_without_lf(harness, project):
    (project / "a").write_bytes(b"one\rtwo\rthree\r")
    (project / "b").write_bytes(b"one\rtwo\nthree\n")
    assert (await harness.call_tool("read", path="a", offset=2)).text == "two\nthree\n[lines 2-3 of 3]"
    assert (await harness.call_tool("read", path="b")).text == "one\rtwo\nthree"
