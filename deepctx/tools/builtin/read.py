"""The `read` tool, which returns a page of a text file, a PDF or a directory listing, or an image."""

import asyncio
import codecs
import io
import os
import re
from bisect import bisect_right
from functools import partial
from itertools import accumulate
from typing import Annotated, BinaryIO, NamedTuple, override

from msgspec import Meta, Struct
from msgspec.structs import replace

from deepctx.session.entries import FileAccess, Hunk, ToolResult
from deepctx.session.markers import OMITTED
from deepctx.session.session import Session
from deepctx.tools.base import (
    NonNegativeInt,
    PreparedCall,
    Tool,
    ToolArguments,
    ToolContext,
    ToolOutcome,
    build_read_check,
)
from deepctx.tools.directory_listing import list_directory
from deepctx.util.errors import ToolError
from deepctx.util.line_numbers import add_line_numbers
from deepctx.util.redaction import SecretSpan
from deepctx.util.text import pluralize, take_prefix_bytes
from deepctx.workspace import text_files
from deepctx.workspace.pdf import PDF_SIGNATURE, extract_pdf_text
from deepctx.workspace.snapshots import compute_digest
from deepctx.workspace.workspace import ResolvedPath
lazy from deepctx.workspace import images

MAX_PAGE_LINES = 2000
MAX_PAGE_BYTES = 64 << 10
MAX_FILE_BYTES = 256 << 20
MAX_TRANSCODED_FILE_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 18
_FOOTER_BYTES = 100
_RANGE_FOOTER = re.compile(r"\[lines \d+-\d+ of (?P<file_line_count>\d+).*\n")
_MARGIN_BYTES = 16 << 10  # read past each edge of a page, so that a secret that crosses the edge is still recognized


class ReadArguments(ToolArguments):
    """`column` is a byte offset in the line at `offset`, as given by the footer of a line that was cut."""

    path: str
    offset: Annotated[NonNegativeInt, Meta(description="First line, from 1")] = 1
    limit: NonNegativeInt = MAX_PAGE_LINES
    column: Annotated[NonNegativeInt, Meta(description="To resume a truncated line")] = 0
    encoding: Annotated[str, Meta(description="Only if not UTF-8")] = ""


class ReadTool(Tool[ReadArguments]):
    """Returns sparsely numbered lines, followed by a footer if they are not the whole file."""

    name = "read"
    description = (
        "Read a text file (2000 lines a call), PDF, image or directory. "
        "Every tenth line starts with its number, as in 20→, which is not in the file."
    )
    arguments_type = ReadArguments
    is_read_only = True
    paginates_output = True

    @override
    async def prepare(self, arguments: ReadArguments, context: ToolContext) -> PreparedCall:
        path = context.resolve_readable_path(arguments.path)
        execute = partial(asyncio.to_thread, _read_file, context, path, arguments)
        return PreparedCall(execute, (build_read_check(path),))

    @override
    def truncate_result(self, result: ToolResult, max_bytes: int, session: Session) -> ToolResult:
        return _shorten_page(result, max_bytes) or super().truncate_result(result, max_bytes, session)


class _TextSource(Struct, frozen=True):
    stream: BinaryIO  # the content as UTF-8
    encoding: str  # of the file on disk
    is_lossy: bool
    digest: str  # empty if the file is streamed from disk or is decoded lossily
    is_numbered: bool = True


class _LinePosition(NamedTuple):
    byte_offset: int
    file_line_count: int


def _read_file(context: ToolContext, path: ResolvedPath, arguments: ReadArguments) -> ToolOutcome:
    if path.path.is_dir():
        names = list_directory(context, path)
        if not names:
            return ToolOutcome("[the directory is empty]", "empty")
        return _read_derived_text(context, path, "\n".join(names), arguments)
    with text_files.open_regular_file(path, MAX_FILE_BYTES) as file:
        if path.path.suffix.lower() in images.IMAGE_SUFFIXES:
            image = images.load_image(path.path)
            size = f"{image.width}×{image.height}"
            return ToolOutcome(f"Image, {size}.", size, images=(image,))
        if os.pread(file.fileno(), len(PDF_SIGNATURE), 0) == PDF_SIGNATURE:
            return _read_derived_text(context, path, extract_pdf_text(path.name, file.read()), arguments)
        source = _open_text_source(file, path, arguments.encoding)
        note = f"\n{text_files.format_decoding_note(source.encoding)}"
        footer_bytes = _FOOTER_BYTES if source.digest else _FOOTER_BYTES + len(note.encode())
        outcome = _read_page(context, path, source, arguments, footer_bytes)
    # A streamed file is not validated as a whole, so only the page can show that it is invalid.
    if source.is_lossy or (not source.digest and "\ufffd" in outcome.text):
        return replace(outcome, text=outcome.text + note)
    return outcome


