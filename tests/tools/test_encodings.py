import codecs
import random

import pytest

from deepctx.tools.attachments import load_attachments
from deepctx.tools.working_files import read_current_lines
from deepctx.workspace.file_changes import list_file_changes

# The Shift-JIS and GBK alphabets have characters whose second byte is ASCII: ア ends in "A" and 表 in a backslash.
ALPHABETS = {
    "utf-8": "é中ア한😀",
    "cp1252": "éü€œ",
    "gbk": "中文注释丄乗",
    "shift_jis": "アソ表日本ｱ",
    "euc_kr": "한글주석",
}
FOREIGN_CHARACTERS = "é中ア한😀¥"


def generate_text(generator, alphabet, length):
    return "".join(generator.choices(alphabet + "AB\\ \n", k=length))


@pytest.mark.parametrize("encoding", ALPHABETS)
@pytest.mark.parametrize("is_encoding_named", [True, False])
async def test_change_leaves_the_expected_text_or_is_refused(harness, project, encoding, is_encoding_named):
    generator = random.Random(encoding)
    alphabet = ALPHABETS[encoding]
    options = {"path": "a", "encoding": encoding if is_encoding_named else ""}
    success_count = 0
    for _ in range(40):
        text = f"{alphabet[0]} A{generate_text(generator, alphabet, generator.randint(0, 12))}"
        (project / "a").write_bytes(text.encode(encoding))
        new = "x" + generate_text(generator, generator.choice([alphabet, alphabet, FOREIGN_CHARACTERS]), 4)
        if generator.random() < 0.5:
            old = generator.choice(text)
            result = await harness.call_tool("edit", old_string=old, new_string=new, replace_all=True, **options)
            expected = text.replace(old, new)
        else:
            await harness.call_tool("read", **options)
            result = await harness.call_tool("write", content=new, **options)
            expected = new
        if result.failed:
            assert "is not UTF-8" in result.text or "cannot encode U+" in result.text
            expected = text
        else:
            success_count += 1
        assert (project / "a").read_bytes().decode(encoding) == expected
    if is_encoding_named or encoding == "utf-8":
        assert success_count >= 20
    else:
        assert success_count == 0


async def test_replace_all_does_not_split_a_double_byte_character(harness, project):
    (project / "a").write_bytes("A ア\n".encode("shift_jis"))
    await harness.call_tool("edit", path="a", old_string="A", new_string="B", replace_all=True, encoding="Shift-JIS")
    assert (project / "a").read_bytes() == "B ア\n".encode("shift_jis")


async def test_invalid_utf_8_is_reported_by_read_and_by_an_attachment(harness, project):
    (project / "a").write_bytes(b"one\r\ncaf\xe9\r\n")
    assert "[not UTF-8" in (await harness.call_tool("read", path="a", limit=1)).text
    assert (await harness.call_tool("read", path="a")).text.startswith("one\ncaf\ufffd\n[not UTF-8")
    assert "[not UTF-8" in load_attachments("@a", harness.environment)[0][0].text
    assert "not read it" in (await harness.call_tool("write", path="a", content="x", encoding="cp1252")).text
    assert (await harness.call_tool("read", path="a", encoding="cp1252")).text == "one\ncafé"
    assert read_current_lines(harness.environment, "a") == ["one", "café"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
async def test_utf_16_with_a_bom_is_text_and_stays_utf_16(harness, project, encoding):
    path = project / "a"
    path.write_bytes("\ufeffone\r\nдва\r\n".encode(encoding))
    assert (await harness.call_tool("read", path="a", offset=2)).text == "два\n[lines 2-2 of 2]"
    assert read_current_lines(harness.environment, "a") == ["one", "два"]
    await harness.call_tool("edit", path="a", old_string="два", new_string="два\nтри")
    assert path.read_bytes() == "\ufeffone\r\nдва\r\nтри\r\n".encode(encoding)
    assert "+три" in list_file_changes(harness.session)[0].diff
    await harness.call_tool("read", path="a")
    await harness.call_tool("write", path="a", content="new\n", encoding="UTF-16")
    assert path.read_bytes() == "\ufeffnew\r\n".encode(encoding)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
async def test_new_file_is_created_in_the_named_encoding(harness, project, encoding):
    await harness.call_tool("write", path="a", content="中文\n", encoding=encoding)
    assert (project / "a").read_bytes() == "中文\n".encode(encoding)


@pytest.mark.parametrize(
    ("data", "encoding", "new", "cause"),
    [
        (b"1\n\xe9\n", "", "2", "line 2 has the byte 0xE9"),
        (b"1", "klingon", "2", "Unknown encoding"),
        (b"1", "base64", "2", "Unknown encoding"),
        (codecs.BOM_UTF8 + b"1", "cp1252", "é", "has a utf-8 BOM"),
        (b"1", "shift_jis", "¥", "cannot encode U+00A5"),
        (b"1\xfa\x5c", "cp932", "2", "would change bytes outside the edit"),
        (b"1" + b" " * 10_000 + b"\0", "", "2", "is binary"),
    ],
)
async def test_refusal_names_the_cause(harness, project, data, encoding, new, cause):
    (project / "a").write_bytes(data)
    result = await harness.call_tool("edit", path="a", old_string="1", new_string=new, encoding=encoding)
    assert cause in result.text
    assert (project / "a").read_bytes() == data
