"""The flows of the two dialogs that list commands: help and the palette."""

from deepctx.commands.registry import list_commands
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.help import HelpDialog
from deepctx.tui.dialogs.palette import CommandPalette
from deepctx.tui.flows.host import FlowHost


async def run_help_flow(host: FlowHost) -> None:
    """Show the keys and commands until the user closes the page."""
    await show_dialog(host.app, HelpDialog(list_commands(host.agent)))


async def run_palette_flow(host: FlowHost) -> None:
    """Run the command that the user picks."""
    if entry := await show_dialog(host.app, CommandPalette(list_commands(host.agent))):
        await host.run_commands(entry.command_line)
