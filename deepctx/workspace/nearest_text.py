"""Showing the model the part of a file that is most like the text that it quoted."""

import heapq
import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate
lazy import difflib

from deepctx.util.line_numbers import add_line_numbers

MAX_SHOWN_LINES = 12
MAX_LINE_CHARS = 200
_LINES_BEFORE_DIFFERENCE = 3
_MIN_EQUAL_SHARE = 1 / 3  # of the quoted characters, in lines that are equal apart from whitespace
_MIN_LINE_SIMILARITY = 0.6
_MAX_COMPARED_LINES = 50
_MIN_REWRAPPED_CHARS = 20  # shorter text could be in the file by chance
_MIN_RESPACED_CHARS = 4  # when nothing else is similar
_FORMATTER_CHARS = re.compile(r"""[\s,;()'"\\]+""")  # what a formatter adds or removes when it wraps or joins lines


def describe_nearest_text(lines: list[str], search_lines: list[str]) -> str | None:
    """Quote the region that is most similar to `search_lines`, and name its first line that differs."""
    if indices := _find_rewrapped_lines(lines, search_lines):
        heading = f"Lines {indices.start + 1}-{indices.stop} have it with other line breaks:"
        return _quote_lines(heading, lines, indices)
    start = _find_start_by_equal_lines(lines, search_lines)
    if start is None:
        start = _find_start_by_similar_line(lines, search_lines)
    if start is None:
        indices = _find_reformatted_lines(lines, search_lines, _MIN_RESPACED_CHARS)
        return _quote_lines(f"Line {indices.start + 1} has it in another format:", lines, indices) if indices else None
    for offset, (line, search_line) in enumerate(zip(lines[start:], search_lines, strict=False)):
        # The first and the last quoted line may be partial.
        is_edge = offset in (0, len(search_lines) - 1)
        if line == search_line or (is_edge and search_line in line and search_line == search_line.strip()):
            continue
        remark = " only in spacing" if line.split() == search_line.split() else ""
        first = start + max(offset - _LINES_BEFORE_DIFFERENCE, 0)
        heading = f"In the nearest text, line {start + offset + 1} differs{remark}. From line {first + 1}:"
        return _quote_lines(heading, lines, range(first, start + len(search_lines)))
    return None


def _quote_lines(heading: str, lines: list[str], indices: range) -> str:
    shown = [line[:MAX_LINE_CHARS] for line in lines[indices.start : indices.stop][:MAX_SHOWN_LINES]]
    return "\n".join([heading, *add_line_numbers(shown, indices.start + 1)])


def _find_rewrapped_lines(lines: list[str], search_lines: list[str]) -> range | None:
    """Return the indices of the only region that holds `search_lines` in another number of lines."""
    indices = _find_reformatted_lines(lines, search_lines, _MIN_REWRAPPED_CHARS)
    if indices is None or _count_code_lines(lines[indices.start : indices.stop]) == _count_code_lines(search_lines):
        return None
    return indices


def _count_code_lines(lines: list[str]) -> int:
    return sum(1 for line in lines if _FORMATTER_CHARS.sub("", line))


def _find_reformatted_lines(lines: list[str], search_lines: list[str], min_chars: int) -> range | None:
    """Return the indices of the only region that holds `search_lines` apart from what a formatter changes."""
    search = _FORMATTER_CHARS.sub("", "".join(search_lines))
    if len(search) < min_chars:
        return None
    stripped_lines = [_FORMATTER_CHARS.sub("", line) for line in lines]
    text = "".join(stripped_lines)
    if text.count(search) != 1:
        return None
    offset = text.index(search)
    line_ends = list(accumulate(map(len, stripped_lines)))
    start = bisect_right(line_ends, offset)
    stop = bisect_right(line_ends, offset + len(search) - 1) + 1
    while stop < len(lines) and lines[stop].strip() and not stripped_lines[stop]:
        stop += 1  # a closing parenthesis on its own line
    return range(start, stop)


def _find_start_by_equal_lines(lines: list[str], search_lines: list[str]) -> int | None:
    """Score each start index by the length of the lines that would match there, ignoring whitespace."""
    offsets = {"".join(line.split()): offset for offset, line in enumerate(search_lines) if line.strip()}
    scores: Counter[int] = Counter()
    for index, line in enumerate(lines):
        key = "".join(line.split())
        if key in offsets:
            scores[index - offsets[key]] += len(key)
    for start, score in scores.most_common(1):
        if start >= 0 and score >= _MIN_EQUAL_SHARE * sum(map(len, offsets)):
            return start
    return None


def _find_start_by_similar_line(lines: list[str], search_lines: list[str]) -> int | None:
    """Align the longest quoted line with the most similar of the lines that share the most words with it."""
    longest_line = max(search_lines, key=lambda line: len(line.strip()))
    search = longest_line.strip()[:MAX_LINE_CHARS]
    words = set(re.findall(r"\w+", search))

    def count_shared_words(index: int) -> int:
        return len(words.intersection(re.findall(r"\w+", lines[index][:MAX_LINE_CHARS])))

    def compute_similarity(index: int) -> float:
        return difflib.SequenceMatcher(None, lines[index].strip()[:MAX_LINE_CHARS], search).ratio()

    offset = search_lines.index(longest_line)
    candidates = heapq.nlargest(_MAX_COMPARED_LINES, range(offset, len(lines)), key=count_shared_words)
    best_index = max(candidates, key=compute_similarity, default=None)
    if best_index is None or compute_similarity(best_index) < _MIN_LINE_SIMILARITY:
        return None
    return best_index - offset
