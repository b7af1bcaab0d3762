"""The flow of a sub-agent's transcript."""

from deepctx.session.entries import SubagentStart
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.subagent_transcript import SubagentTranscript
from deepctx.tui.flows.host import FlowHost


async def run_subagent_flow(host: FlowHost, start: SubagentStart) -> None:
    """Show the transcript until the user closes it."""
    await show_dialog(host.app, SubagentTranscript(host.agent, start))
