import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepctx.tui.render.code_block import extract_code_blocks
from deepctx.tui.render.diff import parse_diff, render_diff
from deepctx.tui.render.markdown import MarkdownRenderer, render_markdown
from deepctx.tui.render.rows import Frame, join_spans, measure_spans, wrap_text

FRAGMENTS = [
    "word", " ", " ", "\n", "\n\n", "**", "*", "`", "```", "```py\n", "# ", "- ", "1. ", "> ", "|", "|---|---|\n",
    "a|b\n", "[x](y)", "[/x]", "日本語", "e\u0301", "\t", "\r", "\x1b[31m", "&#27;", "<b>", "~~", "_", "\\", "![a](b)",
    "<http://x/%1B>", "\u2028", "👩‍💻",
]  # fmt: skip
documents = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


def get_row_texts(rows):
    return [join_spans(row.margin + row.spans).rstrip() for row in rows]


def render_lines(text, width=40):
    return get_row_texts(render_markdown(text, Frame(width, (), ())))


def get_styles_by_text(text):
    return {part: style.split() for row in render_markdown(text, Frame(80)) for part, style in row.spans}


def test_block_markers_are_replaced_and_indentation_is_kept():
    text = "# Title\nSome **bold** text.\n\n- one\n  - two\n- [x] done\n3. a list item that is long\n> quoted"
    assert render_lines(text, 20) == [
        "Title", "Some bold text.", "", "• one", "  ◦ two", "✓ done", "3. a list item that", "   is long", "▎ quoted",
    ]  # fmt: skip
    assert get_styles_by_text(text)["bold"] == ["bold"]


@pytest.mark.parametrize(
    "text", ["__init__.py and snake_case_name", "a * b * c", "2*3*4", "2**10 or x**2", "List<int> x", "[/x] and [bold"]
)
def test_text_that_resembles_markup_is_unchanged(text):
    assert render_lines(text) == [text]


def test_link_is_followed_by_its_url():
    assert render_lines("[docs](https://a.test/x)") == ["docs (https://a.test/x)"]


def test_closed_code_block_highlights_multiline_strings():
    styles = get_styles_by_text('```python\ndef f():\n    """one\n    two"""\n```')
    assert styles["def"] == ["violet"]
    assert styles['    two"""'] == ["success"]


def test_table_is_aligned_or_stacked_if_too_wide():
    text = "| name | count |\n|---|--:|\n| 日本語 | 7 |"
    assert render_lines(text) == ["name   │ count", "───────┼──────", "日本語 │     7"]
    assert render_lines(text, 12) == ["name: 日本語", "count: 7"]


@pytest.mark.parametrize("cell", ["`int | None`", r"`int \| None`", r"int \| None"])
def test_a_pipe_in_a_code_span_or_after_a_backslash_stays_in_its_cell(cell):
    assert render_lines(f"| type | note |\n|---|---|\n| {cell} | a ` sign |")[-1] == "int | None │ a ` sign"


def test_streaming_table_shows_its_complete_records():
    renderer = MarkdownRenderer(Frame(40, (), ()))
    renderer.feed("a | b\n--|--\n1 | 2\n| 3 ")
    assert get_row_texts(renderer.render_rows()) == ["a │ b", "──┼──", "1 │ 2"]


def test_unclosed_delimiters_are_hidden_while_streaming():
    renderer = MarkdownRenderer(Frame(40, (), ()))
    renderer.feed("see **the `file")
    assert get_row_texts(renderer.render_rows()) == ["see the file"]


def test_code_blocks_are_extracted_verbatim():
    assert extract_code_blocks("a\n```make\nall:\n\tcc x\n```\n  ````\n  ```\n  ````\n~~~\nopen") == [
        "all:\n\tcc x",
        "```",
        "open",
    ]


@given(documents, st.integers(1, 9), st.integers(20, 60))
def test_rows_are_escaped_and_independent_of_chunking(text, chunk_size, width):
    renderer = MarkdownRenderer(Frame(width))
    for start in range(0, len(text), chunk_size):
        renderer.feed(text[start : start + chunk_size])
        assert not set("".join(get_row_texts(renderer.render_rows()))) & set("\x1b\r\n\t\u2028")
    renderer.feed("\n")
    assert renderer.render_rows(finished=True) == render_markdown(text, Frame(width))


@given(st.text("ab 日本\u0301é", max_size=200), st.integers(6, 30))
def test_wrapped_rows_fit_the_width_and_preserve_the_text(text, width):
    rows = wrap_text(text, Frame(width))
    assert all(measure_spans(row.margin + row.spans) <= width for row in rows)
    assert "".join(row.separator + row.text for row in rows) == "\n" + text


def test_very_long_paragraph_keeps_every_word():
    rows = render_markdown("some **bold words** and `code here` " * 200, Frame(50))
    assert "".join(row.separator + row.text for row in rows).strip() == ("some bold words and code here " * 200).strip()


def test_diff_numbers_lines_and_distinguishes_code_from_headers():
    diff = "--- a/x.sql\n+++ b/x.sql\n@@ -9,2 +9,2 @@\n same\n--- old\n+++ new\n@@ -40 +40,0 @@\n-gone\n"
    rows = render_diff(*parse_diff(diff), Frame(40, (), ()))
    assert get_row_texts(rows) == ["  9   same", " 10 - -- old", " 10 + ++ new", "  ⋮", " 40 - gone"]
    assert [row.fill for row in rows[:3]] == ["", "on removed", "on added"]


def test_diff_underlines_changed_words():
    diff = "@@ -1,2 +1,2 @@\n-limit = max(10, size)\n-pass\n+limit = max(100, size)\n+return all_new(x)\n"
    rows = render_diff(*parse_diff(diff), Frame(40))
    assert [text for row in rows for text, style in row.spans if "underline" in style] == ["10", "100"]
