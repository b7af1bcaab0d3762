"""The command palette, which runs a slash command without touching the draft."""

from dataclasses import dataclass, replace

from deepctx.commands.registry import Command
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.dialogs.text_input import TextInputDialog
from deepctx.tui.dialogs.widgets import TextField
from deepctx.tui.render.documents import create_text_document
from deepctx.tui.render.lines import Line, justify_line


@dataclass(frozen=True)
class PaletteEntry:
    """A command line to run. With `argument_placeholder`, the palette first asks for an argument to append."""

    command_line: str
    summary: str
    argument_placeholder: str = ""


_SHORTCUTS = {"/help": "F1", "/inspect": "F2", "/checkpoints": "F3", "/resume": "F4", "/exit": "Ctrl+D"}
_VARIANTS_BY_COMMAND = {
    "compact": [
        PaletteEntry("/compact", "Summarize the conversation now"),
        PaletteEntry("/compact undo", "Undo the latest compaction"),
    ],
    "pin": [
        PaletteEntry("/pin", "Keep your last message word for word"),
        PaletteEntry("/pin", "Keep a rule word for word", "The rule"),
    ],
    "session": [
        PaletteEntry("/session", "Show this session's id, directory and usage"),
        PaletteEntry("/session files", "List the files read and changed"),
        PaletteEntry("/session rename", "Give this session a name", "A name"),
        PaletteEntry("/session delete", "Delete this session"),
    ],
    "search": [PaletteEntry("/search", "Search the whole session, compacted parts too", "What to look for")],
    "theme": [
        PaletteEntry("/theme dark", "Use the dark colors"),
        PaletteEntry("/theme light", "Use the light colors"),
    ],
}


class CommandPalette(Picker[PaletteEntry, PaletteEntry]):
    """Lists every command, some in several variants, and finishes with a complete entry."""

    def __init__(self, commands: list[Command]) -> None:
        super().__init__("Commands")
        self._commands = commands

    def on_mount(self) -> None:
        """Load the list."""
        entries = []
        for command in self._commands:
            hint = command.template.argument_hint if command.template else ""
            entries += _VARIANTS_BY_COMMAND.get(command.name, [PaletteEntry(f"/{command.name}", command.summary, hint)])
        self.set_items(entries)

    def render_item(self, item: PaletteEntry, width: int) -> Line:
        """Render the command, its summary and its shortcut."""
        name = f"{item.command_line} …" if item.argument_placeholder else item.command_line
        shortcut = _SHORTCUTS.get(name, "")
        return justify_line([(f"{name:<18} ", "accent"), (item.summary, "")], [(shortcut, "muted")], width)

    def get_search_text(self, item: PaletteEntry) -> str:
        """Search the command and its summary."""
        return f"{item.command_line} {item.summary}"

    def select_item(self, item: PaletteEntry) -> None:
        """Finish with the entry, after asking for its argument if it needs one."""
        if item.argument_placeholder:
            self.start_task(self._ask_for_argument(item))
        else:
            self.finish(item)

    async def _ask_for_argument(self, entry: PaletteEntry) -> None:
        document = create_text_document((entry.summary, ""))
        dialog = TextInputDialog(entry.command_line, document, TextField(entry.argument_placeholder))
        if argument := await show_dialog(self.app, dialog):
            self.finish(replace(entry, command_line=f"{entry.command_line} {argument}"))
