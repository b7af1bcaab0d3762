"""Text selection. It is anchored to items, so it stays in place while the chat scrolls or grows."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from rich.cells import set_cell_size

from deepctx.tui.chat.viewport import RowPosition, Viewport
from deepctx.tui.render.rows import measure_spans

_URL_PATH_OR_WORD = re.compile(r"https?://[^\s<>\"`]*[\w/=]|[\w~/.-]*[\w/]|\S")
_MAX_ADJACENT_ROWS = 50  # on each side of a double click


class TextPosition(NamedTuple):
    """A character of the chat. Positions compare in display order."""

    row: RowPosition
    character_index: int


def get_text_position(viewport: Viewport, position: RowPosition, column: int) -> TextPosition:
    """Return the character that is displayed in cell `column` of the row at `position`."""
    row = viewport.get_row(position)
    text_before = set_cell_size(row.text, max(column - measure_spans(row.margin), 0))
    character_index = len(text_before)
    if not row.text.startswith(text_before):  # the cell is the second half of a wide character, or past the end
        character_index -= 1
    return TextPosition(position, min(character_index, len(row.text)))


@dataclass(frozen=True, slots=True)
class TextSelection:
    """The characters from `first` to `last`, both included."""

    first: TextPosition
    last: TextPosition

    @classmethod
    def from_endpoints(cls, anchor: TextPosition, head: TextPosition) -> Self:
        """Select between two positions in either order."""
        return cls(min(anchor, head), max(anchor, head))

    @classmethod
    def from_word(cls, viewport: Viewport, position: TextPosition) -> Self:
        """Select the URL, file path or word at `position`, including its parts on adjacent rows."""
        rows = _list_unbroken_rows(viewport, position.row)
        texts = [viewport.get_row(row).text for row in rows]
        characters = [
            TextPosition(row, index) for row, text in zip(rows, texts, strict=True) for index in range(len(text))
        ]
        for word in _URL_PATH_OR_WORD.finditer("".join(texts)):
            if characters[word.start()] <= position <= characters[word.end() - 1]:
                return cls(characters[word.start()], characters[word.end() - 1])
        return cls(position, position)

    def get_selected_range(self, position: RowPosition, row_length: int) -> range:
        """Return the indexes of the selected characters in the row at `position`."""
        if not self.first.row <= position <= self.last.row:
            return range(0)
        start = self.first.character_index if position == self.first.row else 0
        end = self.last.character_index + 1 if position == self.last.row else row_length
        return range(start, end)

    def get_text(self, viewport: Viewport) -> str:
        """Return the selected text without margins, and with wrapped lines joined again."""
        parts = []
        for position in viewport.iter_positions(self.first.row):
            if position > self.last.row:
                break
            row = viewport.get_row(position)
            if position > self.first.row:
                parts.append(row.separator[:1])
            selected = self.get_selected_range(position, len(row.text))
            parts.append(row.text[selected.start : selected.stop])
        return "".join(parts).strip("\n")


def _list_unbroken_rows(viewport: Viewport, position: RowPosition) -> list[RowPosition]:
    """Return `position` and the adjacent rows that were wrapped in the middle of a word."""
    page, row_index = position
    rows = viewport.get_rows(page)
    start = row_index
    while 0 < start < len(rows) and not rows[start].separator and row_index - start < _MAX_ADJACENT_ROWS:
        start -= 1
    end = row_index + 1
    while end < len(rows) and not rows[end].separator and end - row_index <= _MAX_ADJACENT_ROWS:
        end += 1
    return [RowPosition(page, index) for index in range(start, end)]
