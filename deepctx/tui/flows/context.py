"""The flows of the inspector and the checkpoint browser."""

from deepctx.commands.changes import format_restore_steps
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.checkpoint_fork import ForkFromCheckpoint
from deepctx.tui.dialogs.checkpoints import CheckpointBrowser
from deepctx.tui.dialogs.inspector import Inspector
from deepctx.tui.dialogs.replaced_messages import JumpToEntry
from deepctx.tui.flows.host import FlowHost


async def run_inspector_flow(host: FlowHost) -> None:
    """Show the inspector, then scroll the chat to a message if the user picked one."""
    if jump := await show_dialog(host.app, Inspector(host.agent)):
        host.chat.jump_to_entry(jump.entry_id)


async def run_checkpoints_flow(host: FlowHost, checkpoint_number: int | None = None) -> None:
    """Show the checkpoint browser, then scroll the chat or fork as the user asked."""
    match await show_dialog(host.app, CheckpointBrowser(host.agent, checkpoint_number)):
        case JumpToEntry(entry_id):
            host.chat.jump_to_entry(entry_id)
        case ForkFromCheckpoint() as fork:
            await host.run_in_order("/fork", _fork_from_checkpoint(host, fork))


async def _fork_from_checkpoint(host: FlowHost, fork: ForkFromCheckpoint) -> None:
    agent = host.agent
    parent = agent.session
    checkpoint = fork.checkpoint
    notice_lines = [f"Forked from checkpoint {checkpoint.number}. To go back: /resume {parent.id}"]
    if fork.restore_steps:  # while the parent is open, whose log has the changes
        steps = await agent.files.restore_files(list(fork.restore_steps), checkpoint.id)
        notice_lines += format_restore_steps(steps, is_done=True)
    await agent.open_session(parent.fork(checkpoint.id))
    if agent.context.checkpoints[-1].summary != checkpoint.summary:  # it was revised after the fork point
        agent.editor.revise_summary(checkpoint.summary)
    host.chat.show_notice("\n".join(notice_lines))
