"""Clicks and drags in the chat: selecting text, expanding items and dragging the scrollbar."""

from textual.geometry import Offset, Size, clamp

from deepctx.tui.chat.controller import ChatController
from deepctx.tui.chat.selection import TextPosition, TextSelection, get_text_position
from deepctx.tui.chat.subagent_row import TRANSCRIPT_LINK
from deepctx.tui.chat.viewport import GAP_ROW, RowPosition

_LEFT_EDGE_WIDTH = 1


class MouseHandler:
    """Owns the text selection and the state of a drag. The view redraws after each call."""

    def __init__(self, controller: ChatController) -> None:
        self.selection: TextSelection | None = None
        self.is_dragging_scrollbar = False
        self._controller = controller
        self._viewport = controller.viewport
        self._anchor: TextPosition | None = None  # where the button was pressed on the text

    @property
    def is_selecting(self) -> bool:
        """Whether the button is held down on the text."""
        return self._anchor is not None

    def clear_selection(self) -> None:
        """Drop the selection, and any drag that is extending it."""
        self.selection = None
        self._anchor = None

    def copy_selection(self) -> None:
        """Copy the selected text, if there is any."""
        if self.selection and (text := self.selection.get_text(self._viewport)):
            self._controller.copy_text(text)

    def press_button(self, offset: Offset, size: Size) -> None:
        """Begin a click or a drag at `offset` in a view of `size`."""
        self.selection = None
        self.is_dragging_scrollbar = offset.x == size.width - 1
        if self.is_dragging_scrollbar:
            self.drag_to(offset, size)
        else:
            self._anchor = self._locate_text(offset)
            self._viewport.stop_following()

    def drag_to(self, offset: Offset, size: Size) -> None:
        """Move the scrollbar or extend the selection. At the top or below the bottom, the chat scrolls."""
        if self.is_dragging_scrollbar:
            self._viewport.scroll_to_fraction(clamp(offset.y / max(size.height - 1, 1), 0, 1))
            return
        if self._anchor is None:
            return
        if offset.y <= 0:
            self._viewport.scroll_by(-1)
        elif offset.y >= size.height:
            self._viewport.scroll_by(1)
        head = self._locate_text(offset)
        if head and (self.selection or head != self._anchor):
            self.selection = TextSelection.from_endpoints(self._anchor, head)

    def release_button(self, offset: Offset, *, is_on_follow_label: bool) -> None:
        """End a drag or a click. A selection is copied at once, because terminals keep Cmd+C for themselves."""
        anchor = self._anchor
        self._anchor = None
        self.is_dragging_scrollbar = False
        if self.selection:
            self.copy_selection()
        elif anchor and is_on_follow_label:
            self._viewport.follow_end()
        elif anchor and offset.y < len(self._viewport.get_visible_positions()):
            self._toggle_item(anchor.row)

    def select_word(self, offset: Offset) -> None:
        """Select and copy the word at `offset`."""
        if position := self._locate_text(offset):
            self.selection = TextSelection.from_word(self._viewport, position)
            self.copy_selection()

    def _locate_text(self, offset: Offset) -> TextPosition | None:
        positions = self._viewport.get_visible_positions()
        if not positions:
            return None
        row = positions[clamp(offset.y, 0, len(positions) - 1)]
        return get_text_position(self._viewport, row, offset.x - _LEFT_EDGE_WIDTH)

    def _toggle_item(self, position: RowPosition) -> None:
        """A click on any row expands an item. Only its first row collapses it, so that the rest can be selected."""
        viewport = self._viewport
        item = viewport.items[position.item_index]
        if not item.is_expandable or viewport.get_row(position) is GAP_ROW:
            return
        if item.subagent and viewport.get_row(position).text.endswith(TRANSCRIPT_LINK):
            self._controller.open_subagent(item.subagent)
        elif not item.is_expanded or position == viewport.get_item_start(position.item_index):
            viewport.set_expanded(position.item_index, not item.is_expanded)