def _read_derived_text(context: ToolContext, path: ResolvedPath, text: str, arguments: ReadArguments) -> ToolOutcome:
    """Page through text that is not the content of a file, and so has no line numbers and cannot be edited."""
    stream = io.BytesIO(text.encode(errors="replace"))
    source = _TextSource(stream, text_files.UTF_8, is_lossy=False, digest="", is_numbered=False)
    return replace(_read_page(context, path, source, arguments, _FOOTER_BYTES), file=None)


def _open_text_source(file: BinaryIO, path: ResolvedPath, requested_encoding: str) -> _TextSource:
    head = file.read(text_files.BINARY_CHECK_BYTES)
    encoding = text_files.decode_for_display(path, head, requested_encoding).encoding
    file.seek(0)
    size = os.fstat(file.fileno()).st_size
    if encoding == text_files.UTF_8 and size > text_files.MAX_EDITABLE_FILE_BYTES:
        return _TextSource(file, encoding, is_lossy=False, digest="")
    if size > MAX_TRANSCODED_FILE_BYTES:
        limit = f"{MAX_TRANSCODED_FILE_BYTES >> 20} MB"
        raise ToolError(f"{path.name} has {size:,} bytes, and the limit for {encoding} is {limit}. Use iconv.")
    data = file.read()
    decoded = text_files.decode_for_display(path, data, encoding)
    digest = "" if decoded.is_lossy else compute_digest(data)
    return _TextSource(io.BytesIO(decoded.text.encode(errors="replace")), encoding, decoded.is_lossy, digest)


