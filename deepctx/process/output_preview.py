"""Selects what the model sees of large output: the start, the errors and the end."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from deepctx.session.markers import OMITTED
from deepctx.util.text import take_prefix_bytes, take_suffix_bytes

MAX_EDGES_BYTES = 3800  # of the start and the end together, if there is no error between them
_GAP_MARKER = f"\n{OMITTED} more]\n"
_CHARS_BEFORE_ERROR = 700
_CHARS_AFTER_ERROR = 400
_MAX_PARTIAL_LINE_CHARS = 200
_MAX_MATCHES = 2000  # for each pattern
_FILE_PRINTING_COMMAND = r"(?:^|[;&])\s*(?:cat|head|tail|sed|nl|grep|rg|git show)\s[^;&]*\Z"
# In order of precedence: a diagnostic says why something failed, and a status only that it did.
_ERROR_PATTERNS = (
    r"(?m)Traceback \(|^E {2,}|(?:Error|Exception)(?::|$)|error(?:\[\w+\]| [A-Z]+\d+)?:|fatal:|panic(?::|ked)|^ *● ",
    r"(?m)\b(?:FAIL|FAILED|FAILURES?|ERRORS?|FATAL)\b|^ *not ok |[✕✖✗]|Segmentation fault|undefined reference",
)


def resolve_carriage_returns(text: str, command: str) -> str:
    """Reduce each line that was redrawn with CR, such as a progress bar, to its last frame. CRLF is kept.

    If `command` prints a file and `text` has no LF before its end, CR is that file's line ending, as `read` takes it.
    """
    if "\r" not in text:
        return text
    if "\n" not in text.rstrip() and re.search(_FILE_PRINTING_COMMAND, command):
        return text.replace("\r\n", "\n").replace("\r", "\n")
    return "\n".join(map(_get_last_frame, text.split("\n")))


def format_preview(text: str, marker: str, max_bytes: int) -> str:
    """Return parts of `text` that fit in `max_bytes`, with the line `marker` at the first omission."""
    marker = f"\n{marker}\n"
    text_bytes = max_bytes - len(marker.encode())
    edges_bytes = min(max_bytes, MAX_EDGES_BYTES) - len(marker.encode())
    head_bytes = min(edges_bytes // 3, text_bytes // 6)
    head_end = _find_head_end(text, head_bytes)
    tail_bytes = min(edges_bytes - head_bytes, text_bytes // 3)
    middle = range(head_end, _find_tail_start(text, tail_bytes, head_end))
    excerpts = _select_errors(text, middle, text_bytes - head_bytes - tail_bytes)

    tail_bytes = edges_bytes - head_bytes
    if excerpts:
        tail_bytes = text_bytes - head_bytes - _measure_excerpts(text, excerpts)
    tail = range(_find_tail_start(text, tail_bytes, head_end), len(text))
    parts = _merge_ranges([range(head_end), *excerpts, tail])
    preview = text[: parts[0].stop]
    for previous, part in pairwise(parts):
        separator = marker if previous is parts[0] else _GAP_MARKER
        preview += separator + text[part.start : part.stop]
    return preview if len(parts) > 1 else preview + marker


def _get_last_frame(line: str) -> str:
    """A replaced NUL draws nothing, so the CR before it, as in UTF-16's CRLF, starts no frame."""
    return line[line.rstrip("\r\ufffd").rfind("\r") + 1 :]


def _find_head_end(text: str, max_bytes: int) -> int:
    return _align_end(text, len(take_prefix_bytes(text, max_bytes)))


def _find_tail_start(text: str, max_bytes: int, min_index: int) -> int:
    return _align_start(text, max(len(text) - len(take_suffix_bytes(text, max_bytes)), min_index))


def _align_start(text: str, index: int) -> int:
    """Move forward past a partial line, unless it is long or the last."""
    newline_index = text.find("\n", max(index - 1, 0), min(index + _MAX_PARTIAL_LINE_CHARS, len(text) - 1))
    return index if newline_index < 0 else newline_index + 1


def _align_end(text: str, index: int) -> int:
    """Move back before a partial line, unless it is long."""
    newline_index = text.rfind("\n", max(index - _MAX_PARTIAL_LINE_CHARS, 0), index + 1)
    return index if newline_index < 0 else newline_index


def _select_errors(text: str, middle: range, max_bytes: int) -> list[range]:
    """Return the surroundings of the first errors in `middle` that fit together in `max_bytes`."""
    excerpts: list[range] = []
    for index in _iter_error_indices(text, middle):
        start = _align_start(text, max(index - min(_CHARS_BEFORE_ERROR, max_bytes // 2), middle.start))
        end = _align_end(text, min(index + min(_CHARS_AFTER_ERROR, max_bytes // 4), middle.stop))
        candidates = _merge_ranges([*excerpts, range(min(start, index), max(end, index))])
        if _measure_excerpts(text, candidates) > max_bytes:
            break
        excerpts = candidates
    return excerpts


def _iter_error_indices(text: str, middle: range) -> Iterator[int]:
    """Yield each error's index, except where its text repeats an earlier error's apart from digits."""
    seen_messages = set()
    for pattern in _ERROR_PATTERNS:
        for match in islice(re.compile(pattern).finditer(text, middle.start, middle.stop), _MAX_MATCHES):
            rest_of_line = text[match.start() : match.start() + _MAX_PARTIAL_LINE_CHARS].partition("\n")[0]
            message = re.sub(r"\d+", "", rest_of_line)
            if message not in seen_messages:
                seen_messages.add(message)
                yield match.start()


def _measure_excerpts(text: str, excerpts: list[range]) -> int:
    return sum(len(text[excerpt.start : excerpt.stop].encode()) + len(_GAP_MARKER) for excerpt in excerpts)


def _merge_ranges(ranges: list[range]) -> list[range]:
    """Sort `ranges`, and join those that overlap or have only one character, such as a newline, between them."""
    merged: list[range] = []
    for current in sorted(ranges, key=lambda indices: indices.start):
        if merged and current.start <= merged[-1].stop + 1:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, current.stop))
        else:
            merged.append(current)
    return merged
