"""A choice among a few numbered options."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len
from textual import events
from textual.app import App, ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from deepctx.tui.dialogs.base import Dialog, show_dialog
from deepctx.tui.dialogs.scrolling import DocumentView
from deepctx.tui.dialogs.widgets import Caption
from deepctx.tui.render.documents import Document, create_text_document
from deepctx.tui.render.lines import Line
from deepctx.util.text import truncate_line

_DIGIT_KEYS = "1234567890"
_MAX_OPTION_CHARS = 500
_MIN_OPTION_ROWS = 5
_RESERVED_ROWS = 7  # the border, the margins, a status message and the key hints


@dataclass(frozen=True)
class Option[Value]:
    """One answer. Its number and its `shortcut` letter highlight it."""

    value: Value
    label: str
    description: str = ""
    shortcut: str = ""


class NumberedOptionList[Value](OptionList, can_focus=False):
    """Numbered options, with a cursor mark that is visible without color. Its dialog handles the keys."""

    def __init__(self, choices: Sequence[Option[Value]]) -> None:
        self.choices = choices
        super().__init__(*(self._render_option(index, is_highlighted=False) for index in range(len(choices))))

    @property
    def highlighted_choice(self) -> Option[Value] | None:
        """The option under the cursor, or None while the cursor is hidden."""
        return None if self.highlighted is None else self.choices[self.highlighted]

    def find_index(self, key: str) -> int | None:
        """Return the index of the option that has `key` as its number or shortcut."""
        for index, option in enumerate(self.choices):
            if key in (_get_digit_key(index), option.shortcut):
                return index
        return None

    def on_mount(self) -> None:
        """Keep the cursor mark on the highlighted option."""
        self.watch(self, "highlighted", self._update_cursor_mark)

    def on_click(self, event: events.Click) -> None:
        """Select only an option that is already highlighted, so that a click to focus the terminal answers nothing."""
        index = event.style.meta.get("option")
        if index is not None and index != self.highlighted:
            event.prevent_default()
            self.highlighted = index

    def _update_cursor_mark(self) -> None:
        for index in range(self.option_count):
            prompt = self._render_option(index, is_highlighted=index == self.highlighted)
            self.replace_option_prompt_at_index(index, prompt)

    def _render_option(self, index: int, *, is_highlighted: bool) -> Content:
        option = self.choices[index]
        label_width = max((cell_len(other.label) for other in self.choices if other.description), default=0)
        padding = " " * (label_width - cell_len(option.label))
        return Content.assemble(
            ("❯ " if is_highlighted else "  ", "bold $accent"),
            (f"{_get_digit_key(index):1}  ", "$muted"),
            (truncate_line(option.label, _MAX_OPTION_CHARS), "bold" if is_highlighted else ""),
            (f"{padding}  {truncate_line(option.description, _MAX_OPTION_CHARS)}", "$muted"),
        )


def _get_digit_key(index: int) -> str:
    """Return the digit of the option at `index`, or an empty string past the tenth."""
    return _DIGIT_KEYS[index : index + 1]


class ChoiceDialog[Value](Dialog[Value]):
    """A text above numbered options. Arrows, digits and shortcuts only move the cursor; Enter alone answers."""

    AUTO_FOCUS = ""

    def __init__(
        self, title: str, document: Document, options: Sequence[Option[Value]], *, escape_label: str = "cancel"
    ) -> None:
        super().__init__(title)
        self.document_view = DocumentView(document)
        self.option_list = NumberedOptionList(options)
        self._escape_label = escape_label
        self._overflow_notice = Caption(self._render_overflow_notice)

    def compose_body(self) -> ComposeResult:
        """Yield the text, its overflow notice and the options."""
        self.update_layout()
        yield self.document_view
        yield self._overflow_notice
        yield self.option_list

    def get_hint_overrides(self) -> dict[str, str]:
        """Label Esc as the caller asked."""
        return {"back": self._escape_label}

    def update_layout(self) -> None:
        """Limit the text's height, so that the options are visible. Options that still do not fit scroll."""
        available_rows = self.app.size.height - self.frame.styles.margin.height - _RESERVED_ROWS
        self.document_view.styles.max_height = max(available_rows - self.option_list.option_count, 1)
        self.option_list.styles.max_height = max(available_rows, _MIN_OPTION_ROWS)

    def intercept_key(self, event: events.Key) -> bool:
        """Highlight the option that a digit or a shortcut names."""
        index = self.option_list.find_index(event.key)
        if index is None:
            return False
        self.option_list.highlighted = index
        self.show_status("Enter confirms.", "warning")
        return True

    def on_resize(self) -> None:
        """Fit the text to the new terminal size."""
        self.update_layout()
        self.call_after_refresh(self._overflow_notice.redraw)

    def on_option_list_option_selected(self) -> None:
        """Treat a click on the highlighted option like Enter."""
        self.action_select()

    def move_cursor(self, row_count: int) -> None:
        """Move the cursor, unless it is hidden."""
        if self.option_list.highlighted is not None:
            self.option_list.highlighted += row_count  # OptionList clamps it

    def action_page(self, direction: int) -> None:
        """Scroll the text, not the options."""
        self.document_view.move_by_page(direction)
        self._overflow_notice.redraw()

    def action_select(self) -> None:
        """Finish with the highlighted option's value."""
        if option := self.option_list.highlighted_choice:
            self.finish(option.value)

    def _render_overflow_notice(self, width: int) -> list[Line]:
        if self.document_view.has_rows_below:
            return [[("↓ More below  PgDn", "bold warning")]]
        return [[]]


async def ask_confirmation(app: App[Any], title: str, text: str, action_label: str) -> bool:
    """Return whether the user chose `action_label` and not Cancel."""
    options = [Option(True, action_label, shortcut="y"), Option(False, "Cancel", shortcut="n")]
    return bool(await show_dialog(app, ChoiceDialog(title, create_text_document((text, "")), options)))
