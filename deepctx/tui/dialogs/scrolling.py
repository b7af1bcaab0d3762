"""A list and a document view that render only the visible rows, so their cost does not depend on their length."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from deepctx.tui.chat.viewport import WHEEL_ROWS, compute_scrollbar_thumb
from deepctx.tui.render.documents import Document, create_text_document
from deepctx.tui.render.lines import Line, fit_line, render_strip
from deepctx.tui.render.paint import resolve_style
from deepctx.tui.render.rows import Frame, Row
from deepctx.tui.theme import get_palette

_SCROLLBAR_COLUMNS = 2
_ROW_PADDING_COLUMNS = 3  # the cursor mark, and one space before the scrollbar
_MIN_DOCUMENT_COLUMNS = 8
_READ_AHEAD_ROWS = 200


class Scroller(Widget):
    """A vertically scrolling widget with a scrollbar, whose subclass renders one row at a time."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.top_index = 0

    def count_rows(self) -> int:
        """Return the row count that the scrollbar represents."""
        raise NotImplementedError

    def render_row(self, index: int, width: int) -> Strip:
        """Render the row at `index`, which may be past the end."""
        raise NotImplementedError

    def move_by(self, row_count: int) -> None:
        """Move down by `row_count` rows, or up if it is negative, stopping at either end."""
        raise NotImplementedError

    def move_by_page(self, direction: int) -> None:
        """Move one page up (-1) or down (1), with one row of overlap."""
        self.move_by(direction * max(self.size.height - 1, 1))

    def render_line(self, y: int) -> Strip:
        """Render the visible row `y` with its part of the scrollbar."""
        thumb_rows = compute_scrollbar_thumb(self.top_index, self.size.height, self.count_rows())
        row_width = self.size.width - _SCROLLBAR_COLUMNS
        strip = self.render_row(self.top_index + y, row_width).adjust_cell_length(row_width)
        if y in thumb_rows:
            strip += render_strip([(" ▐", "faint")], get_palette(self.app))
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def on_resize(self) -> None:
        """Clamp the position to the new height."""
        self.move_by(0)

    def on_mouse_scroll_down(self) -> None:
        """Move down by one wheel step."""
        self.move_by(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        """Move up by one wheel step."""
        self.move_by(-WHEEL_ROWS)


class RowList[Item](Scroller):
    """A list with a cursor, for thousands of items. Textual's OptionList measures every item up front."""

    class Highlighted(Message):
        """The cursor or the items may have changed."""

    class Selected(Message):
        """The highlighted row was clicked."""

    def __init__(self, render_item: Callable[[Item, int], Line], empty_text: str = "") -> None:
        super().__init__()
        self.empty_text = empty_text
        self.items: Sequence[Item] = ()
        self.cursor_index = 0
        self._render_item = render_item

    @property
    def highlighted_item(self) -> Item | None:
        """The item under the cursor, or None if the list is empty."""
        return self.items[self.cursor_index] if self.items else None

    def set_items(self, items: Sequence[Item], cursor_index: int = 0) -> None:
        """Replace the items, and put the cursor as near to `cursor_index` as they allow."""
        self.items = items
        self.move_to(cursor_index)

    def move_to(self, index: int) -> None:
        """Put the cursor on `index`, clamped to the list, and scroll it into view."""
        self.cursor_index = max(min(index, len(self.items) - 1), 0)
        if height := self.size.height:
            min_top_index = max(self.cursor_index - height + 1, 0)
            max_top_index = min(self.cursor_index, len(self.items) - height)
            self.top_index = max(min(self.top_index, max_top_index), min_top_index)
        self.refresh()
        self.post_message(self.Highlighted())

    def move_by(self, row_count: int) -> None:
        """Move the cursor."""
        self.move_to(self.cursor_index + row_count)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Request one row for each item, or one for `empty_text`."""
        return max(len(self.items), 1)

    def count_rows(self) -> int:
        """Return the item count."""
        return len(self.items)

    def render_row(self, index: int, width: int) -> Strip:
        """Render an item, with a mark and a background if it is highlighted."""
        palette = get_palette(self.app)
        if index == 0 and not self.items:
            return render_strip(fit_line([(f"  {self.empty_text}", "muted")], width), palette)
        if index >= len(self.items):
            return render_strip([], palette)
        item_width = width - _ROW_PADDING_COLUMNS
        line = fit_line(self._render_item(self.items[index], item_width), item_width)
        if index != self.cursor_index:
            return render_strip([("  ", ""), *line], palette)
        strip = render_strip([("❯ ", "bold accent"), *line], palette).adjust_cell_length(width)
        return strip.apply_style(resolve_style("on highlight", palette))

    def on_click(self, event: events.Click) -> None:
        """Highlight the clicked row, or select it if it is already highlighted."""
        offset = event.get_content_offset(self)
        if offset is None:
            return
        index = self.top_index + offset.y
        if index >= len(self.items):
            return
        if index == self.cursor_index:
            self.post_message(self.Selected())
        else:
            self.move_to(index)


class DocumentView(Scroller):
    """Scrolling text that is laid out only a little further than it has been read."""

    def __init__(self, document: Document | None = None) -> None:
        super().__init__()
        self._document = document or create_text_document()
        self._rows: list[Row] = []
        self._remaining_rows: Iterator[Row] = iter(())
        self._layout_width: int | None = None

    @property
    def has_rows_below(self) -> bool:
        """Whether scrolling down would show more."""
        return bool(self.size) and self.count_rows() > self.top_index + self.size.height

    def set_document(self, document: Document) -> None:
        """Show `document` from its start."""
        self._document = document
        self._layout_width = None
        self.top_index = 0
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Request the document's height, counted no further than the terminal's."""
        self._lay_out_rows(width, viewport.height)
        return len(self._rows)

    def count_rows(self) -> int:
        """Return how many rows are laid out, after extending them past the visible ones."""
        self._lay_out_rows(self.size.width, self.top_index + self.size.height + _READ_AHEAD_ROWS)
        return len(self._rows)

    def render_row(self, index: int, width: int) -> Strip:
        """Render a row, with its background extended to the full width."""
        margin, spans, fill, _ = self._rows[index] if index < len(self._rows) else Row()
        filled_spans = [(text, f"{fill} {style}") for text, style in spans]
        return render_strip([*margin, *filled_spans, (" " * width, fill)], get_palette(self.app))

    def move_by(self, row_count: int) -> None:
        """Scroll the text."""
        if not self.size:
            return
        self.top_index = max(self.top_index + row_count, 0)  # first, since count_rows lays out from here
        max_top_index = max(self.count_rows() - self.size.height, 0)
        self.top_index = min(self.top_index, max_top_index)
        self.refresh()

    def _lay_out_rows(self, width: int, row_count: int) -> None:
        """Extend the layout to `row_count` rows. A new `width` restarts it."""
        if width != self._layout_width:
            self._layout_width = width
            self._rows = []
            frame = Frame(max(width - _SCROLLBAR_COLUMNS, _MIN_DOCUMENT_COLUMNS), (), ())
            self._remaining_rows = iter(self._document(frame))
        self._rows += islice(self._remaining_rows, max(row_count - len(self._rows), 0))
