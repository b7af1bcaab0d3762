"""The chat widget. It paints only the visible rows, however long the session is."""

from dataclasses import dataclass
from time import monotonic
from typing import override

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.signal import Signal
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from deepctx.agent.events import EntryLogged, Event
from deepctx.session.entries import Rewind, RewindUndo, SubagentStart
from deepctx.session.history import iter_replayed_entries
from deepctx.tui.chat.base_item import AgentView, ChatItem
from deepctx.tui.chat.browse import BrowseMode
from deepctx.tui.chat.items import NoticeItem, NoticeLevel
from deepctx.tui.chat.mode import ChatMode, Highlight
from deepctx.tui.chat.mouse import MouseHandler
from deepctx.tui.chat.search import MAX_QUERY_CHARS, SearchMode
from deepctx.tui.chat.transcript import Transcript
from deepctx.tui.chat.viewport import GAP_ROW, WHEEL_ROWS, RowPosition, Viewport
from deepctx.tui.render.lines import Line, fit_line, justify_line
from deepctx.tui.render.paint import EDGE_COLUMNS, paint_row
from deepctx.tui.render.rows import Row, Span, restyle_spans
from deepctx.tui.theme import get_palette
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize, sanitize_text, truncate_line

FLASH_SECONDS = 2.0
_FRAME_SECONDS = 0.08  # every frame costs a pass through Textual's compositor
_MIN_TIMER_SECONDS = 0.001
_MIN_VIEWPORT_WIDTH = 8
_PAGE_OVERLAP_ROWS = 2
_MAX_ERROR_CHARS = 200
_LEFT_BUTTON = 1
_BLANK_EDGE: Span = (" ", "")
_CURSOR_EDGE: Span = ("▎", "accent")
_THUMB_EDGE: Span = ("▐", "faint")
_FOLLOW_LABEL: Line = [(" ↓ More below ", "accent on highlight"), (" Ctrl+End ", "text on highlight")]


