import shutil

import pytest

from deepctx.tools.builtin.search import MAX_LINE_CHARS
from deepctx.workspace.ripgrep import list_files
from tests.support.tool_harness import API_KEY, find_saved_output_path

VISIBLE_FILES = [".github/ci.yml", ".gitignore", "a b.py", "src/app/[id].tsx", "src/app/x.ts", "src/main.py"]


@pytest.fixture(autouse=True)
def project_files(project):
    for name in [*VISIBLE_FILES, "build/out.py", "debug.log", ".git/HEAD"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(b"first\r\n-Needle here\r\n")
    (project / ".gitignore").write_text("build/\n*.log\n")


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*", ".", VISIBLE_FILES),
        ("*.py", ".", ["a b.py", "src/main.py"]),
        ("./*.py", ".", ["a b.py"]),
        ("src/*", ".", ["src/app/", "src/main.py"]),
        ("*pp*", ".", ["src/app/"]),
        ("src", ".", ["src/"]),
        ("bui*", ".", []),
        ("src/**/*.{ts,tsx}", ".", ["src/app/[id].tsx", "src/app/x.ts"]),
        ("{a b,m{ai,oo}n}.{py,yml}", "", ["a b.py", "src/main.py"]),
        ("**/[id].tsx", "src", ["src/app/[id].tsx"]),
        ("build/*.py", ".", ["build/out.py"]),
        ("*.log", ".", []),
        ("*i*.[o-q]?", ".", ["src/main.py"]),
        ("!*.ts*", "src", ["src/main.py"]),
    ],
)
async def test_glob_lists_matching_paths(harness, pattern, path, expected):
    result = await harness.call_tool("glob", pattern=pattern, path=path)
    assert [line for line in result.text.split("\n") if not line.startswith("[nothing")] == expected


async def test_glob_with_many_wildcards_terminates(harness, project):
    (project / ("a" * 200)).touch()
    assert (await harness.call_tool("glob", pattern="*a" * 30 + "a")).brief == "1 file"
    assert (await harness.call_tool("glob", pattern="*a" * 30 + "b")).brief == "0 files"
    assert "over 1,000 alternatives" in (await harness.call_tool("glob", pattern="{a,b}" * 30)).text


async def test_grep_names_each_file_once_in_sorted_order(harness):
    result = await harness.call_tool("grep", pattern="(?i)-needle.*e$|first", glob="*.py")
    assert result.text == "a b.py\n1:first\n2:-Needle here\nsrc/main.py\n1:first\n2:-Needle here"
    assert (await harness.call_tool("grep", pattern="-Needle", path="src", glob="src/*.py")).brief == "1 matching line"


async def test_invalid_search_names_the_cause(harness):
    assert "unclosed group" in (await harness.call_tool("grep", pattern="call(")).text
    assert "No such file or directory: nowhere" in (await harness.call_tool("grep", pattern="a", path="nowhere")).text


async def test_long_line_is_redacted_before_it_is_cut(harness, project):
    (project / "long").write_text("x" * (MAX_LINE_CHARS - 20) + API_KEY + "y" * 100_000)
    result = await harness.call_tool("grep", pattern="xxx")
    assert len(result.text) < 500
    assert "sk-" not in result.text


async def test_many_matches_are_limited_and_saved(harness, project):
    (project / "many").write_text("match\n" * 100_000)
    result = await harness.call_tool("grep", pattern="match")
    assert len(result.text) <= 4096
    assert result.text.endswith("narrow the search]")
    assert "\n20000:match\n" in find_saved_output_path(result.text).read_text()


@pytest.mark.parametrize("is_repository", [True, False])
async def test_only_the_gitignore_of_the_project_applies(harness, project, is_repository):
    (project.parent / ".gitignore").write_text("*\n")
    (project / "src/debug.log").touch()
    if not is_repository:
        shutil.rmtree(project / ".git")
    assert list_files(project) == VISIBLE_FILES
    assert (await harness.call_tool("glob", pattern="*", path="src")).text.split("\n") == VISIBLE_FILES[3:]


async def test_truncated_result_keeps_each_line_under_its_own_file(harness, project):
    for file_index in range(20):
        (project / f"f{file_index:02}").write_text(f"needle of f{file_index:02} {'x' * 40}\n" * 50)
    *lines, footer = (await harness.call_tool("grep", pattern="needle")).text.split("\n")
    file_name = None
    for line in lines:
        if ":" in line:
            assert line.split()[2] == file_name
        else:
            file_name = line
    assert find_saved_output_path(footer).read_text().count("needle") == 1000


async def test_context_ignore_case_and_output_forms(harness, project):
    (project / "x.txt").write_text("a\nNeedle\nb\nc\nd\nneedle\n")
    (project / "y.txt").write_text("needle\n")
    (project / ".env").write_text("needle=1\n")
    result = await harness.call_tool("grep", pattern="needle", glob="x.txt", context=1, ignore_case=True)
    assert (result.text, result.brief) == ("x.txt\n1-a\n2:Needle\n3-b\n5-d\n6:needle", "2 matching lines")
    assert (await harness.call_tool("grep", pattern="needle", glob="?.txt", output="files")).text == "x.txt\ny.txt"
    result = await harness.call_tool("grep", pattern="eedle", glob="{?.txt,.env}", output="counts")
    assert result.text == "x.txt:2\ny.txt:1"


async def test_glob_omits_a_directory_whose_files_are_all_denied(create_harness):
    result = await create_harness(deny=["read(src/app/*)"]).call_tool("glob", pattern="src/*")
    assert result.text == "src/main.py"
