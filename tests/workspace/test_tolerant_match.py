from hypothesis import given
from hypothesis import strategies as st

from deepctx.workspace.tolerant_match import adapt_edit

LINE = st.tuples(st.sampled_from(["", "  ", "    "]), st.sampled_from(["a(“x”)", 'a("x")', "b’", "e\u0301", "\u00e9;"]))
BLOCK = st.lists(LINE.map("".join), min_size=1, max_size=4)
MISQUOTE = str.maketrans("“”’", '""\'')


def indent_lines(lines, indentation):
    return "".join(f"{indentation}{line}\n" for line in lines)


@given(BLOCK, st.sampled_from(["\t", "  "]))
def test_misquoted_block_is_edited_in_place_and_otherwise_kept(lines, indentation):
    lines = ["begin", *lines]
    old_text = indent_lines(lines, "").translate(MISQUOTE)
    adapted = adapt_edit(f"first\n{indent_lines(lines, indentation)}last\n", old_text, f"{old_text}added\n")
    assert adapted.old_text == indent_lines(lines, indentation)
    assert adapted.new_text == indent_lines([*lines, "added"], indentation)


@given(BLOCK, BLOCK)
def test_block_that_occurs_twice_is_never_adapted(lines, filler):
    text = indent_lines(lines, "  ") + indent_lines(filler, "") + indent_lines(lines, "\t")
    assert adapt_edit(text, indent_lines(lines, "").translate(MISQUOTE), "new") is None
