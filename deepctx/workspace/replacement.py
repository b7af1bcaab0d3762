"""Replacing text that the model quoted with LF line endings, in a file that may have CRLF or mixed endings."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from deepctx.session.entries import Hunk
from deepctx.workspace.diff import count_common_ends
from deepctx.workspace.text_files import count_lines

_LINE_PATTERN = re.compile(r"[^\n]*\n|[^\n]+")
_COMBINING_ACCENT = re.compile(r"[\u0300-\u036f\u3099\u309a]")  # of decomposed European letters and kana


class Span(NamedTuple):
    """A range of character indices."""

    start: int
    end: int


class Replacement(Struct, frozen=True):
    """The result of `replace_spans`."""

    text: str
    hunks: tuple[Hunk, ...]  # cover every changed line
    count: int


def find_matches(text: str, search: str) -> Iterator[Span]:
    """Yield each span of `text` that equals `search`, treating CRLF as LF. Spans may overlap.

    A span that would separate a letter from its combining accent is no match.
    """
    return (span for span in _find_equal_spans(text, search) if not _COMBINING_ACCENT.match(text, span.end))


def _find_equal_spans(text: str, search: str) -> Iterator[Span]:
    search = search.replace("\r\n", "\n")
    if "\r" in text and "\n" in search:
        pattern = re.escape(search).replace("\\\n", r"(?:\r\n|(?<!\r)\n)")
        for match in re.finditer(f"(?=({pattern}))", text):
            yield Span(*match.span(1))
        return
    index = text.find(search)
    while index >= 0:
        yield Span(index, index + len(search))
        index = text.find(search, index + 1)


def replace_spans(text: str, spans: Sequence[Span], replacement: str) -> Replacement:
    """Replace each span, except one that overlaps the previous one. `spans` is sorted and not empty."""
    pieces: list[str] = []
    hunks: list[Hunk] = []
    position = 0
    line_number = 1
    count = 0
    is_at_line_start = True
    has_crlf = "\r\n" in text
    for start, end in spans:
        if start < position:
            continue
        kept = text[position:start]
        old = text[start:end]
        new = adapt_line_endings(old, replacement, get_line_ending(text, start) if has_crlf else "\n")
        pieces += (kept, new)
        line_number += kept.count("\n")
        if new or kept:
            is_at_line_start = (new or kept).endswith("\n")
        # The next line is unchanged only if both versions stop at the start of a line.
        partial_lines = 0 if old.endswith("\n") and is_at_line_start else 1
        _append_hunk(hunks, Hunk(line_number, old.count("\n") + partial_lines, new.count("\n") + partial_lines))
        line_number += new.count("\n")
        position = end
        count += 1
    new_text = "".join([*pieces, text[position:]])
    hunks[-1] = _clamp_last_hunk(hunks, count_lines(text), count_lines(new_text))
    return Replacement(new_text, tuple(hunks), count)


def get_line_ending(text: str, index: int) -> str:
    """Return the ending of the line at `index`, or of the previous line if that line has none."""
    newline_index = text.find("\n", index)
    if newline_index < 0:
        newline_index = text.rfind("\n")
    return "\r\n" if newline_index > 0 and text[newline_index - 1] == "\r" else "\n"


def adapt_line_endings(old: str, new: str, default_ending: str) -> str:
    """Return `new` with the line endings of `old`, which it replaces.

    If `old` mixes endings, an unchanged line keeps its own, and a changed line takes that of the line it replaces.
    """
    new = new.replace("\r\n", "\n")
    uniform_crlf_count = old.count("\n") if default_ending == "\r\n" else 0
    if old.count("\r\n") == uniform_crlf_count:
        return new.replace("\n", default_ending)

    old_lines = _LINE_PATTERN.findall(old)
    new_lines = _LINE_PATTERN.findall(new)
    normalized_lines = [line.replace("\r\n", "\n") for line in old_lines]
    prefix_length, suffix_length = count_common_ends(normalized_lines, new_lines)
    old_stop = len(old_lines) - suffix_length
    originals: defaultdict[str, deque[str]] = defaultdict(deque)
    for index in range(prefix_length, old_stop):
        originals[normalized_lines[index]].append(old_lines[index])
    last_counterpart_index = min(max(old_stop - 1, prefix_length), len(old_lines) - 1)
    middle = []
    for index in range(prefix_length, len(new_lines) - suffix_length):
        line = new_lines[index]
        if originals[line]:
            middle.append(originals[line].popleft())
            continue
        counterpart = old_lines[min(index, last_counterpart_index)]
        ending = get_line_ending(counterpart, 0) if counterpart.endswith("\n") else default_ending
        middle.append(line.replace("\n", ending))
    return "".join(old_lines[:prefix_length] + middle + old_lines[old_stop:])


def _append_hunk(hunks: list[Hunk], hunk: Hunk) -> None:
    """Append `hunk`, merged with the previous hunk if the two share a line."""
    if hunks and hunks[-1].line + hunks[-1].added > hunk.line:
        previous = hunks.pop()
        hunk = Hunk(previous.line, previous.removed + hunk.removed - 1, previous.added + hunk.added - 1)
    hunks.append(hunk)


def _clamp_last_hunk(hunks: list[Hunk], old_line_count: int, new_line_count: int) -> Hunk:
    """Return the last hunk without the line after a final newline, which it may have counted but does not exist."""
    last = hunks[-1]
    line_shift = sum(hunk.added - hunk.removed for hunk in hunks[:-1])
    old_remaining = old_line_count - (last.line - line_shift) + 1
    new_remaining = new_line_count - last.line + 1
    removed = min(last.removed, old_remaining)
    return Hunk(last.line, removed, removed + new_remaining - old_remaining)
