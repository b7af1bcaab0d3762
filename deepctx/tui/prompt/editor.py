"""The prompt's text editor: Textual's `TextArea` with readline keys and folded pastes."""

from collections.abc import Callable
from typing import override

from rich.style import Style
from rich.text import Text
from textual import events
from textual.color import Color
from textual.geometry import Size
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Location, TextAreaTheme

from deepctx.tui.prompt import motions
from deepctx.tui.prompt.draft import PASTE_PADDING, PASTE_PLACEHOLDER, DraftCodec, FoldedPaste
from deepctx.tui.render.lines import render_strip
from deepctx.tui.render.paint import resolve_style
from deepctx.tui.theme import get_palette
from deepctx.workspace.mentions import find_mentions

_MARKER = "› "
_MAX_UNDO_STEPS = 200
# A reversed cursor is visible in both themes and without colors. Every other style comes from CSS.
_VISIBLE_CURSOR_THEME = TextAreaTheme("visible-cursor", cursor_style=Style(reverse=True))
_HIDDEN_CURSOR_THEME = TextAreaTheme("hidden-cursor", cursor_style=Style())

NEWLINE_KEYS = ("shift+enter", "ctrl+j", "alt+enter", "ctrl+enter")
# These are not Textual bindings: a binding runs only after its key has bubbled up to the app, by which time the
# characters typed after it have already been inserted.
_ACTION_KEYS = {
    "cursor_left": ("left",),
    "cursor_right": ("right",),
    "cursor_word_left": ("ctrl+left", "alt+left", "alt+b"),
    "cursor_word_right": ("ctrl+right", "alt+right", "alt+f"),
    "cursor_line_start": ("home", "ctrl+a"),
    "cursor_line_end": ("end", "ctrl+e"),
    "cursor_left(True)": ("shift+left",),
    "cursor_right(True)": ("shift+right",),
    "cursor_word_left(True)": ("ctrl+shift+left",),
    "cursor_word_right(True)": ("ctrl+shift+right",),
    "cursor_line_start(True)": ("shift+home",),
    "cursor_line_end(True)": ("shift+end",),
    "delete_left": ("backspace", "shift+backspace", "ctrl+h"),
    "delete_right": ("delete", "ctrl+d"),
    "kill_shell_word_left": ("ctrl+w",),
    "kill_word_left": ("alt+backspace", "ctrl+backspace"),
    "kill_word_right": ("alt+d", "ctrl+delete", "alt+delete"),
    "kill_to_line_start": ("ctrl+u", "super+backspace"),
    "kill_to_line_end": ("ctrl+k",),
    "yank": ("ctrl+y",),
    "transpose_characters": ("ctrl+t",),
    "undo": ("ctrl+z", "ctrl+underscore", "super+z"),
    "insert_newline": NEWLINE_KEYS,
}
KEY_ACTIONS = frozendict({key: action for action, keys in _ACTION_KEYS.items() for key in keys})


