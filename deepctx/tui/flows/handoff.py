"""The flow of `/handoff`."""

from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.handoff import HandoffDialog
from deepctx.tui.flows.host import FlowHost


async def run_handoff_flow(host: FlowHost, goal: str) -> None:
    """Show the summary for `goal`, and start the new session if the user accepts it."""
    handoff = host.agent.create_handoff(goal)
    summary = await show_dialog(host.app, HandoffDialog(handoff))
    if summary is None:
        host.chat.show_notice("Handoff cancelled")
    else:
        await host.run_in_order("/handoff", host.agent.complete_handoff(handoff, summary))
