"""A document view with a cursor that moves from passage to passage, and with highlighted search terms."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import override

from textual.strip import Strip

from deepctx.tui.dialogs.scrolling import DocumentView
from deepctx.tui.render.documents import Document
from deepctx.tui.render.lines import render_strip
from deepctx.tui.render.rows import Frame, Row, restyle_spans
from deepctx.tui.theme import get_palette

_GUTTER_COLUMNS = 2  # the cursor and the pin mark
_ALL_ROWS = 1_000_000_000


@dataclass(frozen=True)
class Passage:
    """One line of the source, or one block that cannot be split. The cursor skips a passage without `text`."""

    document: Document
    text: str = ""
    is_heading: bool = False


class PassageView(DocumentView):
    """Scrolls like a `DocumentView` until `has_cursor` is set."""

    def __init__(self) -> None:
        super().__init__()
        self.has_cursor = False
        self.pinned_texts: Collection[str] = ()
        self._passages: Sequence[Passage] = ()
        self._search_pattern: re.Pattern[str] | None = None
        self._cursor_index = 0
        self._jump_index: int | None = None  # a jump that waits for the widget to have a size
        self._passage_indexes: list[int] = []  # by row

    @property
    def highlighted_text(self) -> str:
        """The text of the passage under the cursor, or an empty string."""
        return self._passages[self._cursor_index].text if self._passages else ""

    def set_passages(self, passages: Sequence[Passage], search_terms: Sequence[str] = ()) -> None:
        """Show `passages` from their start, or from the first that has one of `search_terms`."""
        self._passages = passages
        self._search_pattern = None
        if search_terms:
            self._search_pattern = re.compile("|".join(map(re.escape, search_terms)), re.IGNORECASE)
        self.set_document(self._render_passages)
        self._cursor_index = self._find_selectable_index(0, 1) or 0
        if search_terms and (match_indexes := self._list_jump_targets()):
            self._jump_to(match_indexes[0])

    def append_passages(self, passages: Sequence[Passage]) -> None:
        """Extend the document, keeping the cursor and the scroll position."""
        top_index = self.top_index
        self._passages = [*self._passages, *passages]
        self.set_document(self._render_passages)
        self.top_index = top_index

    def show_end(self, passages: Sequence[Passage]) -> None:
        """Show `passages`, scrolled to their end."""
        self.set_passages(passages)
        super().move_by(_ALL_ROWS)

    def jump_to_next(self) -> None:
        """Go to the next search match or, without a search, to the next heading. The first follows the last."""
        if targets := self._list_jump_targets():
            self._jump_to(next((index for index in targets if index > self._cursor_index), targets[0]))

    @override
    def move_by(self, row_count: int) -> None:
        if not self.size:
            return
        if self._jump_index is not None:
            self._jump_to(self._jump_index)
        if not (self.has_cursor and row_count and self._passages):
            super().move_by(row_count)
        elif abs(row_count) == 1:
            self._move_cursor(row_count)
        else:
            self._move_cursor_with_page(row_count)

    @override
    def render_row(self, index: int, width: int) -> Strip:
        if index >= len(self._rows):
            return super().render_row(index, width)
        margin, spans, fill, _ = self._rows[index]
        passage_index = self._passage_indexes[index]
        passage_text = self._passages[passage_index].text
        if self._search_pattern:
            for match in self._search_pattern.finditer(self._rows[index].text):
                spans = restyle_spans(spans, match.start(), match.end(), "reverse warning")
        cursor = " "
        if self.has_cursor and passage_text and passage_index == self._cursor_index:
            fill = "on highlight"
            if index == max(self._get_row_range(passage_index).start, self.top_index):
                cursor = "❯"
        pin_mark = "▍" if passage_text and passage_text in self.pinned_texts else " "
        line = [(cursor, "bold accent"), (pin_mark, "warning"), *margin, *spans, (" " * width, "")]
        return render_strip([(text, f"{fill} {style}") for text, style in line], get_palette(self.app))

    def _render_passages(self, frame: Frame) -> Iterator[Row]:
        self._passage_indexes = []
        inner_frame = frame._replace(width=frame.width - _GUTTER_COLUMNS)
        for index, passage in enumerate(self._passages):
            for row in passage.document(inner_frame):
                self._passage_indexes.append(index)
                yield row

    def _list_jump_targets(self) -> list[int]:
        if pattern := self._search_pattern:
            return [index for index, passage in enumerate(self._passages) if pattern.search(passage.text)]
        last_index = self._find_selectable_index(len(self._passages) - 1, -1) or 0
        return [index for index, passage in enumerate(self._passages[:last_index]) if passage.is_heading]

    def _jump_to(self, index: int) -> None:
        self._cursor_index = self._find_selectable_index(index, 1) or index
        self._jump_index = None if self.size else index
        if not self.size:
            return
        rows = self._get_row_range(index)
        is_visible = self.top_index <= rows.start and rows.stop <= self.top_index + self.size.height
        if self._passages[index].is_heading:
            super().move_by(rows.start - self.top_index)
        elif not is_visible:
            super().move_by(rows.start - self.top_index - self.size.height // 3)
        self.refresh()

    def _move_cursor(self, direction: int) -> None:
        """Go to the adjacent passage, after scrolling through any part of this one that is out of view."""
        height = self.size.height
        rows = self._get_row_range(self._cursor_index)
        has_hidden_rows = rows.stop > self.top_index + height if direction > 0 else rows.start < self.top_index
        index = self._find_selectable_index(self._cursor_index + direction, direction)
        if has_hidden_rows or index is None:
            super().move_by(direction)
            return
        self._cursor_index = index
        rows = self._get_row_range(index)
        super().move_by(min(max(self.top_index, rows.stop - height), rows.start) - self.top_index)

    def _move_cursor_with_page(self, row_count: int) -> None:
        target_row = self._get_row_range(self._cursor_index).start + row_count
        index = self._passage_indexes[max(min(target_row, len(self._passage_indexes) - 1), 0)]
        super().move_by(row_count)
        self._cursor_index = self._find_selectable_index(index, 1) or self._find_selectable_index(index, -1) or 0

    def _find_selectable_index(self, start: int, direction: int) -> int | None:
        indexes = range(start, len(self._passages) if direction > 0 else -1, direction)
        return next((index for index in indexes if self._passages[index].text), None)

    def _get_row_range(self, index: int) -> range:
        self._lay_out_rows(self.size.width, _ALL_ROWS)
        return range(bisect_left(self._passage_indexes, index), bisect_left(self._passage_indexes, index + 1))
