"""The flows that review and undo the agent's changes to files."""

import asyncio

from deepctx.commands.changes import find_last_turn, load_file_changes
from deepctx.session.entries import UserMessage
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.dialogs.review import ReviewActions, ReviewBrowser
from deepctx.tui.dialogs.rewind import build_preview_document
from deepctx.tui.flows.host import FlowHost
from deepctx.workspace.file_changes import FileChange
from deepctx.workspace.file_restore import RestoreStep, preview_restore


async def run_undo_flow(host: FlowHost, request: UserMessage, steps: list[RestoreStep]) -> None:
    """Show the preview `steps`, and undo the turn that `request` began if the user confirms it."""
    later_count = len([other for other in host.agent.context.requests if other.id > request.id])
    options = [Option(True, "Undo", shortcut="y"), Option(False, "Cancel", shortcut="n")]
    dialog = ChoiceDialog("Undo the last turn?", build_preview_document(request, later_count, steps), options)
    if await show_dialog(host.app, dialog):
        await host.run_commands("/undo --yes")


async def run_review_flow(host: FlowHost, path: str, *, is_turn_only: bool) -> None:
    """Open the review screen on the changes under `path`."""
    agent = host.agent

    def get_start_id(is_turn_only: bool) -> int:
        return find_last_turn(agent).id if is_turn_only else 0

    async def load_changes(is_turn_only: bool) -> list[FileChange]:
        return await load_file_changes(agent, get_start_id(is_turn_only), path)

    async def preview_revert(name: str, is_turn_only: bool) -> RestoreStep:
        steps = await asyncio.to_thread(preview_restore, agent.session, get_start_id(is_turn_only))
        return next((step for step in steps if step.path == name), RestoreStep(name, "skip", "nothing to revert"))

    async def apply_revert(step: RestoreStep, is_turn_only: bool) -> RestoreStep:
        [result] = await asyncio.shield(agent.files.restore_files([step], get_start_id(is_turn_only)))
        return result

    actions = ReviewActions(load_changes, preview_revert, apply_revert)
    await show_dialog(host.app, ReviewBrowser(actions, is_turn_only=is_turn_only))
