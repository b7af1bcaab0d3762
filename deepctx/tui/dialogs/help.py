"""The help page: keys, the gauge's legend and commands."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from deepctx import __version__
from deepctx.commands.registry import Command
from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.scrolling import DocumentView
from deepctx.tui.render.lines import KeyHint
from deepctx.tui.render.rows import Frame, Row, wrap_spans

KEY_SECTIONS: dict[str, list[KeyHint]] = {
    "Anywhere": [
        ("Esc", "Close, cancel or stop: the footer says which"),
        ("Shift+Tab", "Change the mode: ask first, accept edits, plan, auto"),
        ("F2", "Inspect the context: read, pin, drop, restore"),
        ("F3", "See what each compaction dropped: search, pin, fork, undo"),
        ("F4", "Resume, rename or delete a session"),
        ("F5", "Ask the model again, after an error or a stop"),
        ("Ctrl+P", "Pick a command"),
        ("Ctrl+B", "Fold or unfold the side panel"),
        ("Ctrl+C", "Clear the draft, else stop; twice to quit"),
        ("Ctrl+D", "Quit, when the prompt is empty"),
    ],
    "In the prompt": [
        ("Enter", "Send, or queue while the agent works"),
        ("Shift+Enter, Ctrl+J", "Add a line"),
        ("Up, Down", "Earlier messages; Up also edits the queued ones"),
        ("Ctrl+R", "Search earlier messages"),
        ("/", "A command; Tab completes"),
        ("@", "Attach a file or an image"),
        ("!", "Run a shell command and show the model its output"),
        ("Ctrl+V", "Attach the image on the clipboard"),
        ("Ctrl+G", "Write the draft in $EDITOR"),
        ("Ctrl+Z", "Undo; the usual shell keys move and delete"),
    ],
    "In the chat": [
        ("PgUp, PgDn", "Scroll; Ctrl+Home and Ctrl+End go to the ends"),
        ("Ctrl+F", "Search, compacted parts too"),
        ("Ctrl+O", "Browse: Enter expands, y copies, c copies code, [ and ] jump by message"),
        ("Mouse", "A click expands a line; a drag selects and copies"),
    ],
}
_GAUGE_LEGEND: list[KeyHint] = [
    ("■", "In use, in the color of its row"),
    ("┃", "A compaction starts here, in the background"),
    ("║", "The agent waits here until it has finished"),
    ("░", "The Buffer: room for the reply"),
    ("~", "An estimate, until the provider reports its count"),
]
_KEY_COLUMNS = 22


class HelpDialog(Dialog[None]):
    """A scrolling page with no result."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_up", "scroll", key_display="↑↓ PgUp PgDn"),
        Binding("enter", "select"),
        Binding("f1,q", "interrupt"),
    ]

    def __init__(self, commands: list[Command]) -> None:
        super().__init__(f"Help · deepctx {__version__}")
        self._document_view = DocumentView(partial(_render_page, commands))

    @property
    def scroller(self) -> DocumentView:
        """The page."""
        return self._document_view

    def compose_body(self) -> ComposeResult:
        """Yield the page."""
        yield self._document_view


def _render_page(commands: list[Command], frame: Frame) -> Iterator[Row]:
    command_hints = [(f"/{command.name} {command.usage}".strip(), command.summary) for command in commands]
    sections = {**KEY_SECTIONS, "The gauge": _GAUGE_LEGEND, "Commands": command_hints}
    for title, hints in sections.items():
        yield Row((), ((title, "bold"),))
        yield from _render_table(hints, frame.width)
        yield Row()


def _render_table(hints: Iterable[KeyHint], width: int) -> Iterator[Row]:
    """Render two columns. A key that fills its column gets a row of its own."""
    blank_margin = ((" " * (_KEY_COLUMNS + 2), ""),)
    for key, description in hints:
        first_margin = ((f"  {key:<{_KEY_COLUMNS}}", "accent"),)
        if len(key) >= _KEY_COLUMNS:
            yield Row(first_margin)
            first_margin = blank_margin
        yield from wrap_spans(((description, ""),), Frame(width, first_margin, blank_margin))
