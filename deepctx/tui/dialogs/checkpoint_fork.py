"""The question before a fork from a checkpoint, with a preview of restoring the files to it."""

import asyncio
from dataclasses import dataclass
from typing import Any

from textual.app import App

from deepctx.agent.agent import Agent
from deepctx.commands.changes import format_restore_steps
from deepctx.session.entries import Compaction
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.render.documents import create_text_document
from deepctx.util.text import pluralize
from deepctx.workspace.file_restore import RestoreStep, preview_restore


@dataclass(frozen=True)
class ForkFromCheckpoint:
    """The result that asks for a new session starting just after `checkpoint`, and for `restore_steps` if any."""

    checkpoint: Compaction
    restore_steps: tuple[RestoreStep, ...] = ()


async def ask_to_fork(app: App[Any], agent: Agent, checkpoint: Compaction) -> ForkFromCheckpoint | None:
    """Return the fork that the user chose. The default leaves the files as they are."""
    paragraphs = [("A new session will start from just after it. This session stays as it is.", "")]
    steps: list[RestoreStep] = []
    if agent.is_busy:
        paragraphs.append(("The running turn will be stopped. To restore the files too, stop it first.", "warning"))
    else:
        steps = await asyncio.to_thread(preview_restore, agent.session, checkpoint.id)
    if steps:
        paragraphs.append(("\nRestoring the files to this checkpoint would:", ""))
        paragraphs += [(line, "muted") for line in format_restore_steps(steps, is_done=False)]
    options: list[Option[ForkFromCheckpoint | None]] = [
        Option(ForkFromCheckpoint(checkpoint), "Fork, and keep the files as they are", shortcut="y")
    ]
    if file_count := len([step for step in steps if step.action != "skip"]):
        label = f"Fork, and restore {pluralize(file_count, 'file')}"
        options.append(Option(ForkFromCheckpoint(checkpoint, tuple(steps)), label))
    options.append(Option(None, "Cancel", shortcut="n"))
    title = f"Fork from checkpoint {checkpoint.number}?"
    return await show_dialog(app, ChoiceDialog(title, create_text_document(*paragraphs), options))
