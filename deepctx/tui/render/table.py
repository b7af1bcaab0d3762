"""Markdown tables, rendered incrementally as their records arrive."""

import re
from itertools import zip_longest

from deepctx.tui.render.inline import parse_inline
from deepctx.tui.render.rows import Frame, Row, Span, Spans, measure_spans, wrap_spans

_DELIMITER_CELL = re.compile(r":?-+:?")
_CELL = re.compile(r"((?:\\\||`[^`]*`|[^|])*+)\|")  # a pipe that is escaped or in a code span ends no cell
_COLUMN_SEPARATOR: Span = (" │ ", "faint")
_MIN_WRAPPED_COLUMN_WIDTH = 8


def is_table_start(header_line: str, delimiter_line: str) -> bool:
    """Return whether the two consecutive lines are the header and the delimiter row of a table."""
    if "|" not in header_line or "|" not in delimiter_line:
        return False
    delimiters = _split_cells(delimiter_line)
    if len(delimiters) != len(_split_cells(header_line)):
        return False
    return all(_DELIMITER_CELL.fullmatch(delimiter) for delimiter in delimiters)


class Table:
    """Renders a table as a grid, or as "header: value" lines if its columns do not fit the frame."""

    def __init__(self, header_line: str, delimiter_line: str, frame: Frame) -> None:
        self._frame = frame
        self._delimiters = _split_cells(delimiter_line)  # their colons give each column's alignment
        self._header = [parse_inline(cell, "bold") for cell in _split_cells(header_line)]
        self._records: list[list[Spans]] = []
        self._content_widths = [max(measure_spans(cell), 1) for cell in self._header]
        self._column_widths: list[int] | None = None  # of `_rows`; None for the "header: value" layout
        self._rows: list[Row] = []
        self._rendered_record_count = 0

    def add_line(self, line: str) -> None:
        """Append a record. Surplus cells join the last column, so a stray pipe loses no text."""
        last_column = len(self._header) - 1
        cells = _split_cells(line)
        cells[last_column:] = [" | ".join(cells[last_column:])]
        record = [parse_inline(cell) for cell in cells]
        record += [()] * (len(self._header) - len(record))
        self._records.append(record)
        for column, cell in enumerate(record):
            self._content_widths[column] = max(self._content_widths[column], measure_spans(cell))

    def render_rows(self) -> list[Row]:
        """Return the rows so far. Earlier records are rendered again only if a column's width has changed."""
        widths = self._compute_column_widths()
        if widths != self._column_widths:
            self._column_widths = widths
            self._rows = self._render_header(widths) if widths else []
            self._rendered_record_count = 0
        for record in self._records[self._rendered_record_count :]:
            if widths:
                self._rows += self._render_grid_record(record, widths)
            else:
                self._rows += self._render_stacked_record(record)
        self._rendered_record_count = len(self._records)
        return self._rows

    def _compute_column_widths(self) -> list[int] | None:
        """Give narrow columns their full width and divide the rest evenly. Return None if that is too narrow."""
        column_count = len(self._header)
        separators_width = measure_spans([_COLUMN_SEPARATOR]) * (column_count - 1)
        remaining_width = self._frame.width - measure_spans(self._frame.rest_margin) - separators_width
        widths = [0] * column_count
        narrowest_first = sorted(range(column_count), key=lambda column: self._content_widths[column])
        for assigned_count, column in enumerate(narrowest_first):
            content_width = self._content_widths[column]
            widths[column] = min(content_width, remaining_width // (column_count - assigned_count))
            if widths[column] < min(content_width, _MIN_WRAPPED_COLUMN_WIDTH):
                return None
            remaining_width -= widths[column]
        return widths

    def _render_header(self, widths: list[int]) -> list[Row]:
        rule = "─┼─".join("─" * width for width in widths)
        return [*self._render_grid_record(self._header, widths), Row(self._frame.rest_margin, ((rule, "faint"),))]

    def _render_grid_record(self, record: list[Spans], widths: list[int]) -> list[Row]:
        wrapped_cells = [wrap_spans(cell, Frame(width, (), ())) for cell, width in zip(record, widths, strict=True)]
        rows = []
        for cell_rows in zip_longest(*wrapped_cells, fillvalue=Row()):
            spans: list[Span] = []
            for cell_row, width, delimiter in zip(cell_rows, widths, self._delimiters, strict=True):
                spans += [*_align_cell(cell_row.spans, width, delimiter), _COLUMN_SEPARATOR]
            rows.append(Row(self._frame.rest_margin, tuple(spans[:-1])))
        return rows

    def _render_stacked_record(self, record: list[Spans]) -> list[Row]:
        rows = [Row()] if self._rows else []
        for header, cell in zip(self._header, record, strict=True):
            rows += wrap_spans((*header, (": ", "muted"), *cell), self._frame)
        return rows


def _split_cells(line: str) -> list[str]:
    cells = _CELL.findall(line.strip().removeprefix("|").removesuffix("|") + " |")
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _align_cell(spans: Spans, width: int, delimiter: str) -> Spans:
    padding = width - measure_spans(spans)
    if not delimiter.endswith(":"):
        left_padding = 0
    elif delimiter.startswith(":"):
        left_padding = padding // 2
    else:
        left_padding = padding
    padded = ((" " * left_padding, ""), *spans, (" " * (padding - left_padding), ""))
    return tuple((text, style) for text, style in padded if text)
