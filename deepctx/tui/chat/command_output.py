"""Display of a command's output: its last lines, and the whole saved file in pages."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from deepctx.session.entries import CommandOutput
from deepctx.session.index import OUTPUTS_DIRECTORY
from deepctx.session.markers import OMITTED
from deepctx.session.session import Session
from deepctx.tui.chat.base_item import create_detail_frame, render_overflow_row, render_text
from deepctx.tui.render.rows import Frame, Row, clip_text, measure_spans, split_safe_lines, wrap_text
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize

PAGE_BYTES = 8192
_MAX_UTF8_SEQUENCE_BYTES = 4


@dataclass(frozen=True, slots=True)
class SavedOutput:
    """A file of output that was too large for the log. It is read one page at a time, never as a whole."""

    path: Path
    page_count: int

    @classmethod
    def find_file(cls, session: Session, output: CommandOutput | None) -> Self | None:
        """Return the file that `output` names, or None if there is none, it is empty, or it has been deleted."""
        if output is None or not output.file_name:
            return None
        path = session.directory / OUTPUTS_DIRECTORY / Path(output.file_name).name
        try:
            size = path.stat().st_size
        except OSError:
            return None
        return cls(path, math.ceil(size / PAGE_BYTES)) if size else None

    def read_page(self, index: int) -> str:
        """Return about `PAGE_BYTES` of text. Pages break between lines, except in a line longer than a page."""
        try:
            with self.path.open("rb") as file:
                start = _find_page_start(file, index)
                end = _find_page_start(file, index + 1)
                file.seek(start)
                return file.read(end - start).decode(errors="replace")
        except OSError as error:
            raise DeepctxError(f"Cannot read the saved output {self.path}: {error.strerror}") from error

    def render_page(self, index: int, width: int, style: str) -> list[Row]:
        """Return the wrapped rows of a page. The last page can be empty."""
        text = self.read_page(index)
        if not text:
            return []
        lines = map(_get_last_frame, text.removesuffix("\n").split("\n"))
        return wrap_text("\n".join(lines), create_detail_frame(width), style)


def _find_page_start(file: BinaryIO, index: int) -> int:
    """Return the offset of the first line that starts within page `index`, or else of its first whole character."""
    if index == 0:
        return 0
    offset = index * PAGE_BYTES
    file.seek(offset - 1)
    data = file.readline(PAGE_BYTES)
    if data.endswith(b"\n") or len(data) < PAGE_BYTES:
        return file.tell()
    for byte in data[1:_MAX_UTF8_SEQUENCE_BYTES]:
        is_continuation_byte = byte & 0b1100_0000 == 0b1000_0000
        if not is_continuation_byte:
            break
        offset += 1
    return offset


def render_live_output(text: str, max_rows: int, width: int) -> list[Row]:
    """Return the last lines of a running command. They are clipped, not wrapped, so the height stays steady."""
    if not text.strip():
        return []
    frame = create_detail_frame(width)
    return [_render_clipped_line(line, frame, "muted") for line in text.rstrip().rsplit("\n", max_rows)[-max_rows:]]


def render_output_tail(text: str, line_count: int | None, max_lines: int, width: int, style: str) -> list[Row]:
    """Return all of a short `text`, or else a count of the earlier lines and the last `max_lines`.

    `text` may be a preview that omits the middle of the output. `line_count` is the output's real number of lines, or
    None if the log does not record it.
    """
    if not text.strip():
        return []
    frame = create_detail_frame(width)
    _, omission, after_omission = f"\n{text}".rpartition(f"\n{OMITTED}")
    if omission:
        _, _, text = after_omission.partition("\n")
    elif len(text) <= max_lines * width:
        rows = render_text("\n".join(map(_get_last_frame, text.split("\n"))), frame, style)
        if len(rows) <= max_lines + 1:
            return rows

    lines = text.rstrip().rsplit("\n", max_lines)[-max_lines:]
    rows = [_render_clipped_line(line, frame, style) for line in lines]
    if omission and line_count is None:
        return [render_overflow_row("earlier lines", frame), *rows]
    if line_count is None:
        line_count = text.count("\n") + 1
    trailing_blank_count = text.count("\n", len(text.rstrip()))
    earlier_count = line_count - len(lines) - trailing_blank_count
    if earlier_count <= 0:
        return rows
    return [render_overflow_row(pluralize(earlier_count, "earlier line"), frame), *rows]


def _render_clipped_line(line: str, frame: Frame, style: str) -> Row:
    width = frame.width - measure_spans(frame.rest_margin)
    escaped = split_safe_lines(_get_last_frame(line)[: frame.width * 2])[0]
    return Row(frame.rest_margin, ((clip_text(escaped, width), style),))


def _get_last_frame(line: str) -> str:
    """Return what a terminal would show of a line that a progress bar redraws with carriage returns."""
    return line.rstrip("\r").rsplit("\r", 1)[-1]
