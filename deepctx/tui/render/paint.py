"""Conversion of rows to Textual strips in the colors of a palette."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from deepctx.tui.render.rows import Row, Span
from deepctx.tui.theme import Palette

EDGE_COLUMNS = 3  # the cursor on the left; a space and the scrollbar on the right


@lru_cache(1024)
def resolve_style(style: str, colors: Palette) -> Style:
    """Parse a style definition, replacing the palette's color names with their values."""
    color_values = colors._asdict()
    return Style.parse(" ".join(color_values.get(word, word) for word in style.split()))


@lru_cache(512)
def paint_row(row: Row, width: int, colors: Palette, left: Span, right: Span) -> Strip:
    """Return `row` in exactly `width` cells, between the one-cell edges `left` and `right`.

    The result is cached, so the caller can detect an unchanged row by identity.
    """

    def create_segment(text: str, style: str) -> Segment:
        return Segment(text, resolve_style(f"text on background {style}", colors))

    content = [create_segment(text, style) for text, style in row.margin]
    content += [create_segment(text, f"{row.fill} {style}") for text, style in row.spans]
    fill_style = create_segment("", row.fill).style
    content = Segment.adjust_line_length(content, max(width - EDGE_COLUMNS, 0), fill_style)
    segments = [create_segment(*left), *content, create_segment(" ", ""), create_segment(*right)]
    return Strip(segments, max(width, EDGE_COLUMNS))
