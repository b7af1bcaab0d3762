"""The base class of the agent's questions, which cover the prompt and leave the chat readable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Spacing

from deepctx.tui.dialogs.choice import Option
from deepctx.tui.dialogs.interruption import DraftEditor, InterruptingDialog
from deepctx.tui.dialogs.widgets import TextField
from deepctx.tui.render.documents import Document

type SideView = Literal["help", "inspector", "checkpoints", "chat"]


class InlineHost(Protocol):
    """The parts of the main screen that stay visible and usable while the agent waits for an answer."""

    @property
    def panel_margin(self) -> Spacing:
        """The cells on each side that the header, the gauge and the footer occupy."""

    def reserve_bottom_rows(self, row_count: int) -> None:
        """Keep the end of the chat above a dialog that is `row_count` rows high."""

    def scroll_chat(self, key: str) -> None:
        """Scroll the chat as `key` does."""

    def action_cycle_mode(self) -> None:
        """Switch to the next permission mode."""

    def stop_turn(self) -> None:
        """Interrupt the running turn, which cancels the question."""


@dataclass(frozen=True)
class Postponement:
    """The user wants to look at something first. The question is asked again afterward."""

    view: SideView


class InlineChoiceDialog[Value](InterruptingDialog[Value | Postponement]):
    """A choice at the bottom of the screen. One option can ask for a line of text before it answers."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", "stop the turn", priority=True),
        Binding("shift+tab", "cycle_mode"),
        Binding("f1", "postpone('help')"),
        Binding("f2", "postpone('inspector')"),
        Binding("f3", "postpone('checkpoints')"),
        Binding("ctrl+o", "postpone('chat')"),
        Binding("ctrl+home", "scroll_chat('ctrl+home')"),
        Binding("ctrl+end", "scroll_chat('ctrl+end')"),
    ]
    TEXT_PLACEHOLDER: ClassVar[str] = ""
    TEXT_ACTION_LABEL: ClassVar[str] = "answer"

    def __init__(
        self,
        title: str,
        document: Document,
        options: Sequence[Option[Value | Postponement]],
        draft: DraftEditor,
        host: InlineHost,
        *,
        escape_label: str,
    ) -> None:
        super().__init__(title, document, options, draft, escape_label=escape_label)
        self.question_title = title
        self._inline_host = host
        self._text_field = TextField(self.TEXT_PLACEHOLDER)

    def needs_text(self, option: Option[Value | Postponement]) -> bool:
        """Return whether selecting `option` opens the text field."""
        return False

    def submit_text(self, text: str) -> None:
        """Act on Enter in the text field."""

    def compose_body(self) -> ComposeResult:
        """Add the text field, which starts hidden."""
        yield from super().compose_body()
        yield self._text_field

    def get_hint_overrides(self) -> dict[str, str]:
        """Show only Enter and Esc while text is typed."""
        if self.focused:
            return {"move_up": "", "select": self.TEXT_ACTION_LABEL, "back": "back", "interrupt": ""}
        return super().get_hint_overrides()

    def update_layout(self) -> None:
        """Leave the header, the gauge and the footer visible."""
        self.frame.styles.margin = self._inline_host.panel_margin
        super().update_layout()

    def on_mount(self) -> None:
        """Keep the end of the chat visible whenever the dialog's height changes."""
        self.screen_layout_refresh_signal.subscribe(
            self, lambda _: self._inline_host.reserve_bottom_rows(self.frame.outer_size.height)
        )

    def move_cursor(self, row_count: int) -> None:
        """Leave the text field, and move the cursor."""
        self._set_text_field_visible(False)
        super().move_cursor(row_count)

    def action_page(self, direction: int) -> None:
        """Scroll the question if it does not fit, and otherwise the chat."""
        if self.document_view.count_rows() > self.document_view.size.height:
            super().action_page(direction)
        else:
            self._inline_host.scroll_chat("pageup" if direction < 0 else "pagedown")

    def action_scroll_chat(self, key: str) -> None:
        """Pass a scrolling key to the chat."""
        self._inline_host.scroll_chat(key)

    def action_select(self) -> None:
        """Answer with the highlighted option, after asking for its text if it needs one."""
        option = self.option_list.highlighted_choice
        if option is None or not self.needs_text(option):
            super().action_select()
        elif self._text_field.display:
            self.submit_text(self._text_field.value.strip())
        else:
            self._set_text_field_visible(True)

    def open_text_field(self, text: str = "") -> None:
        """Highlight the last option, which must be the one that needs text, and focus the field with `text` added."""
        self.option_list.highlighted = len(self.option_list.choices) - 1
        self._set_text_field_visible(True)
        self._text_field.insert_text_at_cursor(text)

    def action_back(self) -> None:
        """Leave the text field, or close without an answer."""
        if self._text_field.display:
            self._set_text_field_visible(False)
        else:
            self.finish()

    def action_postpone(self, view: SideView) -> None:
        """Close, so that `view` can open."""
        self.finish(Postponement(view))

    def action_cycle_mode(self) -> None:
        """Change the mode for the calls that follow."""
        self._inline_host.action_cycle_mode()

    def action_interrupt(self) -> None:
        """Stop the whole turn."""
        self._inline_host.stop_turn()

    def _set_text_field_visible(self, is_visible: bool) -> None:
        self._text_field.display = is_visible
        self.set_focus(self._text_field if is_visible else None)
        self.clear_status()
