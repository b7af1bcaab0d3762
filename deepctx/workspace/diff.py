"""Unified diffs whose cost depends on the size of the changed regions, not on the size of the file."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
lazy import difflib

from msgspec import Struct

from deepctx.session.entries import Hunk
from deepctx.util.text import get_common_prefix_length

CONTEXT_LINES = 3
MAX_COMPARED_LINES = 2000  # difflib is quadratic at worst


class UnifiedDiff(Struct, frozen=True):
    """A diff of one file, with its line counts."""

    text: str
    added_count: int
    removed_count: int


class _Region(NamedTuple):
    """Corresponding index ranges in the old and the new lines."""

    old_start: int
    old_stop: int
    new_start: int
    new_stop: int


def build_unified_diff(
    name: str, old_lines: list[str] | None, new_lines: list[str], hunks: Sequence[Hunk] | None = None
) -> UnifiedDiff:
    """Compare two versions of a file. Lines have no trailing newline, and `old_lines` is None for a new file.

    If `hunks` is given, it must cover every difference, and the lines outside it are not compared.
    """
    output = ["--- /dev/null" if old_lines is None else f"--- a/{name}", f"+++ b/{name}"]
    old_lines = old_lines or []
    if hunks is None:
        hunks = [Hunk(1, len(old_lines), len(new_lines))]
    changes = [change for region in _iter_regions(hunks) for change in _find_changes(old_lines, new_lines, region)]
    for group in _group_changes(changes):
        output.extend(_format_group(old_lines, new_lines, group))
    added_count = sum(change.new_stop - change.new_start for change in changes)
    removed_count = sum(change.old_stop - change.old_start for change in changes)
    return UnifiedDiff("\n".join(output) + "\n", added_count, removed_count)


def find_hunks(old_lines: list[str], new_lines: list[str]) -> tuple[Hunk, ...]:
    """Return the hunks that turn `old_lines` into `new_lines`."""
    changes = _find_changes(old_lines, new_lines, _Region(0, len(old_lines), 0, len(new_lines)))
    return tuple(
        Hunk(change.new_start + 1, change.old_stop - change.old_start, change.new_stop - change.new_start)
        for change in changes
    )


def count_common_ends(old_lines: list[str], new_lines: list[str]) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the common suffix. The two do not overlap."""
    prefix_length = get_common_prefix_length(old_lines, new_lines)
    suffix_length = get_common_prefix_length(old_lines[prefix_length:][::-1], new_lines[prefix_length:][::-1])
    return prefix_length, suffix_length


def _iter_regions(hunks: Sequence[Hunk]) -> Iterator[_Region]:
    line_shift = 0
    for hunk in hunks:
        new_start = hunk.line - 1
        old_start = new_start - line_shift
        yield _Region(old_start, old_start + hunk.removed, new_start, new_start + hunk.added)
        line_shift += hunk.added - hunk.removed


def _find_changes(
    old_lines: list[str], new_lines: list[str], region: _Region, *, can_split: bool = True
) -> Iterator[_Region]:
    """Yield the parts of `region` that differ."""
    removed = old_lines[region.old_start : region.old_stop]
    added = new_lines[region.new_start : region.new_stop]
    prefix_length, suffix_length = count_common_ends(removed, added)
    removed = removed[prefix_length : len(removed) - suffix_length]
    added = added[prefix_length : len(added) - suffix_length]
    old_start = region.old_start + prefix_length
    new_start = region.new_start + prefix_length
    if not removed and not added:
        return
    is_comparable = bool(removed and added)
    if is_comparable and max(len(removed), len(added)) <= MAX_COMPARED_LINES:
        for tag, *indices in difflib.SequenceMatcher(None, removed, added).get_opcodes():
            if tag != "equal":
                yield _shift_region(_Region(*indices), old_start, new_start)
    elif is_comparable and can_split:
        for gap in _split_at_unique_lines(removed, added):
            yield from _find_changes(old_lines, new_lines, _shift_region(gap, old_start, new_start), can_split=False)
    else:
        yield _Region(old_start, old_start + len(removed), new_start, new_start + len(added))


def _shift_region(region: _Region, old_offset: int, new_offset: int) -> _Region:
    return _Region(
        region.old_start + old_offset,
        region.old_stop + old_offset,
        region.new_start + new_offset,
        region.new_stop + new_offset,
    )


def _split_at_unique_lines(old_lines: list[str], new_lines: list[str]) -> Iterator[_Region]:
    """Yield the gaps between lines that occur once in each version and in the same order, as patience diff does."""
    old_counts = Counter(old_lines)
    new_counts = Counter(new_lines)
    old_indices = {line: index for index, line in enumerate(old_lines) if old_counts[line] == new_counts[line] == 1}
    new_indices = {old_indices[line]: index for index, line in enumerate(new_lines) if line in old_indices}
    old_start = new_start = 0
    for old_index in _find_longest_increasing_subsequence(list(new_indices)):
        new_index = new_indices[old_index]
        if old_index > old_start or new_index > new_start:
            yield _Region(old_start, old_index, new_start, new_index)
        old_start = old_index + 1
        new_start = new_index + 1
    yield _Region(old_start, len(old_lines), new_start, len(new_lines))


def _find_longest_increasing_subsequence(values: list[int]) -> list[int]:
    tails: list[int] = []  # tails[n] is the smallest value that ends a subsequence of length n + 1
    predecessors = {}
    for value in values:
        length = bisect_left(tails, value)
        if length:
            predecessors[value] = tails[length - 1]
        tails[length : length + 1] = [value]
    subsequence = tails[-1:]
    while subsequence and subsequence[-1] in predecessors:
        subsequence.append(predecessors[subsequence[-1]])
    return subsequence[::-1]


def _group_changes(changes: list[_Region]) -> list[list[_Region]]:
    """Group the changes whose context lines would touch or overlap."""
    groups: list[list[_Region]] = []
    for change in changes:
        if groups and change.old_start - groups[-1][-1].old_stop <= 2 * CONTEXT_LINES:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _format_group(old_lines: list[str], new_lines: list[str], group: list[_Region]) -> Iterator[str]:
    first = group[0]
    last = group[-1]
    leading_count = min(CONTEXT_LINES, first.old_start)
    trailing_count = min(CONTEXT_LINES, len(old_lines) - last.old_stop)
    old_range = _format_range(first.old_start - leading_count, last.old_stop + trailing_count)
    new_range = _format_range(first.new_start - leading_count, last.new_stop + trailing_count)
    yield f"@@ -{old_range} +{new_range} @@"
    position = first.old_start - leading_count
    for change in group:
        yield from (f" {line}" for line in old_lines[position : change.old_start])
        yield from (f"-{line}" for line in old_lines[change.old_start : change.old_stop])
        yield from (f"+{line}" for line in new_lines[change.new_start : change.new_stop])
        position = change.old_stop
    yield from (f" {line}" for line in old_lines[position : position + trailing_count])


def _format_range(start: int, stop: int) -> str:
    if start == stop:
        return f"{start},0"  # an empty range names the line before it
    return f"{start + 1},{stop - start}"
