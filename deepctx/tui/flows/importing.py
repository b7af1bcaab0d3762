"""The flow that imports another agent's session."""

import asyncio
import threading
from contextlib import suppress
from pathlib import Path

from deepctx.commands.importing import copy_session, open_imported_session
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.importing import ImportPicker, ProgressDialog
from deepctx.tui.flows.host import FlowHost


class _ImportCancelledError(Exception):
    """Unwinds the import's thread, which deletes the partial session."""


class _ImportProgress:
    """The state that the import's thread shares with the dialog."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self.cancellation = threading.Event()

    def update_fraction(self, fraction: float) -> None:
        if self.cancellation.is_set():
            raise _ImportCancelledError
        self.fraction = fraction


async def run_import_flow(host: FlowHost, path: Path | None = None) -> bool:
    """Import `path`, or the session that the user picks, and switch to it. Return False if the user cancels."""
    agent = host.agent
    path = path or await show_dialog(host.app, ImportPicker(agent.cwd, agent.runtime.clock.now()))
    if path is None:
        return False
    progress = _ImportProgress()
    dialog = ProgressDialog(f"Importing {path.name}", lambda: progress.fraction)
    task = asyncio.create_task(copy_session(agent, path, progress.update_fraction))
    task.add_done_callback(lambda _: dialog.finish(True))
    try:
        await show_dialog(host.app, dialog)
    finally:
        progress.cancellation.set()
    with suppress(_ImportCancelledError):
        await host.run_in_order("/import", open_imported_session(agent, await task))
        return True
    return False