class PromptEditor(TextArea, inherit_bindings=False, inherit_css=False):
    """Edits the draft. `text` is the encoded document (see `DraftCodec`) and `draft` is what would be sent.

    It has the focus, but lets key presses and pastes bubble to its parent, which decides where each one goes.
    """

    COMPONENT_CLASSES = TextArea.COMPONENT_CLASSES
    # `TextArea`'s own rules are not inherited: few of them apply here, and parsing them delays the launch.
    DEFAULT_CSS = """
    PromptEditor {
        height: auto;
        min-width: 10;  /* TextArea crashes when it wraps its placeholder to a width of 0 */
        padding: 0 1;
        pointer: text;
        overflow: hidden hidden;
        background: $background;
        border-subtitle-color: $muted;

        & .text-area--selection { background: $input-selection-background; }
        &:ansi .text-area--selection { text-style: reverse; }
        & .text-area--placeholder, & .text-area--suggestion { color: $muted; }
    }
    """

    def __init__(self, estimate_tokens: Callable[[str], int]) -> None:
        self.codec = DraftCodec(estimate_tokens)
        self._killed_text = ""
        self._state_after_kill: tuple[str, Location] | None = None  # text and cursor, to detect consecutive kills
        self._frame_color = "accent"
        super().__init__(highlight_cursor_line=False, max_checkpoints=_MAX_UNDO_STEPS)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.register_theme(_VISIBLE_CURSOR_THEME)
        self.register_theme(_HIDDEN_CURSOR_THEME)
        self.set_cursor_visible(True)
        self.disable_messages(self.Changed, self.SelectionChanged)  # unused, and each would bubble up to the app

    @property
    def draft(self) -> str:
        """The text with every paste unfolded."""
        return self.codec.decode_text(self.text)

    @property
    def is_shell_command(self) -> bool:
        """Whether the draft would run in the shell instead of going to the model."""
        return self.text.startswith("!")

    @property
    def cursor_index(self) -> int:
        """The cursor's offset in `text`."""
        row, column = self.cursor_location
        return sum(len(line) + 1 for line in self.document.lines[:row]) + column

    @property
    def paste_before_cursor(self) -> FoldedPaste | None:
        """The folded paste that ends at the cursor."""
        return self.codec.get_paste(self.get_text_range(self.get_cursor_left_location(), self.cursor_location))

    @property
    def hidden_row_count(self) -> int:
        """The number of wrapped rows that do not fit in the editor at its maximum height."""
        return max(self.wrapped_document.height - self._max_height, 0)

    @property
    def _max_height(self) -> int:
        return max(self.app.size.height // 3, 1)

    def get_location(self, index: int) -> Location:
        """Convert an offset in `text` to a row and a column."""
        lines = self.text[:index].split("\n")
        return len(lines) - 1, len(lines[-1])

    def set_draft(self, text: str) -> None:
        """Replace the whole draft, as one undoable edit."""
        self.replace_range(0, len(self.text), self.codec.encode_text(text))

    def reset_draft(self) -> None:
        """Discard the draft, its pastes and its undo history."""
        self.clear()
        self.history.clear()
        self.codec.clear_pastes()

    def prepend_text(self, text: str) -> None:
        """Insert `text` as a paragraph before the draft. The cursor stays on the same character."""
        encoded = self.codec.encode_text(text)
        if self.text:
            encoded += "\n\n"
        cursor_index = self.cursor_index
        self.replace_range(0, 0, encoded)
        self.move_cursor(self.get_location(cursor_index + len(encoded)))

    def replace_range(self, start: int, end: int, encoded: str) -> None:
        """Replace `text[start:end]` as a separate undo step, and put the cursor after the replacement."""
        self.history.checkpoint()
        self.replace(encoded, self.get_location(start), self.get_location(end), maintain_selection_offset=False)
        self.history.checkpoint()

    def type_text(self, text: str) -> None:
        """Replace the selection with `text`. Whitespace is its own undo step, so that undo removes one word."""
        if text.isspace():
            self.history.checkpoint()
        self._replace_selection(self.codec.encode_text(text))
        if text.isspace():
            self.history.checkpoint()

    def paste_text(self, text: str) -> None:
        """Replace the selection with `text`, folded if it is long."""
        self._replace_selection(self.codec.encode_paste(text))

    def unfold_paste(self) -> None:
        """Replace the folded paste before the cursor with its text, if that is editable."""
        paste = self.paste_before_cursor
        if paste and paste.is_editable:
            end = self.cursor_index
            self.replace_range(end - len(paste.label), end, self.codec.encode_text(paste.text))

    def _replace_selection(self, encoded: str) -> None:
        self.replace(encoded, *self.selection, maintain_selection_offset=False)

    def on_key(self, event: events.Key) -> None:
        """Skip `TextArea`'s own key handling."""
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        """Skip `TextArea`'s own paste handling."""
        event.prevent_default()

    def _locate_motion(self, motion: Callable[[str, int], int]) -> Location:
        return self.get_location(motion(self.text, self.cursor_index))

    @override
    def get_cursor_left_location(self) -> Location:
        return self._locate_motion(motions.find_previous_character)

    @override
    def get_cursor_right_location(self) -> Location:
        return self._locate_motion(motions.find_next_character)

    @override
    def get_cursor_word_left_location(self) -> Location:
        return self._locate_motion(motions.find_word_start)

    @override
    def get_cursor_word_right_location(self) -> Location:
        return self._locate_motion(motions.find_word_end)

    @override
    def get_cursor_line_start_location(self, smart_home: bool = False) -> Location:
        row, _ = self.cursor_location
        return row, 0

    @override
    def get_cursor_line_end_location(self) -> Location:
        row, _ = self.cursor_location
        return row, len(self.document[row])

    @override
    def clamp_visitable(self, location: Location) -> Location:
        """Move a location inside a folded paste to its far edge, so that no edit can split the placeholder."""
        row, column = super().clamp_visitable(location)
        line = self.document[row]
        if not line.startswith(PASTE_PADDING, column):
            return row, column
        start = motions.find_previous_character(line, column + 1)
        if (row, column) > self.cursor_location:
            return row, motions.find_next_character(line, start)
        return row, start

    @override
    def action_cursor_right(self, select: bool = False) -> None:
        self.suggestion = ""  # it is a usage hint, which `TextArea` would insert
        super().action_cursor_right(select)

    def action_insert_newline(self) -> None:
        """Add a line without sending the draft."""
        self.type_text("\n")

    def action_kill_shell_word_left(self) -> None:
        """Cut back to the previous whitespace."""
        self._kill_to(self._locate_motion(motions.find_shell_word_start))

    def action_kill_word_left(self) -> None:
        """Cut back to the start of the word."""
        self._kill_to(self.get_cursor_word_left_location())

    def action_kill_word_right(self) -> None:
        """Cut up to the end of the word."""
        self._kill_to(self.get_cursor_word_right_location())

    def action_kill_to_line_start(self) -> None:
        """Cut back to the start of the line, or the line break if the cursor is already there."""
        self._kill_to(min(self.get_cursor_line_start_location(), self.get_cursor_left_location()))

    def action_kill_to_line_end(self) -> None:
        """Cut up to the end of the line, or the line break if the cursor is already there."""
        self._kill_to(max(self.get_cursor_line_end_location(), self.get_cursor_right_location()))

    def action_yank(self) -> None:
        """Paste the text that was cut last."""
        self.paste_text(self._killed_text)

    def action_transpose_characters(self) -> None:
        """Swap the characters around the cursor, or the last two at the end of a line."""
        text = self.text
        middle = self.cursor_index
        if self.cursor_at_end_of_line:
            middle = motions.find_previous_character(text, middle)
        start = motions.find_previous_character(text, middle)
        end = motions.find_next_character(text, middle)
        self.replace_range(start, end, text[middle:end] + text[start:middle])

    def _kill_to(self, target: Location) -> None:
        """Delete from the cursor to `target` and keep the text for `action_yank`. Consecutive kills accumulate."""
        cursor = self.cursor_location
        if target == cursor:
            return
        if self._state_after_kill != (self.text, cursor):
            self._killed_text = ""
            self.history.checkpoint()
        result = self.delete(cursor, target, maintain_selection_offset=False)
        deleted_text = self.codec.decode_text(result.replaced_text)
        if target < cursor:
            self._killed_text = deleted_text + self._killed_text
        else:
            self._killed_text += deleted_text
        self._state_after_kill = (self.text, self.cursor_location)

    def set_cursor_visible(self, is_visible: bool) -> None:
        """Show or hide the cursor. The editor keeps the focus either way."""
        theme = _VISIBLE_CURSOR_THEME if is_visible else _HIDDEN_CURSOR_THEME
        if self.theme != theme.name:
            self.theme = theme.name

    def set_frame(self, color: str, title: str, subtitle: str) -> None:
        """Label the border, and paint it and the marker in the palette's `color`."""
        self._frame_color = color
        border_color = Color.parse(getattr(get_palette(self.app), color))
        # Each assignment repaints the whole editor, even if the value is the same.
        if self.styles.border_top != ("round", border_color):
            self.styles.border = ("round", border_color)
        if (self.border_title or "") != title:
            self.border_title = title
        if (self.border_subtitle or "") != subtitle:
            self.border_subtitle = subtitle

    @property
    @override
    def gutter_width(self) -> int:
        return len(_MARKER)

    @override
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Grow with the draft, up to a third of the screen."""
        return min(self.wrapped_document.height, self._max_height)

    @override
    def get_line(self, line_index: int) -> Text:
        encoded = self.document[line_index]
        palette = get_palette(self.app)
        line = Text(self.codec.format_line(encoded), end="", no_wrap=True)
        for mention in find_mentions(encoded):
            line.stylize(resolve_style("accent", palette), mention.start, mention.end)
        for placeholder in PASTE_PLACEHOLDER.finditer(encoded):
            line.stylize(resolve_style("teal", palette), *placeholder.span())
        return line

    @override
    def render_line(self, y: int) -> Strip:
        is_first_row = y + self.scroll_offset.y == 0
        marker = _MARKER if is_first_row else " " * self.gutter_width
        gutter = render_strip([(marker, f"bold {self._frame_color}")], get_palette(self.app))
        strip = Strip.join([gutter.apply_style(self.rich_style), super().render_line(y)])
        return strip.adjust_cell_length(self.size.width, self.rich_style)