class ChatView(Widget):
    """Displays the transcript, and implements `ChatController`.

    It never takes the focus. The prompt offers it each key press first, so fast typing cannot reach the wrong widget.
    """

    ALLOW_SELECT = False  # Textual's selection counts rows from the top, which would require rendering all of them

    @dataclass
    class SubagentSelected(Message):
        """The user asked for the transcript of the sub-agent `start`."""

        start: SubagentStart

    def __init__(self, agent: AgentView) -> None:
        super().__init__()
        self._agent = agent
        self.transcript = Transcript(self._invalidate_item)
        self.viewport = Viewport(agent, self.transcript.items)
        self.mode: ChatMode | None = None
        self.mode_changed_signal: Signal[None] = Signal(self, "mode-changed")
        self._mouse = MouseHandler(self)
        self._strips: list[Strip] = []
        self._flash_label: Line = []
        self._flash_expires_at = 0.0
        self._frame_timer: Timer | None = None
        self._painted_at = 0.0

    def load_session(self) -> None:
        """Rebuild the transcript from the agent's session log."""
        self.transcript = Transcript(self._invalidate_item, iter_replayed_entries(self._agent.session))
        self._reset_viewport()

    def handle_agent_event(self, event: Event) -> None:
        """Update the transcript. The change is painted in the next frame."""
        self.transcript.handle_event(event)
        if isinstance(event, EntryLogged) and isinstance(event.entry, Rewind):
            self._reset_viewport()
        elif isinstance(event, EntryLogged) and isinstance(event.entry, RewindUndo):
            self.load_session()

    def show_notice(self, text: str, level: NoticeLevel = "info") -> None:
        """Append a notice that is not logged."""
        self.transcript.add_item(NoticeItem(text, level))

    def start_browsing(self, item_index: int | None = None) -> None:
        """Enter browse mode on an item, by default the last visible one."""
        self._set_mode(BrowseMode(self, item_index))

    def start_search(self, query: str = "") -> None:
        """Enter search mode."""
        self._set_mode(SearchMode(self, truncate_line(query, MAX_QUERY_CHARS)))

    def exit_mode(self) -> None:
        """Return the keyboard to the prompt."""
        self._set_mode(None)

    def jump_to_entry(self, entry_id: int) -> None:
        """Scroll to the item that displays a log entry, and enter browse mode on it."""
        item_index = self.transcript.find_item_index(entry_id)
        self.viewport.scroll_to_item(item_index)
        self.start_browsing(item_index)

    def follow_end(self) -> None:
        """Leave any mode, scroll to the end, and stay there as content is added."""
        self.viewport.follow_end()
        self.exit_mode()

    def open_subagent(self, start: SubagentStart) -> None:
        """Ask the screen to show a sub-agent's transcript."""
        self.post_message(self.SubagentSelected(start))

    def copy_text(self, text: str, description: str = "") -> None:
        """Copy `text` to the clipboard and confirm it, naming it by `description` or by its size."""
        self.app.copy_to_clipboard(sanitize_text(text))
        line_count = text.count("\n") + 1
        size = pluralize(line_count, "line") if line_count > 1 else pluralize(len(text), "character")
        self.flash_message(f"Copied {description or size}")

    def flash_message(self, text: str, color: str = "success") -> None:
        """Show `text` at the bottom of the chat for `FLASH_SECONDS`."""
        self._flash_label = [(f" {text} ", f"{color} on highlight")]
        self._flash_expires_at = monotonic() + FLASH_SECONDS
        self.set_timer(FLASH_SECONDS + _FRAME_SECONDS, self.redraw)
        self.redraw()

    def process_key(self, key: str, text: str = "") -> bool:
        """Handle `key`, which types `text`, and return whether it was consumed. Any other key clears the selection."""
        page_rows = max(self.viewport.height - _PAGE_OVERLAP_ROWS, 1)
        scroll_distances = {"pageup": -page_rows, "pagedown": page_rows, "shift+up": -1, "shift+down": 1}
        if self._mouse.selection and key in ("ctrl+c", "super+c"):
            self._mouse.copy_selection()
            self._clear_selection()
        elif key in scroll_distances:
            self._scroll_by(scroll_distances[key])
        elif key == "ctrl+home":
            self.viewport.scroll_to_item(0)
            self._finish_scrolling()
        elif key == "ctrl+end":
            self.follow_end()
        elif self.mode and key in ("escape", "ctrl+c"):
            self.exit_mode()
        elif key == "ctrl+o":
            self._toggle_browsing()
        elif self.mode and self._pass_key_to_mode(self.mode, key, text):
            self.redraw()
        elif key == "ctrl+f":
            self.start_search()
        else:
            self._clear_selection()
            return False
        return True

    def process_paste(self, text: str) -> bool:
        """Add `text` to an open search and return True. Otherwise leave any mode, since the prompt gets the paste."""
        if isinstance(self.mode, SearchMode):
            self.mode.paste_text(text)
            self.redraw()
            return True
        self.exit_mode()
        return False

    def schedule_redraw(self) -> None:
        """Redraw in the next frame. Frames are at least `_FRAME_SECONDS` apart."""
        if self._frame_timer is None and self.is_running:
            delay = max(self._painted_at + _FRAME_SECONDS - monotonic(), _MIN_TIMER_SECONDS)
            self._frame_timer = self.set_timer(delay, self._redraw_frame)

    def redraw(self) -> None:
        """Repaint the rows that changed, now."""
        old_strips = self._strips
        self._paint_strips()
        changed_rows = [y for y, strip in enumerate(self._strips) if y >= len(old_strips) or strip is not old_strips[y]]
        if changed_rows:
            self.refresh(Region(0, changed_rows[0], self.size.width, changed_rows[-1] - changed_rows[0] + 1))

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the painted strips directly. Textual's borders, padding and style cache would only cost time."""
        width, height = self.size
        has_wrong_width = self._strips and self._strips[0].cell_length != max(width, EDGE_COLUMNS)
        if len(self._strips) != height or has_wrong_width:
            self._paint_strips()
        strips = self._strips[crop.y : crop.bottom]
        if self.app.no_color:
            _, background = self.background_colors
            for line_filter in self.get_line_filters():
                strips = [strip.apply_filter(line_filter, background) for strip in strips]
        if crop.width == width:
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def on_mount(self) -> None:
        """Repaint when the theme changes."""
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw(), immediate=True)

    def on_unmount(self) -> None:
        """Cancel a running search."""
        if self.mode:
            self.mode.close()

    def on_mouse_scroll_up(self) -> None:
        """Scroll up by one wheel step."""
        self._scroll_by(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        """Scroll down by one wheel step."""
        self._scroll_by(WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """Begin a click or a drag."""
        if event.button == _LEFT_BUTTON:
            self.capture_mouse()
            self._mouse.press_button(event.offset, self.size)
            self._finish_scrolling()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Continue a drag."""
        if self._mouse.is_selecting or self._mouse.is_dragging_scrollbar:
            self._mouse.drag_to(event.offset, self.size)
            self._finish_scrolling()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        """End a click or a drag."""
        self.release_mouse()
        has_follow_label = not self.mode and not self.viewport.is_at_end()
        is_on_last_row = event.y == self.size.height - 1
        self._mouse.release_button(event.offset, is_on_follow_label=has_follow_label and is_on_last_row)
        self._finish_scrolling()

    def on_click(self, event: events.Click) -> None:
        """Select a word on a double click."""
        if event.chain == 2:
            self._mouse.select_word(event.offset)

    @property
    def _can_follow_end(self) -> bool:
        """False while the user works in the chat, so that new content does not move it."""
        return not (self.mode or self._mouse.is_selecting)

    def _reset_viewport(self) -> None:
        self.viewport.set_items(self.transcript.items)
        self._mouse.clear_selection()
        self.exit_mode()

    def _invalidate_item(self, item: ChatItem) -> None:
        self.viewport.invalidate_item(item)
        self.schedule_redraw()

    def _set_mode(self, mode: ChatMode | None) -> None:
        if self.mode:
            self.mode.close()
        if mode is not self.mode:
            self.mode = mode
            self.mode_changed_signal.publish(None)
        self._resize_viewport()
        if mode:
            self.viewport.stop_following()
        self._resume_following_at_end()
        self.redraw()

    def _toggle_browsing(self) -> None:
        if isinstance(self.mode, BrowseMode):
            self.exit_mode()
        else:
            self.start_browsing()

    def _pass_key_to_mode(self, mode: ChatMode, key: str, text: str) -> bool:
        try:
            return mode.process_key(key, text)
        except DeepctxError as error:
            self.flash_message(truncate_line(str(error), _MAX_ERROR_CHARS), "error")
            return True

    def _clear_selection(self) -> None:
        if self._mouse.selection:
            self._mouse.clear_selection()
            self.redraw()

    def _scroll_by(self, row_count: int) -> None:
        self.viewport.scroll_by(row_count)
        self._finish_scrolling()

    def _finish_scrolling(self) -> None:
        if self.mode:
            self.mode.handle_scroll()
        self._resume_following_at_end()
        self.redraw()

    def _resume_following_at_end(self) -> None:
        if self._can_follow_end and self.viewport.is_at_end():
            self.viewport.follow_end()

    def _resize_viewport(self) -> None:
        if not self.size:
            return
        width = max(self.size.width - EDGE_COLUMNS, _MIN_VIEWPORT_WIDTH)
        status_bar_height = 1 if self.mode else 0
        if width != self.viewport.width:
            self._mouse.clear_selection()  # its positions refer to the old wrapping
        self._resume_following_at_end()
        self.viewport.set_size(width, max(self.size.height - status_bar_height, 1))

    def _redraw_frame(self) -> None:
        self._frame_timer = None
        self.redraw()

    def _paint_strips(self) -> None:
        self._painted_at = monotonic()
        if not self.size:
            return
        self._resize_viewport()
        width, height = self.size
        positions = self.viewport.get_visible_positions()
        rows = [self._get_highlighted_row(position) for position in positions]
        rows += [Row()] * (height - len(rows))
        cursor_rows = {y for y, position in enumerate(positions) if self._has_cursor_edge(position)}
        if self.mode:
            rows[-1] = Row((), tuple(self.mode.render_status_bar(self.viewport.width)), "on surface")
        if label := self._get_label():
            rows[-1] = _overlay_label(rows[-1], label, self.viewport.width)
        thumb_rows = range(0) if self.viewport.is_following else self.viewport.get_scrollbar_thumb()
        palette = get_palette(self.app)
        self._strips = []
        for y, row in enumerate(rows):
            left_edge = _CURSOR_EDGE if y in cursor_rows else _BLANK_EDGE
            right_edge = _THUMB_EDGE if y in thumb_rows else _BLANK_EDGE
            self._strips.append(paint_row(row, width, palette, left_edge, right_edge))

    def _get_highlighted_row(self, position: RowPosition) -> Row:
        row = self.viewport.get_row(position)
        highlights = self.mode.get_highlights(position) if self.mode else []
        selection = self._mouse.selection
        if selection and (selected := selection.get_selected_range(position, len(row.text))):
            style = "reverse" if self.app.no_color else "text on selection"
            highlights.append(Highlight(selected.start, selected.stop, style))
        for highlight in highlights:
            row = row._replace(spans=restyle_spans(row.spans, *highlight))
        return row

    def _has_cursor_edge(self, position: RowPosition) -> bool:
        if self.mode is None or self.mode.current_item_index != position.item_index:
            return False
        return self.viewport.get_row(position) is not GAP_ROW

    def _get_label(self) -> Line:
        if monotonic() < self._flash_expires_at:
            return self._flash_label
        if self._can_follow_end and not self.viewport.is_at_end():
            return _FOLLOW_LABEL
        return []


def _overlay_label(row: Row, label: Line, width: int) -> Row:
    """Return `row` with `label` over its right end."""
    spans = justify_line([*row.margin, *row.spans], fit_line(label, width), width)
    return Row((), tuple(spans), row.fill)