def _read_page(
    context: ToolContext, path: ResolvedPath, source: _TextSource, arguments: ReadArguments, footer_bytes: int
) -> ToolOutcome:
    budget_bytes = min(MAX_PAGE_BYTES, context.budget_bytes)
    max_bytes = max(budget_bytes - footer_bytes, budget_bytes // 2)
    first_line = max(arguments.offset, 1)
    byte_offset, file_line_count = _locate_line(source.stream, first_line)
    if file_line_count == 0:
        return ToolOutcome("[the file is empty]", "empty", file=FileAccess(path.name, "read"))
    if first_line > file_line_count:
        raise ToolError(f"{path.name} has only {pluralize(file_line_count, 'line')}. Give a smaller offset.")

    source.stream.seek(byte_offset)
    lines = _read_whole_lines(context, source.stream, max_bytes)[: arguments.limit or MAX_PAGE_LINES]
    if source.is_numbered:
        lines = _take_lines(add_line_numbers(lines, first_line), max_bytes)
    column = arguments.column if arguments.column > 1 else 0  # a model that fills in every argument sends 0 or 1
    if column or not lines:
        source.stream.seek(byte_offset)
        return _read_partial_line(context, source.stream, first_line, column, max_bytes)

    text = "\n".join(lines)
    last_line = first_line + len(lines) - 1
    brief = pluralize(len(lines), "line")
    if len(lines) < file_line_count:
        brief = f"lines {first_line}-{last_line} of {file_line_count}"
        is_requested_range = len(lines) >= arguments.limit and arguments.limit != MAX_PAGE_LINES
        if last_line == file_line_count or is_requested_range:
            text += f"\n[{brief}]"
        else:
            text += f"\n[{brief}; continue with offset {last_line + 1}]"
    hunk = Hunk(first_line, len(lines), len(lines))
    encoding = "" if source.encoding == text_files.UTF_8 else source.encoding
    access = FileAccess(path.name, "read", (hunk,), after=source.digest, encoding=encoding)
    return ToolOutcome(text or "[one empty line]", brief, file=access)


def _shorten_page(result: ToolResult, max_bytes: int) -> ToolResult | None:
    """Return the result of reading fewer lines, or None if `result` is not a page or its first line does not fit."""
    if result.file is None or not result.file.hunks:
        return None
    hunk = result.file.hunks[0]
    *lines, trailer = f"{result.text}\n".split("\n", hunk.added)
    file_line_count = hunk.added
    if footer := _RANGE_FOOTER.match(trailer):
        file_line_count = int(footer["file_line_count"])
        trailer = trailer[footer.end() :]
    lines = _take_lines(lines, max_bytes - _FOOTER_BYTES - len(trailer.encode()))
    if not lines:
        return None
    next_line = hunk.line + len(lines)
    brief = f"lines {hunk.line}-{next_line - 1} of {file_line_count}"
    text = "\n".join([*lines, f"[{brief}; continue with offset {next_line}]", *trailer.splitlines()])
    access = replace(result.file, hunks=(Hunk(hunk.line, len(lines), len(lines)),))
    return replace(result, text=text, brief=brief, file=access)


def _take_lines(lines: list[str], max_bytes: int) -> list[str]:
    """Return the first lines that fit in `max_bytes` when joined."""
    line_ends = list(accumulate(len(line.encode()) + 1 for line in lines))
    return lines[: bisect_right(line_ends, max_bytes + 1)]


def _locate_line(stream: BinaryIO, line_number: int) -> _LinePosition:
    """Find where a line starts and count all lines, in constant memory."""
    line_offset = 0
    block_offset = 0
    line_count = 0
    last_block = b""
    for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
        newline_count = block.count(b"\n")
        newlines_to_skip = line_number - 1 - line_count
        if 0 < newlines_to_skip <= newline_count:
            remainder = block.split(b"\n", newlines_to_skip)[-1]
            line_offset = block_offset + len(block) - len(remainder)
        block_offset += len(block)
        line_count += newline_count
        last_block = block
    if last_block not in (b"", codecs.BOM_UTF8) and not last_block.endswith(b"\n"):
        line_count += 1
    return _LinePosition(line_offset, line_count)


def _read_whole_lines(context: ToolContext, stream: BinaryIO, max_bytes: int) -> list[str]:
    """Return the next lines, redacted, that fit in `max_bytes`. The list is empty if the first line does not."""
    data = stream.read(2 * max_bytes + _MARGIN_BYTES)  # normalizing CRLF removes up to half of the bytes
    is_at_end = not stream.read(1)
    text = context.redact(text_files.normalize_text(data.decode(errors="replace")))
    if is_at_end and not text.endswith("\n"):
        text += "\n"
    return take_prefix_bytes(text, max_bytes + 1).split("\n")[:-1]


def _read_partial_line(
    context: ToolContext, stream: BinaryIO, line_number: int, column: int, max_bytes: int
) -> ToolOutcome:
    """Return as much as fits of the line at the stream's position, from the byte offset `column`."""
    start = min(column, _MARGIN_BYTES)
    window = b""
    if _skip_within_line(stream, column - start):
        window = stream.readline(start + max_bytes + _MARGIN_BYTES).removesuffix(b"\n").removesuffix(b"\r")
    if start >= len(window):
        raise ToolError(f"Line {line_number} ends before column {column}. Continue with offset {line_number + 1}.")

    secrets = context.session.redactor.find_spans(window)
    size = max_bytes
    while True:
        end = _find_cut(window, start + size, secrets)
        text = _render_range(window, start, end, secrets)
        if len(text.encode()) <= max_bytes or size <= 1:
            break
        size = size * 3 // 4  # masks and U+FFFD can be longer than the bytes that they replace

    if end == len(window):
        footer = f"[end of line {line_number}]"
    else:
        footer = f"{OMITTED} the rest of this line; continue with offset {line_number}, column {column + end - start}]"
    return ToolOutcome(f"{text}\n{footer}", f"part of line {line_number}")


def _skip_within_line(stream: BinaryIO, byte_count: int) -> bool:
    """Advance by `byte_count` bytes. Return False if the line ends first."""
    while byte_count:
        skipped = stream.readline(min(byte_count, _BLOCK_BYTES))
        if not skipped or skipped.endswith(b"\n"):
            return False
        byte_count -= len(skipped)
    return True


def _find_cut(data: bytes, index: int, secrets: list[SecretSpan]) -> int:
    """Return the first index from `index` on that is inside neither a UTF-8 sequence nor a secret."""
    for byte in data[index : index + 3]:
        if not 0x80 <= byte < 0xC0:  # not a continuation byte
            break
        index += 1
    for secret in secrets:
        if secret.start < index < secret.end:
            index = secret.end
    return min(index, len(data))


def _render_range(data: bytes, start: int, end: int, secrets: list[SecretSpan]) -> str:
    pieces = []
    position = start
    for secret in secrets:
        if secret.start < end and secret.end > position:
            pieces += [data[position : secret.start].decode(errors="replace"), secret.mask]
            position = secret.end
    pieces.append(data[position:end].decode(errors="replace"))
    return text_files.normalize_text("".join(pieces))
