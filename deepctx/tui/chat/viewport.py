"""The chat's scroll position and row cache.

A position names an item, one of its pages and a row of that page. No absolute row number is needed, so only the
visible pages are ever rendered, however long the session is.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from textual.cache import LRUCache

from deepctx.tui.chat.base_item import AgentView, ChatItem
from deepctx.tui.chat.items import NoticeItem
from deepctx.tui.render.rows import Row
from deepctx.util.errors import DeepctxError

GAP_ROW = Row(separator="\n\n")  # the blank row above an item
WHEEL_ROWS = 3
_MAX_CACHED_ITEMS = 300
_MAX_CACHED_OUTPUT_PAGES = 16
_ESTIMATED_OUTPUT_PAGE_ROWS = 150


class Page(NamedTuple):
    """The unit of rendering. Most items have only page 0."""

    item_index: int
    page_index: int = 0


class RowPosition(NamedTuple):
    """A row of the chat. Positions compare in display order."""

    page: Page
    row_index: int = 0

    @property
    def item_index(self) -> int:
        """The index of the item that the row belongs to."""
        return self.page.item_index


def compute_scrollbar_thumb(top: int, height: int, total: int) -> range:
    """Return the rows of the scrollbar's thumb when `height` of `total` rows are visible, starting at row `top`."""
    if total <= height:
        return range(0)
    size = max(height * height // total, 1)
    fraction = min(top / (total - height), 1)
    start = round(fraction * (height - size))
    return range(start, start + size)


class Viewport:
    """Scrolls over `items`, and renders and caches their pages on demand."""

    def __init__(self, agent: AgentView, items: list[ChatItem]) -> None:
        self.agent = agent
        self.items = items
        self.width = 80
        self.height = 1
        self._top: RowPosition | None = None  # None while the end is followed
        self._item_rows: LRUCache[ChatItem, list[Row]] = LRUCache(_MAX_CACHED_ITEMS)
        self._output_rows: LRUCache[Page, list[Row]] = LRUCache(_MAX_CACHED_OUTPUT_PAGES)

    @property
    def is_following(self) -> bool:
        """Whether new content scrolls into view."""
        return self._top is None

    def set_items(self, items: list[ChatItem]) -> None:
        """Show the end of another list of items."""
        self.items = items
        self._top = None
        self._clear_caches()

    def set_size(self, width: int, height: int) -> None:
        """Resize the viewport. After rewrapping, the same part of the top page stays at the top."""
        self.height = height
        if width == self.width:
            return
        top = self._top
        fraction = self._get_page_fraction(top) if top else 0
        self.width = width
        self._clear_caches()
        if top:
            self._top = RowPosition(top.page, round(fraction * len(self.get_rows(top.page))))

    def invalidate_item(self, item: ChatItem) -> None:
        """Discard the cached rows of `item`, which has changed."""
        self._item_rows.discard(item)
        if item.page_count > 1:
            self._output_rows.clear()
        item.page_count = 1
        if item.is_expanded:
            with suppress(DeepctxError):  # page 0 will display the error
                item.page_count = item.count_expanded_pages(self.agent)

    def set_expanded(self, item_index: int, is_expanded: bool) -> None:
        """Expand or collapse an item."""
        item = self.items[item_index]
        item.is_expanded = is_expanded
        self.invalidate_item(item)
        if self._top and self._top.item_index == item_index and self._top.page.page_index >= item.page_count:
            self._top = RowPosition(Page(item_index))

    def get_rows(self, page: Page) -> list[Row]:
        """Return the rows of `page`. The same list is returned until the page is rendered again."""
        if page.page_index > 0:
            if (rows := self._output_rows.get(page)) is None:
                rows = self._render_page(page)
                self._output_rows[page] = rows
            return rows
        item = self.items[page.item_index]
        if (rows := self._item_rows.get(item)) is None:
            rows = self._render_page(page)
            if rows and self._needs_gap(page.item_index):
                rows = [GAP_ROW, *rows]
            item.first_page_height = len(rows)
            self._item_rows[item] = rows
        return rows

    def get_row(self, position: RowPosition) -> Row:
        """Return the row at `position`, or a blank row if its page has shrunk."""
        rows = self.get_rows(position.page)
        return rows[position.row_index] if position.row_index < len(rows) else Row()

    def get_item_start(self, item_index: int) -> RowPosition:
        """Return the position of an item's first row, not counting the gap above it."""
        page = Page(item_index)
        has_gap = self.get_rows(page)[:1] == [GAP_ROW]
        return RowPosition(page, 1 if has_gap else 0)

    def get_item_end(self, item_index: int) -> RowPosition:
        """Return the position of an item's last row."""
        return max(self._move_up(RowPosition(Page(item_index + 1)), 1), RowPosition(Page(item_index)))

    def iter_positions(self, start: RowPosition) -> Iterator[RowPosition]:
        """Yield `start` and the position of every row below it."""
        page, first_row_index = start
        while page.item_index < len(self.items):
            for row_index in range(first_row_index, len(self.get_rows(page))):
                yield RowPosition(page, row_index)
            page = self._get_next_page(page)
            first_row_index = 0

    def get_top(self) -> RowPosition:
        """Return the position of the first visible row."""
        return self._top or self._get_max_top()

    def get_visible_positions(self) -> list[RowPosition]:
        """Return the visible rows' positions, first scrolling up if the content has shrunk."""
        positions = list(islice(self.iter_positions(self.get_top()), self.height))
        if self._top and len(positions) < self.height and self._top > self._get_max_top():
            self._top = self._get_max_top()
            return self.get_visible_positions()
        return positions

    def is_at_end(self) -> bool:
        """Return whether the last row is visible."""
        if self._top is None:
            return True
        rows_below = islice(self.iter_positions(self._top), self.height, None)
        return next(rows_below, None) is None

    def follow_end(self) -> None:
        """Scroll to the end, and stay there as content is added."""
        self._top = None

    def stop_following(self) -> None:
        """Keep the current rows in view as content is added."""
        self._top = self.get_top()

    def scroll_to_item(self, item_index: int) -> None:
        """Put an item at the top."""
        self._top = RowPosition(Page(item_index))

    def scroll_by(self, row_count: int) -> None:
        """Scroll down by `row_count` rows, or up if it is negative."""
        top = self.get_top()
        if row_count < 0:
            self._top = self._move_up(top, -row_count)
        else:
            self._top = max(islice(self.iter_positions(top), row_count + 1), default=top)

    def reveal_item(self, item_index: int) -> None:
        """Scroll as little as possible to show a whole item, or its start if it does not fit."""
        top_showing_end = self._move_up(self.get_item_end(item_index), self.height - 1)
        self._top = min(RowPosition(Page(item_index)), max(self.get_top(), top_showing_end))

    def center_on(self, position: RowPosition) -> None:
        """Scroll `position` to the middle, unless it is already visible."""
        if position not in self.get_visible_positions():
            self._top = self._move_up(position, self.height // 2)

    def get_scrollbar_thumb(self) -> range:
        """Return the rows of the thumb. They are approximate, because unrendered pages have estimated heights."""
        top = self.get_top()
        heights = [_estimate_height(item) for item in self.items]
        offset = sum(heights[: top.item_index])
        if top.page.page_index == 0:
            offset += top.row_index
        else:
            pages_above = top.page.page_index - 1 + self._get_page_fraction(top)
            offset += self.items[top.item_index].first_page_height + round(pages_above * _ESTIMATED_OUTPUT_PAGE_ROWS)
        return compute_scrollbar_thumb(offset, self.height, sum(heights))

    def scroll_to_fraction(self, fraction: float) -> None:
        """Scroll to the row that is `fraction` (0 to 1) of the way through the chat."""
        heights = [_estimate_height(item) for item in self.items]
        offset = round(fraction * sum(heights))
        for item_index, height in enumerate(heights):
            if offset < height:
                self._top = self._locate_item_offset(item_index, offset)
                return
            offset -= height
        self._top = self._get_max_top()

    def _locate_item_offset(self, item_index: int, offset: int) -> RowPosition:
        output_offset = offset - self.items[item_index].first_page_height
        if output_offset < 0:
            return RowPosition(Page(item_index), offset)
        pages_above, remainder = divmod(output_offset, _ESTIMATED_OUTPUT_PAGE_ROWS)
        page = Page(item_index, pages_above + 1)
        return RowPosition(page, remainder * len(self.get_rows(page)) // _ESTIMATED_OUTPUT_PAGE_ROWS)

    def _get_page_fraction(self, position: RowPosition) -> float:
        return position.row_index / max(len(self.get_rows(position.page)), 1)

    def _clear_caches(self) -> None:
        self._item_rows.clear()
        self._output_rows.clear()

    def _render_page(self, page: Page) -> list[Row]:
        item = self.items[page.item_index]
        if item.is_hidden or page.page_index >= item.page_count:
            return []
        try:
            if page.page_index == 0:
                return item.render_rows(self.agent, self.width)
            return item.render_page(self.agent, self.width, page.page_index)
        except DeepctxError as error:  # another process changed the log or the saved output
            return NoticeItem(str(error), "error").render_rows(self.agent, self.width)

    def _needs_gap(self, item_index: int) -> bool:
        for previous_index in reversed(range(item_index)):
            previous = self.items[previous_index]
            if not previous.is_hidden:
                return not (previous.is_compact and self.items[item_index].is_compact)
        return True

    def _get_next_page(self, page: Page) -> Page:
        if page.page_index + 1 < self.items[page.item_index].page_count:
            return Page(page.item_index, page.page_index + 1)
        return Page(page.item_index + 1)

    def _get_previous_page(self, page: Page) -> Page:
        if page.page_index > 0:
            return Page(page.item_index, page.page_index - 1)
        return Page(page.item_index - 1, self.items[page.item_index - 1].page_count - 1)

    def _move_up(self, position: RowPosition, row_count: int) -> RowPosition:
        page = position.page
        row_index = position.row_index - row_count
        while row_index < 0 and page > Page(0):
            page = self._get_previous_page(page)
            row_index += len(self.get_rows(page))
        return RowPosition(page, max(row_index, 0))

    def _get_max_top(self) -> RowPosition:
        return self._move_up(RowPosition(Page(len(self.items))), self.height)


def _estimate_height(item: ChatItem) -> int:
    return item.first_page_height + (item.page_count - 1) * _ESTIMATED_OUTPUT_PAGE_ROWS
