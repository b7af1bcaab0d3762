import difflib
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepctx.tools import file_transaction
from deepctx.util.errors import DeepctxError
from deepctx.workspace.file_changes import list_changed_paths
from deepctx.workspace.patch_chunks import apply_chunks
from deepctx.workspace.patch_parser import parse_patch
from tests.support.tool_harness import API_KEY

EVERY_OPERATION = """\
*** Update File: a.txt
@@
 one
-two
+2
*** Add File: new/deep/c.txt
+created
*** Delete File: b.txt
*** Update File: run.sh
*** Move to: z/run.sh
@@
-echo old
+echo new
"""


def wrap_patch(body):
    return f"*** Begin Patch\n{body}*** End Patch\n"


def patch_text(text, chunks):
    return apply_chunks(text, parse_patch(wrap_patch(f"*** Update File: a\n{chunks}"))[0].chunks)


def read_tree(directory):
    paths = [path for path in directory.rglob("*") if ".git" not in path.parts]
    return {
        str(path.relative_to(directory)): path.is_file() and (path.read_text(), path.stat().st_mode) for path in paths
    }


@pytest.fixture
def original_tree(project):
    (project / "a.txt").write_text("one\ntwo\n")
    (project / "b.txt").write_text("obsolete\n")
    (project / "run.sh").write_text("echo old\n")
    (project / "run.sh").chmod(0o750)
    return read_tree(project)


async def test_one_patch_adds_updates_deletes_and_moves(harness, project, original_tree):
    result = await harness.call_tool("apply_patch", input=wrap_patch(EVERY_OPERATION))
    assert result.brief == "+3 −3"
    contents = {name: entry[0] for name, entry in read_tree(project).items() if entry}
    assert contents == {"a.txt": "one\n2\n", "new/deep/c.txt": "created\n", "z/run.sh": "echo new\n"}
    assert stat.S_IMODE((project / "z/run.sh").stat().st_mode) == 0o750
    assert set(list_changed_paths(harness.session, 0)) == {*contents, "b.txt", "run.sh"}


@pytest.mark.parametrize(
    ("last_section", "cause"),
    [
        ("*** Update File: a.txt\n-absent\n+x\n", "In a.txt, chunk 1 does not match"),
        ("*** Delete File: missing\n", "missing does not exist"),
        ("*** Add File: z/run.sh\n+x\n", "destination of a move"),
        ("*** Delete File: a.txt\n", "conflicting sections"),
        ("*** Add File: d\nno sign\n", "Invalid patch line"),
        ("*** Add File: denied\n+x\n", "Denied by the user's rule"),
        ("*** Add File: new\n+a file where a directory is needed\n", "new"),
    ],
)
async def test_patch_that_fails_changes_nothing(create_harness, project, original_tree, last_section, cause):
    harness = create_harness(allow_all=True, deny=["write(denied)"])
    result = await harness.call_tool("apply_patch", input=wrap_patch(EVERY_OPERATION + last_section))
    assert result.failed
    assert cause in result.text
    assert read_tree(project) == original_tree


@pytest.mark.parametrize("failing_index", range(5))
async def test_write_error_reverts_the_earlier_writes(harness, project, original_tree, monkeypatch, failing_index):
    replace_content = file_transaction._replace_content
    indices = iter(range(100))

    def fail_once(*arguments):
        if next(indices) == failing_index:
            raise DeepctxError("No space left on device")
        replace_content(*arguments)

    monkeypatch.setattr(file_transaction, "_replace_content", fail_once)
    assert "No space" in (await harness.call_tool("apply_patch", input=wrap_patch(EVERY_OPERATION))).text
    assert read_tree(project) == original_tree


async def test_refusing_one_file_refuses_the_patch(create_harness, project, original_tree):
    harness = create_harness()
    harness.answers = ["once", "once", "once", "no"]
    assert (await harness.call_tool("apply_patch", input=wrap_patch(EVERY_OPERATION))).is_refused
    details = [request.detail for request in harness.approval_requests]
    assert details == ["a.txt", "new/deep/c.txt", "b.txt (deleted)", "z/run.sh (moved from run.sh)"]
    assert read_tree(project) == original_tree


async def test_unread_files_and_symlink_targets_are_not_lost(harness, project, original_tree):
    (project / "link").symlink_to("a.txt")
    causes = {
        "*** Add File: a.txt\n+x\n": "you have not read it",
        "*** Delete File: a.txt\n*** Add File: a.txt\n+x\n": "you have not read it",
        "*** Update File: b.txt\n*** Move to: a.txt\n": "which exists",
        "*** Delete File: link\n": "is a symlink",
    }
    for body, cause in causes.items():
        assert cause in (await harness.call_tool("apply_patch", input=wrap_patch(body))).text
    assert (project / "a.txt").read_text() == "one\ntwo\n"


async def test_moved_file_keeps_its_secret_and_reports_a_syntax_error(harness, project):
    (project / "a.py").write_text(f"key = '{API_KEY}'\nx = 1\n")
    patch = wrap_patch("*** Update File: a.py\n*** Move to: b.py\n-x = 1\n+x = (\n")
    assert "Syntax error at b.py:2" in (await harness.call_tool("apply_patch", patch=patch)).text
    assert (project / "b.py").read_text() == f"key = '{API_KEY}'\nx = (\n"


@pytest.mark.parametrize(
    ("text", "chunks", "expected"),
    [
        ("def f():\n x\ndef g():\n x\n", "@@ def g():\n- x\n+ y\n", "def f():\n x\ndef g():\n y\n"),
        ("a\nb\na\n", "-a\n+c\n*** End of File\n", "a\nb\nc\n"),
        ("a\nb\n", "@@\n-b\n+B\n@@\n-a\n+A\n", "A\nB\n"),
        ("a", "+b\n", "a\nb"),
        ("  say(“a”) \n  b\n", ' say("a")\n-b\n+c\n', "  say(“a”) \n  c\n"),
        ("a\nb\n", " 10→a\n-b\n+c\n", "a\nc\n"),
    ],
)
def test_chunk_is_located(text, chunks, expected):
    assert patch_text(text, chunks) == expected


@pytest.mark.parametrize("text", ["x\ny\nx\n", "  x\ny\n\tx\n"])
def test_chunk_that_matches_twice_is_refused(text):
    with pytest.raises(DeepctxError, match="matches at lines 1, 3"):
        patch_text(text, "-x\n+z\n")


@given(
    st.lists(st.sampled_from(["keep", "keep", "keep", "delete", "replace", "insert"]), min_size=1, max_size=40),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
)
def test_patch_from_a_diff_reproduces_the_new_text(operations, line_ending, bom, has_final_newline):
    old_lines = ["first"]
    new_lines = ["first"]
    for index, operation in enumerate(["replace", *operations]):
        line = f"{' ' * (index % 3)}*** line {index}"
        if operation != "insert":
            old_lines.append(line)
        if operation != "delete":
            new_lines.append(line if operation == "keep" else f"+new {index}")

    def join_lines(lines):
        return bom + line_ending.join([*lines, ""] if has_final_newline else lines)

    diff_lines = list(difflib.unified_diff(old_lines, new_lines, lineterm="", n=1))[2:]
    assert patch_text(join_lines(old_lines), "\n".join([*diff_lines, ""])) == join_lines(new_lines)
