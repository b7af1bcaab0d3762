import pytest
from PIL import Image

from deepctx.tools.attachments import list_unresolved_mentions, load_attachments
from deepctx.util.errors import DeepctxError
from tests.support.tool_harness import API_KEY


async def test_mentions_attach_files_directories_and_images_but_no_secrets(create_harness, project):
    (project / "src").mkdir()
    (project / "src/a b.py").write_bytes(f"\ufeffx = '{API_KEY}'\r\n".encode())
    (project / "src/.env").write_text("PASSWORD=1")
    Image.new("RGB", (4, 3)).save(project / "p.png")
    harness = create_harness()
    text = 'See @"src/a b.py", (@p.png) and @src. Not me@src, @property, @/ or @src/.env'
    (source, directory, secrets), images = load_attachments(text, harness.environment)
    assert (source.path, source.text) == ("src/a b.py", f"x = '{harness.session.redactor.get_mask(API_KEY)}'\n")
    assert (directory.path, directory.text) == ("src/", "a b.py")
    assert secrets.text.startswith("[not attached")
    assert [image.width for image in images] == [4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@denied", "deny rule"),
        ("@binary", "is binary"),
        ("@large", "large: It has .* limit is 10 MB"),
        ("@half1 @half2", "Cannot attach half2: .*10 MB"),
    ],
)
async def test_failed_attachment_names_the_cause(create_harness, project, text, cause):
    contents = {"denied": b"", "binary": b"\0", "large": b"x" * (11 << 20)}
    for name in text.replace("@", "").split():
        (project / name).write_bytes(contents.get(name, b"x" * (6 << 20)))
    harness = create_harness(allow_all=True, deny=["read(denied)"])
    with pytest.raises(DeepctxError, match=cause):
        load_attachments(text, harness.environment)


@pytest.mark.parametrize(
    ("mention", "expected"),
    [
        ("@a.py:2,", "two\n[lines 2-2 of 4]"),
        ("@a.py:2:7", "two\n[lines 2-2 of 4]"),
        ("@a.py:2-3", "two\nthree\n[lines 2-3 of 4]"),
        ("(@a.py#L3-L9)", "three\nfour\n[lines 3-4 of 4]"),
        ('@"a.py":1', "one\n[lines 1-1 of 4]"),
    ],
)
async def test_line_range_attaches_only_those_lines(harness, project, mention, expected):
    (project / "a.py").write_text("one\ntwo\nthree\nfour\n")
    (attachment,), _ = load_attachments(mention, harness.environment)
    assert attachment.text == expected
    with pytest.raises(DeepctxError, match="It has only 4 lines"):
        load_attachments("@a.py:5", harness.environment)


@pytest.mark.parametrize("mention", ["@My\\ \\(1\\)\u202fPM.md", '@"My (1) PM.md"', '@"My (1)\u202fPM.md"'])
async def test_escaped_names_and_narrow_spaces_are_attached(harness, project, mention):
    (project / "My (1)\u202fPM.md").write_text("notes")
    (attachment,), _ = load_attachments(f"see {mention} now", harness.environment)
    assert attachment.text == "notes"


async def test_only_unattached_mentions_that_look_like_paths_are_reported(harness, project):
    (project / "a.py").touch()
    text = '@a.py @b.py:3, @src/app @property @pytest.fixture @app.get("/a") me@example.com'
    assert list_unresolved_mentions(text, harness.workspace) == ["b.py", "src/app"]


@pytest.mark.parametrize(("mention", "read_arguments"), [("@a.py", {}), ("@a.py:8-12", {"offset": 8, "limit": 5})])
async def test_attached_lines_are_numbered_as_read_numbers_them(harness, project, mention, read_arguments):
    (project / "a.py").write_text("".join(f"line {number}\n" for number in range(1, 20)))
    (attachment,), _ = load_attachments(mention, harness.environment)
    result = await harness.call_tool("read", path="a.py", **read_arguments)
    assert "line 9\n10→line 10\nline 11" in attachment.text
    assert attachment.text.removesuffix("\n") == result.text
