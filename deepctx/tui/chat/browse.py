"""Browse mode: a cursor that moves between items to expand and copy them."""

from typing import Literal, override

from deepctx.tui.chat.base_item import ChatItem
from deepctx.tui.chat.controller import ChatController
from deepctx.tui.chat.items import UserMessageItem
from deepctx.tui.chat.mode import ChatMode
from deepctx.tui.chat.viewport import WHEEL_ROWS
from deepctx.tui.render.code_block import extract_code_blocks
from deepctx.tui.render.lines import KeyHint, Line, justify_line, measure_line, render_hints

type _Direction = Literal[-1, 1]


class BrowseMode(ChatMode):
    """Entered with Ctrl+O. It consumes every printable key, so that none leaks into the draft."""

    escape_hint = "back to the prompt"

    def __init__(self, controller: ChatController, item_index: int | None = None) -> None:
        super().__init__(controller)
        if item_index is None:
            item_index = max((position.item_index for position in self._viewport.get_visible_positions()), default=0)
        self._item_index = item_index
        self._copied_block_count = 0

    @property
    @override
    def current_item_index(self) -> int:
        return self._item_index

    @property
    def _item(self) -> ChatItem:
        return self._viewport.items[self._item_index]

    @override
    def process_key(self, key: str, text: str) -> bool:
        match text or key:
            case "up" | "k":
                self._move_cursor(-1)
            case "down" | "j":
                self._move_cursor(1)
            case "[":
                self._select_first(self._get_indexes_from_cursor(-1), UserMessageItem)
            case "]":
                self._select_first(self._get_indexes_from_cursor(1), UserMessageItem)
            case "home" | "g":
                self._select_first(range(len(self._viewport.items)))
            case "end" | "G":
                self._select_first(range(len(self._viewport.items))[::-1])
            case "enter" | " ":
                self._set_expanded(not self._item.is_expanded)
            case "right" | "l":
                self._set_expanded(True)
            case "left" | "h":
                self._set_expanded(False)
            case "y":
                self._controller.copy_text(self._item.get_source_text(self._viewport.agent))
            case "c":
                self._copy_next_code_block()
            case "t" if self._item.subagent:
                self._controller.open_subagent(self._item.subagent)
            case "/":
                self._controller.start_search()
            case "q" | "i":
                self._controller.exit_mode()
            case _:
                return bool(text)
        return True

    @override
    def handle_scroll(self) -> None:
        """Keep the cursor on a visible item."""
        if positions := self._viewport.get_visible_positions():
            self._item_index = min(max(self._item_index, positions[0].item_index), positions[-1].item_index)

    @override
    def render_status_bar(self, width: int) -> Line:
        title = [(" Browse  ", "bold accent")]
        hints = [("↑↓", "move"), self._get_item_hint(), ("y", "copy"), ("[ ]", "messages"), ("/", "search")]
        if self._item.subagent:
            hints.insert(1, ("t", "transcript"))
        hint_lines = render_hints(hints, width - measure_line(title) - 1)
        return justify_line([*title, *hint_lines[0]], [], width)

    def _get_item_hint(self) -> KeyHint:
        if not self._item.is_expandable:
            return "c", "copy code"
        return "Enter", "fold" if self._item.is_expanded else "expand"

    def _get_indexes_from_cursor(self, direction: _Direction) -> range:
        stop = len(self._viewport.items) if direction > 0 else -1
        return range(self._item_index + direction, stop, direction)

    def _select_first(self, indexes: range, item_type: type[ChatItem] = ChatItem) -> None:
        """Move the cursor to the first of `indexes` that is an `item_type` and is not hidden, if there is one."""
        for index in indexes:
            item = self._viewport.items[index]
            if isinstance(item, item_type) and not item.is_hidden:
                self._item_index = index
                break
        self._copied_block_count = 0
        self._viewport.reveal_item(self._item_index)

    def _move_cursor(self, direction: _Direction) -> None:
        """Move to the adjacent item, but first scroll through the rest of one that is taller than the screen."""
        if self._item_continues_offscreen(direction):
            self._viewport.scroll_by(direction * WHEEL_ROWS)
            self.handle_scroll()
        else:
            self._select_first(self._get_indexes_from_cursor(direction))

    def _item_continues_offscreen(self, direction: _Direction) -> bool:
        viewport = self._viewport
        positions = viewport.get_visible_positions()
        if not positions or self._item.is_hidden:
            return False
        if direction < 0:
            return viewport.get_item_start(self._item_index) < positions[0]
        return viewport.get_item_end(self._item_index) > positions[-1]

    def _set_expanded(self, is_expanded: bool) -> None:
        self._viewport.set_expanded(self._item_index, is_expanded)
        self._viewport.reveal_item(self._item_index)

    def _copy_next_code_block(self) -> None:
        blocks = extract_code_blocks(self._item.get_source_text(self._viewport.agent))
        if not blocks:
            self._controller.flash_message("No code block here", "warning")
            return
        index = self._copied_block_count % len(blocks)
        self._copied_block_count += 1
        self._controller.copy_text(blocks[index], f"code block {index + 1} of {len(blocks)}")
