import stat
import subprocess

import pytest

from deepctx.workspace.snapshots import compute_digest, load_snapshot

# name: (bytes before, old_string, new_string, expected bytes)
SAVED_FORMS = {
    "crlf": (b"a\r\nb\r\nc\r\n", "b", "x\ny", b"a\r\nx\r\ny\r\nc\r\n"),
    "crlf, across lines": (b"a\r\nb\r\nc\r\n", "\nb\nc", "\nB\nc", b"a\r\nB\r\nc\r\n"),
    "crlf quoted for lf": (b"a\nb\n", "a\r\nb", "a\r\nB", b"a\nB\n"),
    "mixed": (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nC\nd", b"A\r\nb\nC\r\nd\n"),
    "mixed, a line added": (b"a\r\n\nb\n\r\nc", "a\n\nb\n\nc", "a\n\nb\nnew\n\nc", b"a\r\n\nb\nnew\r\n\r\nc"),
    "bom": (b"\xef\xbb\xbfa\nb\n", "a", "x", b"\xef\xbb\xbfx\nb\n"),
    "no final newline": (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
    "lone cr": (b"a\rb\nc\n", "c", "d", b"a\rb\nd\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "expected"), SAVED_FORMS.values(), ids=SAVED_FORMS)
async def test_edit_preserves_all_other_bytes_and_the_mode(harness, project, before, old, new, expected):
    path = project / "a"
    path.write_bytes(before)
    path.chmod(0o751)
    result = await harness.call_tool("edit", path="a", old_string=old, new_string=new)
    assert path.read_bytes() == expected
    assert stat.S_IMODE(path.stat().st_mode) == 0o751
    assert load_snapshot(harness.session, result.file.before) == before
    assert result.file.after == compute_digest(expected)
    assert {child.name for child in project.iterdir()} == {".git", "a"}


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("total = 0", "x", "occurs 2 times, at lines 2, 6"),
        ("xx", "y", "occurs 2 times"),
        ("def first():\n    total  = 0", "x", "line 2 differs only in spacing"),
        (
            "def second():\n    total = 0\n    return total + 2",
            "x",
            "line 7 differs. From line 5:\ndef second():\n    total = 0\n    return xxx",
        ),
        ("something else", "    return total + 1\n\ndef", "may be done already"),
        ("something else", "x", "Read the file"),
        ("", "x", "old_string is empty"),
        ("first", "first", "the same"),
    ],
)
async def test_missing_or_ambiguous_match_is_explained(harness, project, old, new, expected_message):
    text = "def first():\n    total = 0\n    return total + 1\n\ndef second():\n    total = 0\n    return xxx\n"
    (project / "a.py").write_text(text)
    result = await harness.call_tool("edit", path="a.py", old_string=old, new_string=new)
    assert result.failed
    assert expected_message in result.text
    assert (project / "a.py").read_text() == text


async def test_error_that_quotes_a_file_needs_read_permission(create_harness, project):
    outside = project.parent / "outside.txt"
    outside.write_text("first\nprivate line\n")
    harness = create_harness()
    result = await harness.call_tool("edit", path=str(outside), old_string="first\nguess", new_string="x")
    assert [request.title for request in harness.approval_requests] == ["Read this file?"]
    assert result.failed
    assert "private" not in result.text


async def test_replace_all_gives_a_diff_that_git_can_apply(harness, project):
    before = "".join(f"old {number} old\n" if number % 9 == 0 else f"line {number}\n" for number in range(30))
    (project / "a").write_text(before)
    result = await harness.call_tool("edit", path="a", old_string="old", new_string="new\nline", replace_all=True)
    assert (result.text, result.brief) == ("Edited in 8 places.", "+12 −4")
    assert (project / "a").read_text() == before.replace("old", "new\nline")
    subprocess.run(["git", "apply", "--reverse"], input=result.diff, text=True, check=True)
    assert (project / "a").read_text() == before


async def test_file_that_changes_during_the_approval_is_not_written(create_harness, project):
    path = project / "a"
    path.write_text("one\n")

    def change_file_and_approve():
        path.write_text("one\nthe user's\n")
        return "once"

    harness = create_harness()
    harness.answers = [change_file_and_approve]
    result = await harness.call_tool("edit", path="a", old_string="one", new_string="two")
    assert "-one\n+two" in harness.approval_requests[0].diff
    assert result.failed
    assert path.read_text() == "one\nthe user's\n"


@pytest.mark.parametrize(
    ("content", "old_string", "new_string", "expected", "difference"),
    [
        ("say(“it’s old”)\n", 'say("it\'s old")', 'say("it\'s new")', "say(“it’s new”)\n", "quote characters"),
        ("cafe\u0301 = 1\n", "caf\u00e9 = 1", "caf\u00e9 = 2", "cafe\u0301 = 2\n", "Unicode form"),
        (
            "  if a:\r\n    b\r\n",
            "if a:\n  b\n",
            "if a:\n  c\n\n  d\n",
            "  if a:\r\n    c\r\n\r\n    d\r\n",
            "indentation",
        ),
        ("a\n  \nb\n", "    a\n\n    b", "    a\n      c", "a\n  c\n", "indentation"),
        ("f {\n\tg()\n}\n", "f {\n    g()", "f {\n    g()\n        h()", "f {\n\tg()\n\t\th()\n}\n", "indentation"),
    ],
)
async def test_unique_inexact_match_is_applied_in_the_files_own_characters(
    harness, project, content, old_string, new_string, expected, difference
):
    (project / "a").write_bytes(content.encode())
    result = await harness.call_tool("edit", path="a", old_string=old_string, new_string=new_string)
    assert f"differed in {difference}" in result.text
    assert (project / "a").read_bytes().decode() == expected


@pytest.mark.parametrize(
    ("content", "old_string", "explanation"),
    [
        ("x = “a”\nx = „a“\n", 'x = "a"', "Lines 1, 2 each match"),
        ("  a\n  b\n    a\n      b\n", "a\nb", "Lines 1, 3 each match"),
        ("if a:\n    b()\nc()\n", "if a:\n    b()\n    c()", "line 3 differs only in spacing"),
        ("total = add(first, second)\n", "total = add(first, third)", "total = add(first, second)"),
        ("“a” caf\u00e9\n", '"a" cafe', "not in the file"),
    ],
)
async def test_ambiguous_or_different_text_is_not_edited(harness, project, content, old_string, explanation):
    (project / "a").write_text(content)
    result = await harness.call_tool("edit", path="a", old_string=old_string, new_string="new", replace_all=True)
    assert result.failed
    assert explanation in result.text
    assert (project / "a").read_text() == content


async def test_file_with_cr_endings_keeps_them(harness, project):
    (project / "a").write_bytes(b"one\rtwo\rthree\r")
    result = await harness.call_tool("edit", path="a", old_string="two\nthree", new_string="2\n3\n4")
    assert result.text == "Edited at line 2."
    assert (project / "a").read_bytes() == b"one\r2\r3\r4\r"


async def test_new_syntax_error_is_written_and_reported(harness, project):
    (project / "a.py").write_text("x = 1\ny = f(x)\n")
    result = await harness.call_tool("edit", path="a.py", old_string="f(x)", new_string="f(x")
    assert result.text == "Edited at line 2.\nSyntax error at a.py:2, '(' was never closed: y = f(x"
    assert not result.failed


async def test_error_quotes_a_fragment_that_a_formatter_respaced(harness, project):
    (project / "a.py").write_text('def total(a, b):\n    return {"sum": a + b + 2}\n')
    result = await harness.call_tool("edit", path="a.py", old_string="a+b+2", new_string="a*b")
    assert result.text.endswith('Line 2 has it in another format:\n    return {"sum": a + b + 2}')


@pytest.mark.parametrize("is_file_wrapped", [True, False])
async def test_error_quotes_the_lines_that_a_formatter_rewrapped(harness, project, is_file_wrapped):
    joined = "if match is None:\n    fail('not a valid duration', param, ctx)"
    wrapped = 'if match is None:\n    fail(\n        "not a valid duration",\n        param,\n        ctx,\n    )'
    current, old_string = (wrapped, joined) if is_file_wrapped else (joined, wrapped)
    (project / "a.py").write_text(f"if too_long:\n    fail('not a valid range', param, ctx)\n{current}\nend()\n")
    result = await harness.call_tool("edit", path="a.py", old_string=old_string, new_string="pass")
    assert result.failed
    assert result.text.endswith(f"Lines 3-{2 + len(current.splitlines())} have it with other line breaks:\n{current}")
