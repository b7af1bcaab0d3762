import random
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from deepctx.workspace.diff import MAX_COMPARED_LINES, build_unified_diff
from deepctx.workspace.replacement import find_matches, replace_spans
from deepctx.workspace.text_files import split_lines


@settings(max_examples=500)
@given(st.text("ab\n", min_size=1, max_size=14), st.text("ab\n", min_size=1, max_size=3), st.text("ac\n", max_size=4))
def test_hunks_and_diff_cover_every_changed_line(surrounding_text, old, new):
    text = surrounding_text[:7] + old + surrounding_text[7:]
    replacement = replace_spans(text, list(find_matches(text, old)), new)
    assert (replacement.text, replacement.count) == (text.replace(old, new), text.count(old))
    lines = split_lines(text)
    expected = split_lines(replacement.text)
    diff = build_unified_diff("a", lines, expected, replacement.hunks)
    assert diff.added_count - diff.removed_count == len(expected) - len(lines)
    for hunk in replacement.hunks:
        start = hunk.line - 1
        assert 0 < hunk.removed <= len(lines) - start
        lines[start : start + hunk.removed] = expected[start : start + hunk.added]
    assert lines == expected


def test_diff_of_scattered_changes_in_a_large_file_is_small_and_applies(project):
    generator = random.Random(1)
    old_lines = [f"line {number}" if number % 3 else "}" for number in range(5 * MAX_COMPARED_LINES)]
    new_lines = old_lines.copy()
    for _ in range(50):
        moved_line = new_lines.pop(generator.randrange(len(new_lines)))
        new_lines.insert(generator.randrange(len(new_lines)), moved_line)
    diff = build_unified_diff("a", old_lines, new_lines)
    assert diff.added_count == diff.removed_count <= 100
    (project / "a").write_text("\n".join(old_lines) + "\n")
    subprocess.run(["git", "apply"], input=diff.text, text=True, check=True)
    assert split_lines((project / "a").read_text()) == new_lines


def test_a_match_does_not_separate_a_letter_from_its_accent():
    text = "cafe\u0301 cafe \u304b\u3099"
    assert list(find_matches(text, "cafe")) == [(6, 10)]
    assert list(find_matches(text, "cafe\u0301")) == [(0, 5)]
    assert list(find_matches(text, "\u304b")) == []


def test_an_unchanged_line_between_two_insertions_is_not_counted():
    diff = build_unified_diff("a.py", ["first", "kept", "last"], ["first", "above", "kept", "below", "last"])
    assert (diff.added_count, diff.removed_count) == (2, 0)
    assert "+above\n kept\n+below\n" in diff.text
