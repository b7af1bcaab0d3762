"""Unified diffs with line numbers, syntax highlighting and underlined word changes."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from deepctx.tui.render.highlight import highlight_line
from deepctx.tui.render.rows import Frame, Row, Spans, restyle_spans, split_safe_lines, wrap_spans
from deepctx.util.text import get_common_prefix_length

_NEW_FILE_HEADER = re.compile(r"^\+\+\+ b/.*", re.MULTILINE)
_HUNK_HEADER = re.compile(r"@@ -(?P<old>\d+)(?:,(?P<old_count>\d+))? \+(?P<new>\d+)(?:,(?P<new_count>\d+))? @@")
_SIGN_COLORS = {"+": "success", "-": "error"}
_SIGN_FILLS = {"+": "on added", "-": "on removed"}
_MAX_HIGHLIGHTED_LINES = 500


class DiffLine(NamedTuple):
    """A line of a diff as it is displayed."""

    number: str
    sign: str  # "+", "-" or " "; empty for a line that is not code
    text: str


class ParsedDiff(NamedTuple):
    """The lines of a diff, and the extension of the file that it changes."""

    lines: list[DiffLine]
    language: str


def parse_diff(diff: str) -> ParsedDiff:
    """Number the lines of a unified `diff`. Within a hunk, a line that looks like a file header is code."""
    lines: list[DiffLine] = []
    language = ""
    has_several_files = len(set(_NEW_FILE_HEADER.findall(diff))) > 1
    follows_file_header = False
    old_number = old_end = 0
    new_number = new_end = 0
    for line in split_safe_lines(diff.removesuffix("\n")):
        sign = line[:1] or " "
        is_in_hunk = old_number < old_end or new_number < new_end
        if is_in_hunk and sign in "+- ":
            number = old_number if sign == "-" else new_number
            lines.append(DiffLine(str(number), sign, line[1:]))
            if sign != "+":
                old_number += 1
            if sign != "-":
                new_number += 1
        elif hunk := _HUNK_HEADER.match(line):
            old_number = int(hunk["old"])
            new_number = int(hunk["new"])
            old_end = old_number + int(hunk["old_count"] or 1)
            new_end = new_number + int(hunk["new_count"] or 1)
            if lines and not follows_file_header:
                lines.append(DiffLine("⋮", "", ""))
            follows_file_header = False
        elif line.startswith("+++ "):
            follows_file_header = has_several_files
            if has_several_files:
                lines.append(DiffLine("", "", line.removeprefix("+++ ").removeprefix("b/")))
            language = PurePath(line.removeprefix("+++ ")).suffix[1:].lower()
        elif not line.startswith("--- "):
            lines.append(DiffLine("", "", line))
    return ParsedDiff(lines, language)


def render_diff(lines: list[DiffLine], language: str, frame: Frame) -> list[Row]:
    """Render `lines`. The numbers and signs are in the margin, so a selection copies only the code."""
    number_width = max((len(line.number) for line in lines), default=0)
    changed_ranges = _find_changed_ranges(lines[:_MAX_HIGHLIGHTED_LINES])
    rows = []
    for index, line in enumerate(lines):
        fill = _SIGN_FILLS.get(line.sign, "")
        sign_color = _SIGN_COLORS.get(line.sign, "muted")
        margin = ((f" {line.number:>{number_width}} ", f"muted {fill}"), (f"{line.sign:2}", f"{sign_color} {fill}"))
        blank_margin = tuple((" " * len(text), style) for text, style in margin)
        spans = _highlight_diff_line(line, language if index < _MAX_HIGHLIGHTED_LINES else "")
        if changed := changed_ranges.get(index):
            spans = restyle_spans(spans, changed.start, changed.stop, "bold underline")
        line_frame = Frame(frame.width, frame.rest_margin + margin, frame.rest_margin + blank_margin, fill)
        rows += wrap_spans(spans, line_frame)
    return rows


def _highlight_diff_line(line: DiffLine, language: str) -> Spans:
    if line.sign:
        return highlight_line(line.text, language)
    return ((line.text, "muted"),)


def _find_changed_ranges(lines: list[DiffLine]) -> dict[int, range]:
    """Map the index of each line that was replaced by a similar one, and of that one, to its changed characters."""
    changed_ranges = {}
    for old_index, new_index in _iter_replacements(lines):
        old_words = re.findall(r"\w+|.", lines[old_index].text)
        new_words = re.findall(r"\w+|.", lines[new_index].text)
        prefix_count = get_common_prefix_length(old_words, new_words)
        suffix_count = get_common_prefix_length(old_words[prefix_count:][::-1], new_words[prefix_count:][::-1])
        if (prefix_count + suffix_count) * 2 < max(len(old_words), len(new_words)):
            continue
        for index, words in ((old_index, old_words), (new_index, new_words)):
            start = len("".join(words[:prefix_count]))
            end = len("".join(words[: len(words) - suffix_count]))
            changed_ranges[index] = range(start, end)
    return changed_ranges


def _iter_replacements(lines: list[DiffLine]) -> Iterator[tuple[int, int]]:
    """Yield the old and new index wherever removed lines are followed by the same number of added lines."""
    signs = "".join(line.sign or " " for line in lines)
    for run in re.finditer(r"(?P<removed>-+)(?P<added>\++)", signs):
        if len(run["removed"]) == len(run["added"]):
            yield from zip(range(*run.span("removed")), range(*run.span("added")), strict=True)
