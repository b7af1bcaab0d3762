"""Small widgets that dialogs are built from."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.widgets import Input

from deepctx.tui.render.lines import Line, Panel
from deepctx.util.text import truncate_line

_MAX_FIELD_CHARS = 8192
_MAX_PASTE_CHARS = 4096
_NO_CONTROL_CHARACTERS = r"[^\x00-\x1f\x7f-\x9f]*"


class Caption(Panel):
    """A panel whose height follows the lines that `render_caption(width)` returns."""

    def __init__(self, render_caption: Callable[[int], list[Line]]) -> None:
        super().__init__()
        self._render_caption = render_caption

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the lines, whatever the current height."""
        return self._render_caption(width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Request one row for each line."""
        return len(self._render_caption(width))

    def redraw(self) -> None:
        """Repaint, and request a new layout if the line count changed."""
        super().redraw()
        width, height = self.size
        if width and len(self._render_caption(width)) != height:
            self.clear_cached_dimensions()
            self.refresh(layout=True)


class TextField(Input):
    """A one-line input that rejects control characters."""

    # Textual binds these to the word on the right.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("alt+backspace,ctrl+backspace", "delete_left_word")]

    def __init__(self, placeholder: str, value: str = "", *, password: bool = False) -> None:
        super().__init__(
            truncate_line(value, _MAX_FIELD_CHARS),
            placeholder,
            password=password,
            restrict=_NO_CONTROL_CHARACTERS,
            max_length=_MAX_FIELD_CHARS,
            select_on_focus=bool(value),  # otherwise it would select, and then replace, text typed ahead
        )
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        """Run editing keys at once, so that Backspace cannot delete a character that was typed after it."""
        if event.is_printable:
            return
        active_binding = self.screen.active_bindings.get(event.key)
        if active_binding and active_binding.node is self:
            event.stop().prevent_default()
            await self.run_action(active_binding.binding.action)

    def on_paste(self, event: events.Paste) -> None:
        """Insert the pasted text as one line."""
        event.stop().prevent_default()
        self.replace(truncate_line(event.text, _MAX_PASTE_CHARS), *self.selection)


class SearchField(TextField, inherit_bindings=False):
    """A text field that leaves Home, End and most Ctrl keys to its dialog."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "cursor_left"),
        Binding("right", "cursor_right"),
        Binding("backspace", "delete_left"),
        Binding("delete", "delete_right"),
        Binding("ctrl+w,alt+backspace", "delete_left_word"),
        Binding("ctrl+u", "delete_left_all"),
    ]
