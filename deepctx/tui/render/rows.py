"""Rows of styled text, and word wrapping.

A style is a Rich style definition that uses the palette's color names, such as "bold accent on surface". Rendered
rows therefore stay valid when the theme changes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from rich.cells import cell_len, chop_cells

from deepctx.util.text import escape_control_characters

type Span = tuple[str, str]  # text and style; a plain tuple because literals of it are everywhere
type Spans = tuple[Span, ...]

GUTTER: Spans = (("  ", ""),)
TAB_SIZE = 4
_MIN_TEXT_WIDTH = 2  # one wide character
_MAX_CHUNK_CHARS = 600  # the most that `IncrementalLine` parses again for each frame


class Row(NamedTuple):
    """One row of the screen."""

    margin: Spans = ()  # decoration, which is neither searched nor copied
    spans: Spans = ()
    fill: str = ""  # the style behind the spans, up to the right edge
    separator: str = "\n"  # the source text between the previous row and this one

    @property
    def text(self) -> str:
        """The row's text without its margin."""
        return join_spans(self.spans)


class Frame(NamedTuple):
    """The width available to a line of text, and the margins of its first row and of its continuation rows."""

    width: int
    first_margin: Spans = GUTTER
    rest_margin: Spans = GUTTER
    fill: str = ""

    def add_margin(self, margin: Spans) -> Self:
        """Return a frame that has `margin` after both of this frame's margins."""
        return self._replace(first_margin=self.first_margin + margin, rest_margin=self.rest_margin + margin)


def join_spans(spans: Iterable[Span]) -> str:
    """Return the text of `spans` without the styles."""
    return "".join([text for text, _ in spans])


def measure_spans(spans: Iterable[Span]) -> int:
    """Return the width of `spans` in terminal cells."""
    return cell_len(join_spans(spans))


def escape_text(text: str) -> str:
    """Escape the control characters of untrusted `text`. Only tabs and newlines are left to affect the layout."""
    return escape_control_characters(text).replace("\u2028", " ").replace("\u2029", " ")


def split_safe_lines(text: str) -> list[str]:
    """Split untrusted `text` into lines, with control characters escaped and tabs expanded."""
    return escape_text(text).expandtabs(TAB_SIZE).split("\n")


def clip_text(text: str, width: int) -> str:
    """Shorten `text` to `width` cells, ending it with an ellipsis if anything was removed."""
    if cell_len(text) <= width:
        return text
    if width <= _MIN_TEXT_WIDTH:
        return ""
    return text[: _find_fitting_end(text, 0, width - 1)] + "…"


def restyle_spans(spans: Spans, start: int, end: int, style: str) -> Spans:
    """Return `spans` with `style` added to the characters from `start` up to `end`."""
    length = len(join_spans(spans))
    before, inside, after = _slice_spans(spans, [(0, start), (start, end), (end, length)])
    restyled = ((text, f"{base_style} {style}") for text, base_style in inside)
    return (*before, *restyled, *after)


def wrap_spans(spans: Spans, frame: Frame) -> list[Row]:
    """Wrap one line, which must be free of control characters, into at least one row."""
    text = join_spans(spans)
    width = max(frame.width - measure_spans(frame.rest_margin), _MIN_TEXT_WIDTH)
    if len(text) <= width and text.isascii():
        return [Row(frame.first_margin, spans, frame.fill)]
    ranges = list(_iter_row_ranges(text, width))
    rows: list[Row] = []
    previous_end = 0
    for (start, end), row_spans in zip(ranges, _slice_spans(spans, ranges), strict=True):
        if rows:
            rows.append(Row(frame.rest_margin, row_spans, frame.fill, text[previous_end:start]))
        else:
            rows.append(Row(frame.first_margin, row_spans, frame.fill))
        previous_end = end
    return rows


def wrap_text(text: str, frame: Frame, style: str = "") -> list[Row]:
    """Wrap untrusted `text` of any number of lines. Only its very first row gets the frame's first margin."""
    first_line, *other_lines = split_safe_lines(text)
    rows = wrap_spans(((first_line, style),), frame)
    continuation_frame = frame._replace(first_margin=frame.rest_margin)
    for line in other_lines:
        rows += wrap_spans(((line, style),), continuation_frame)
    return rows


def _find_fitting_end(text: str, start: int, width: int) -> int:
    """Return the end of the longest substring from `start` that fits in `width` cells."""
    if text[start : start + width + 1].isascii():
        return min(start + width, len(text))
    # Combining marks have no width, so more than `width` characters may fit.
    lookahead = text[start : start + width * 2]
    if cell_len(lookahead) <= width:
        return start + len(lookahead)
    return start + max(len(chop_cells(lookahead, width)[0]), 1)


def _iter_row_ranges(text: str, width: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each row. A space at which a row breaks belongs to neither row."""
    start = 0
    while (end := _find_fitting_end(text, start, width)) < len(text):
        space = text.rfind(" ", start + 1, end + 1)
        is_wide_script = cell_len(text[end]) == 2  # CJK text breaks between any two characters
        if not is_wide_script and space > 0 and text[start:space].strip():
            yield start, space
            start = space + 1
        else:
            yield start, end
            start = end
    yield start, len(text)


def _slice_spans(spans: Spans, ranges: Sequence[tuple[int, int]]) -> Iterator[Spans]:
    """Yield the part of `spans` in each of the ascending character `ranges`, in a single pass."""
    span_index = 0
    span_start = 0
    for start, end in ranges:
        sliced = []
        while span_index < len(spans) and span_start < end:
            text, style = spans[span_index]
            if part := text[max(start - span_start, 0) : end - span_start]:
                sliced.append((part, style))
            if span_start + len(text) > end:
                break
            span_start += len(text)
            span_index += 1
        yield tuple(sliced)


class IncrementalLine:
    """Parses and wraps a growing line in chunks, so that the cost of a frame does not grow with the line."""

    def __init__(self, frame: Frame, parse: Callable[[str], Spans]) -> None:
        self._frame = frame
        self._parse = parse
        self._finished_rows: list[Row] = []
        self._open_row = Row(frame.first_margin)  # the last row of the finished chunks, which the next one continues
        self._offset = 0  # the end of the finished chunks

    def render_rows(self, line: str) -> list[Row]:
        """Return the rows of `line`, which must start with the `line` of the previous call."""
        while len(line) - self._offset > _MAX_CHUNK_CHARS:
            chunk = _trim_chunk(line[self._offset : self._offset + _MAX_CHUNK_CHARS])
            rows = self._continue_open_row(chunk)
            self._open_row = rows.pop()
            self._finished_rows += rows
            self._offset += len(chunk)
        return self._finished_rows + self._continue_open_row(line[self._offset :])

    def _continue_open_row(self, text: str) -> list[Row]:
        frame = self._frame._replace(first_margin=self._open_row.margin)
        rows = wrap_spans(self._open_row.spans + self._parse(text), frame)
        rows[0] = rows[0]._replace(separator=self._open_row.separator)
        return rows


def _trim_chunk(text: str) -> str:
    """Cut `text` at its last space outside inline markup, or else at its last space."""
    end = len(text)
    while (end := text.rfind(" ", 1, end)) > 0:
        if _is_markup_balanced(text[:end]):
            return text[:end]
    if " " in text[1:]:
        return text[: text.rfind(" ")]
    return text


def _is_markup_balanced(text: str) -> bool:
    are_delimiters_paired = all(text.count(delimiter) % 2 == 0 for delimiter in ("`", "*", "**", "~~"))
    return are_delimiters_paired and text.count("[") == text.count("]")
