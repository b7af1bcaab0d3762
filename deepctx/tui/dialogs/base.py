"""The base class of all dialogs: frame, key handling, key hints, status message and result."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Protocol, cast

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from deepctx.tui.dialogs.scrolling import Scroller
from deepctx.tui.dialogs.widgets import Caption, TextField
from deepctx.tui.key_hints import build_key_hints
from deepctx.tui.render.lines import KeyHint, Line, render_hints, wrap_paragraph
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line

_MAX_ROW_COUNT = 1_000_000_000  # more than any list or document has
_MAX_TITLE_CHARS = 100
_MAX_STATUS_CHARS = 400
_PENDING_APPROVAL_NOTICE = "The agent is waiting for your answer. Close this to see the question."


class DialogHost(Protocol):
    """What every dialog needs from the screen at the bottom of the stack."""

    @property
    def has_pending_approval(self) -> bool:
        """Whether an approval request is waiting for the open dialogs to close."""

    def refresh_footer(self) -> None:
        """Redraw the footer, which shows the top dialog's action for Esc."""


class Dialog[Result](ModalScreen[None]):
    """A framed modal screen. Open it with `show_dialog`, and call `finish` to return its result.

    Each binding with a description is listed as a key hint under the body.
    """

    CSS_PATH = Path(__file__).with_name("dialogs.tcss")
    AUTO_FOCUS = "TextField"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_up", "move", key_display="↑↓"),
        Binding("down", "move_down", key_display="↓"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "move_to_edge(-1)"),
        Binding("end", "move_to_edge(1)"),
        Binding("enter", "select", "choose"),
        Binding("escape", "back", "close"),
        Binding("ctrl+c", "interrupt", priority=True),
    ]

    def __init__(self, title: str) -> None:
        super().__init__()
        self.frame = Vertical(id="frame")
        self.result: asyncio.Future[Result | None] = asyncio.get_running_loop().create_future()
        self._footer = Caption(self._render_footer)
        self._status_text = ""
        self._status_style = ""
        self.set_title(title)

    @property
    def host(self) -> DialogHost:
        """The main screen."""
        return cast(DialogHost, self.app.screen_stack[0])

    @property
    def scroller(self) -> Scroller | None:
        """The widget that the navigation keys move."""
        return None

    @property
    def escape_hint(self) -> str:
        """What Esc does now."""
        return dict(self._build_hints())["Esc"]

    def compose_body(self) -> ComposeResult:
        """Yield the widgets between the title and the key hints."""
        raise NotImplementedError

    def get_hint_overrides(self) -> dict[str, str]:
        """Return the descriptions, by action, that replace those in BINDINGS now. An empty one hides the hint."""
        return {}

    def intercept_key(self, event: events.Key) -> bool:
        """Return True to consume `event` before the bindings are checked."""
        return False

    def refresh_content(self) -> None:
        """Bring the dialog up to date. The main screen calls this after the agent's events."""
        self._footer.redraw()

    def set_title(self, title: str) -> None:
        """Show `title` in the frame's top border."""
        self.frame.border_title = Content(truncate_line(title, _MAX_TITLE_CHARS))  # a str would be parsed as markup

    def show_status(self, text: str, style: str = "success") -> None:
        """Show a message above the key hints, and update the hints."""
        self._status_text = truncate_line(text, _MAX_STATUS_CHARS)
        self._status_style = style
        self._footer.redraw()
        self.host.refresh_footer()

    def clear_status(self) -> None:
        """Remove the status message, and update the key hints."""
        self.show_status("")

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show a DeepctxError as the status message, and suppress it."""
        try:
            yield
        except DeepctxError as error:
            self.show_status(str(error), "error")

    def start_task(self, work: Awaitable[None]) -> None:
        """Run `work` until the dialog closes or another task replaces it. Its error becomes the status message."""

        async def run_and_report() -> None:
            with self.report_errors():
                await work

        self.run_worker(run_and_report(), exclusive=True)

    def finish(self, result: Result | None = None) -> None:
        """Return `result` from `show_dialog`. Later calls and keys are ignored."""
        if not self.result.done():
            self.result.set_result(result)

    def compose(self) -> ComposeResult:
        """Put the body and the footer in the frame."""
        with self.frame:
            yield from self.compose_body()
            yield self._footer

    def on_screen_resume(self) -> None:
        """Update the footer, and close a dialog that finished while another one covered it."""
        self.call_after_refresh(self.host.refresh_footer)
        if self.result.done():
            _pop_if_on_top(self.app, self)

    async def on_key(self, event: events.Key) -> None:
        """Run each action before the next key. Textual resolves bindings later, out of order with typed text."""
        event.stop().prevent_default()
        if self.result.done() or self.intercept_key(event):
            return
        if event.character and event.is_printable and isinstance(self.focused, TextField):
            self.focused.insert_text_at_cursor(event.character)  # typed before the field received the focus
        elif active_binding := self.active_bindings.get(event.key):
            await self.app.run_action(active_binding.binding.action, active_binding.node)

    def on_input_submitted(self) -> None:
        """Treat Enter in a text field like Enter anywhere else."""
        self.action_select()

    def on_row_list_selected(self) -> None:
        """Treat a click on the highlighted row like Enter."""
        self.action_select()

    def action_select(self) -> None:
        """Act on the highlighted row. Does nothing by default."""

    def action_back(self) -> None:
        """Go back one step, which by default cancels the dialog."""
        self.finish()

    def action_interrupt(self) -> None:
        """Cancel the dialog from any step."""
        self.finish()

    def move_cursor(self, row_count: int) -> None:
        """Move down by `row_count` rows, or up if it is negative."""
        if self.scroller is not None:
            self.scroller.move_by(row_count)

    def action_move_up(self) -> None:
        """Move one row up."""
        self.move_cursor(-1)

    def action_move_down(self) -> None:
        """Move one row down."""
        self.move_cursor(1)

    def action_move_to_edge(self, direction: int) -> None:
        """Move to the first row (-1) or the last (1)."""
        self.move_cursor(direction * _MAX_ROW_COUNT)

    def action_page(self, direction: int) -> None:
        """Move one page up (-1) or down (1)."""
        if self.scroller is not None:
            self.scroller.move_by_page(direction)

    def _build_hints(self) -> list[KeyHint]:
        return build_key_hints(type(self), self.get_hint_overrides())

    def _render_footer(self, width: int) -> list[Line]:
        if not self._status_text and self.host.has_pending_approval:
            status_lines = wrap_paragraph(_PENDING_APPROVAL_NOTICE, "warning", width)
        else:
            status_lines = wrap_paragraph(self._status_text, self._status_style, width)
        return [*status_lines, *render_hints(self._build_hints(), width)]


async def show_dialog[Result](app: App[Any], dialog: Dialog[Result]) -> Result | None:
    """Open `dialog` and return its result. Cancelling the wait closes it.

    The dialog stays on the screen stack until the caller resumes, so no key can reach the prompt between two dialogs
    of one sequence.
    """
    app.push_screen(dialog)
    try:
        return await dialog.result
    finally:
        _pop_if_on_top(app, dialog)


def _pop_if_on_top(app: App[Any], dialog: Dialog[Any]) -> None:
    if app.is_running and app.screen_stack[-1:] == [dialog]:
        app.pop_screen()
