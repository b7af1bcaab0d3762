"""Applying the chunks of a patch to a text. Lines that a chunk does not remove keep their exact characters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from deepctx.util.errors import ToolError
from deepctx.util.line_numbers import strip_copied_numbers
from deepctx.workspace.nearest_text import describe_nearest_text
from deepctx.workspace.patch_parser import Chunk, PatchLine
from deepctx.workspace.replacement import get_line_ending
from deepctx.workspace.text_files import BOM, split_lines
from deepctx.workspace.tolerant_match import MAX_LISTED_LOCATIONS, fold_text, reindent_edit


def apply_chunks(text: str, chunks: Sequence[Chunk]) -> str:
    """Return `text` with `chunks` applied in order. Raise ToolError if one has no location, or several."""
    body = text.removeprefix(BOM)
    is_unterminated = bool(body) and not body.endswith("\n")
    if is_unterminated:
        body += get_line_ending(body, len(body))
    raw_lines = split_lines(body)  # each keeps the CR of its CRLF
    lines = [line.removesuffix("\r") for line in raw_lines]
    keys = list(map(_compute_key, lines))
    position = 0
    for chunk_number, chunk in enumerate(chunks, 1):
        try:
            start, new_lines = _locate_chunk(lines, keys, chunk, position)
        except ToolError as error:
            raise ToolError(f"chunk {chunk_number} {error}") from None
        stop = start + len(chunk.old_lines)
        replacement = _merge_lines(raw_lines, start, chunk.lines, new_lines)
        raw_lines[start:stop] = replacement
        lines[start:stop] = [line.removesuffix("\r") for line in replacement]
        keys[start:stop] = map(_compute_key, replacement)
        position = start + len(replacement)

    body = "".join(f"{line}\n" for line in raw_lines)
    if is_unterminated:
        body = body.removesuffix(get_line_ending(body, len(body)))
    return BOM + body if text.startswith(BOM) else body


def _compute_key(line: str) -> str:
    """Return the form in which lines are compared if there is no exact match."""
    return fold_text(line).strip()


def _merge_lines(raw_lines: list[str], start: int, patch_lines: list[PatchLine], new_lines: list[str]) -> list[str]:
    """Take the context from the file, and give each added line the ending of the line above it."""
    merged = []
    index = start
    remaining_new_lines = iter(new_lines)
    for sign, _ in patch_lines:
        if sign == "+":
            has_cr = bool(raw_lines) and raw_lines[max(index - 1, 0)].endswith("\r")
            line = next(remaining_new_lines)
            merged.append(f"{line}\r" if has_cr else line)
            continue
        if sign == " ":
            next(remaining_new_lines)
            merged.append(raw_lines[index])
        index += 1
    return merged


def _locate_chunk(lines: list[str], keys: list[str], chunk: Chunk, position: int) -> tuple[int, list[str]]:
    """Return the index of the chunk's first line, and its new lines in the file's indentation."""
    old_lines = chunk.old_lines
    anchor_index = _find_anchor(lines, chunk.anchors, position)
    if not old_lines:
        if anchor_index is None and chunk.anchors:
            raise ToolError("has no context, and its @@ line is not in the file.")
        insertion_index = len(lines) if anchor_index is None or chunk.is_at_end else anchor_index + 1
        return insertion_index, chunk.new_lines
    if chunk.is_at_end:
        position = max(len(lines) - len(old_lines), 0)
    elif anchor_index is not None:
        position = anchor_index

    starts = _find_starts(lines, old_lines, position)
    if anchor_index is not None:
        starts = starts[:1]  # the format means the first match after the anchor
    elif not starts and not chunk.is_at_end:
        starts = _find_starts(lines, old_lines, 0)  # the chunks are out of order
    if starts:
        return _require_unique(starts), chunk.new_lines
    if anchor_index is None and not chunk.is_at_end:
        position = 0
    return _locate_inexact_chunk(lines, keys, chunk, position)


def _locate_inexact_chunk(lines: list[str], keys: list[str], chunk: Chunk, position: int) -> tuple[int, list[str]]:
    """Ignore quote style, Unicode form, trailing whitespace, uniform indentation and copied line numbers."""
    old_lines = [strip_copied_numbers(f"{line}\n").rstrip() for line in chunk.old_lines]
    old_keys = list(map(_compute_key, old_lines))
    starts = _find_starts(keys, old_keys, position) if any(old_keys) else []
    if starts:
        start = _require_unique(starts)
        new_text = strip_copied_numbers("\n".join(chunk.new_lines))
        if reindented := reindent_edit(lines[start : start + len(old_lines)], "\n".join(old_lines), new_text):
            return start, reindented.new_text.split("\n")
    advice = describe_nearest_text(lines, old_lines) or "Read the file and copy the lines exactly."
    raise ToolError(f"does not match. {advice}")


def _find_anchor(lines: list[str], anchors: list[str], position: int) -> int | None:
    """Return the index of the innermost anchor, or None unless all are found from `position` on."""
    anchor_index = None
    for anchor in anchors:
        indices = range(position, len(lines))
        matches = [index for index in indices if lines[index].strip() == anchor]
        matches = matches or [index for index in indices if lines[index].lstrip().startswith(anchor)]
        if not matches:
            return None
        anchor_index = matches[0]
        position = anchor_index + 1
    return anchor_index


def _find_starts(lines: list[str], search_lines: list[str], position: int) -> list[int]:
    return list(islice(_iter_starts(lines, search_lines, position), MAX_LISTED_LOCATIONS))


def _iter_starts(lines: list[str], search_lines: list[str], position: int) -> Iterator[int]:
    with suppress(ValueError):  # the first line does not occur again
        while True:
            index = lines.index(search_lines[0], position)
            if lines[index : index + len(search_lines)] == search_lines:
                yield index
            position = index + 1


def _require_unique(starts: list[int]) -> int:
    if len(starts) > 1:
        line_numbers = ", ".join(str(start + 1) for start in starts)
        raise ToolError(f"matches at lines {line_numbers}. Add context, or an @@ line that names the enclosing scope.")
    return starts[0]
