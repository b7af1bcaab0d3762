"""Editing of text in the user's `$VISUAL` or `$EDITOR`."""

import asyncio
import os
import shlex
import signal
from contextlib import nullcontext
from pathlib import Path
from typing import Any
lazy import tempfile

from textual.app import App

from deepctx.util.errors import DeepctxError

_LAUNCH_FAILURE_STATUSES = (126, 127)  # the shell's "not executable" and "not found"
_EDITOR_SIGNALS = (signal.SIGINT, signal.SIGQUIT)  # the terminal sends them to deepctx too, on Ctrl+C and Ctrl+\


async def edit_in_external_editor(app: App[Any], text: str, suffix: str = ".md") -> str | None:
    """Return `text` as the user saved it, or None if the editor exited with an error, as Vim does on `:cq`."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="deepctx-") as directory:
            path = Path(directory, f"deepctx{suffix}")
            path.write_text(text, encoding="utf-8", errors="replace")
            exit_status = await _run_in_foreground(app, f"{editor} {shlex.quote(str(path))}")
            if exit_status in _LAUNCH_FAILURE_STATUSES:
                raise DeepctxError(f"Cannot start the editor {editor}. Set $EDITOR to one that is installed.")
            if exit_status != 0:
                return None
            return path.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n")
    except OSError as error:
        raise DeepctxError(f"Cannot edit the text in {editor}: {error.strerror}.") from error


async def _run_in_foreground(app: App[Any], command: str) -> int:
    """Give the terminal to a shell command, since $EDITOR may hold arguments. The agent continues meanwhile."""
    suspension = nullcontext() if app.is_headless else app.suspend()
    with app.batch_update(), suspension:
        process = await asyncio.create_subprocess_shell(command)
        previous_handlers = {number: signal.signal(number, signal.SIG_IGN) for number in _EDITOR_SIGNALS}
        try:
            return await process.wait()
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
            if process.returncode is None:  # deepctx is exiting
                process.terminate()
