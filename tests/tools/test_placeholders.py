import pytest

from deepctx.session.markers import CLEARED, IMAGE_REMOVED, OMITTED
from tests.support.tool_harness import API_KEY

SECRET_FILE_TEXT = f"name = 'a'\nkey = '{API_KEY}'\n"


@pytest.fixture
def mask(harness):
    return harness.session.redactor.get_mask(API_KEY)


async def test_marker_or_mask_reaches_no_other_file(harness, project, mask):
    (project / "a").write_text("one\n")
    for marker in (CLEARED, IMAGE_REMOVED, f"{OMITTED} 90 characters; recall 4]", mask):
        assert (await harness.call_tool("write", path="b", content=f"x = {marker}")).failed
        assert (await harness.call_tool("edit", path="a", old_string="one", new_string=marker)).failed
        assert (await harness.call_tool("bash", command=f"echo '{marker}' > b")).failed
    assert (project / "a").read_text() == "one\n"
    assert not (project / "b").exists()


async def test_file_that_quotes_a_marker_stays_editable_but_accepts_no_copied_marker(harness, project):
    (project / "a").write_text(f'A = "{OMITTED}"\n')
    assert not (await harness.call_tool("edit", path="a", old_string="A =", new_string=f'B = "{OMITTED}"\nA =')).failed
    await harness.call_tool("read", path="a")
    result = await harness.call_tool("write", path="a", content=f"{OMITTED} 90 characters; recall 4]")
    assert "marks text that was taken out" in result.text


async def test_secret_beside_an_edit_stays_in_the_file_and_out_of_the_diff(create_harness, project):
    harness = create_harness()
    harness.answers = ["once"]
    (project / "a").write_text(SECRET_FILE_TEXT)
    result = await harness.call_tool("edit", path="a", old_string="'a'", new_string="'b'")
    assert (project / "a").read_text() == SECRET_FILE_TEXT.replace("'a'", "'b'")
    assert harness.session.redactor.get_mask(API_KEY) in result.diff
    assert API_KEY not in result.diff + harness.approval_requests[0].diff


async def test_edit_that_quotes_the_mask_keeps_the_secret(harness, project, mask):
    (project / "a").write_text(SECRET_FILE_TEXT)
    await harness.call_tool("edit", path="a", old_string=f"key = '{mask}'", new_string=f'token = "{mask}"')
    assert (project / "a").read_text() == f"name = 'a'\ntoken = \"{API_KEY}\"\n"


async def test_writing_back_what_was_read_keeps_the_secret(harness, project, mask):
    (project / "a").write_text(SECRET_FILE_TEXT)
    text = (await harness.call_tool("read", path="a")).text
    assert mask in text
    await harness.call_tool("write", path="a", content=f"# new\n{text}\n")
    assert (project / "a").read_text() == f"# new\n{SECRET_FILE_TEXT}"


async def test_replace_all_changes_neither_a_secret_nor_its_mask(harness, project):
    (project / "a").write_text(SECRET_FILE_TEXT)
    await harness.call_tool("edit", path="a", old_string="e", new_string="E", replace_all=True)
    assert (project / "a").read_text() == f"namE = 'a'\nkEy = '{API_KEY}'\n"


async def test_part_of_a_secret_or_of_its_mask_does_not_match(harness, project, mask):
    (project / "a").write_text(SECRET_FILE_TEXT)
    for old, cause in {API_KEY[:10]: "not in the file", f"'{mask[:-3]}": "part of a secret's mask"}.items():
        assert cause in (await harness.call_tool("edit", path="a", old_string=old, new_string="x")).text
    assert (project / "a").read_text() == SECRET_FILE_TEXT


async def test_miscopied_mask_is_not_written(harness, project, mask):
    (project / "a").write_text(SECRET_FILE_TEXT)
    for miscopied in (mask[:-2] + "]", mask[:-1]):
        assert (await harness.call_tool("edit", path="a", old_string=mask, new_string=miscopied)).failed
    assert (project / "a").read_text() == SECRET_FILE_TEXT
