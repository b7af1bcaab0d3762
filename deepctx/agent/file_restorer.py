"""The user's reverts of file changes, as part of a rewind or by themselves."""

import asyncio
from collections.abc import Callable

from deepctx.agent.errors import AgentBusyError
from deepctx.agent.recorder import SessionRecorder
from deepctx.session.entries import FileRestore, FileTransition, Note
from deepctx.util.markup import wrap_block
lazy from deepctx.workspace.file_restore import RestoreStep, apply_steps

_MAX_NAMED_FILE_COUNT = 20


class FileRestorer:
    """Applies previews in a worker thread, and logs the result. The agent must be idle."""

    def __init__(self, recorder: SessionRecorder, is_busy: Callable[[], bool]) -> None:
        self._recorder = recorder
        self._is_busy = is_busy

    async def restore_files(self, preview: list[RestoreStep], after_id: int, rewind_id: int = 0) -> list[RestoreStep]:
        """Apply the result of `preview_restore` for `after_id`, and return what was done.

        Without `rewind_id` the conversation still describes the reverted changes, so the model is told.
        """
        steps = await self.apply_preview(preview)
        files = tuple(FileTransition(step.path, step.current, step.target) for step in steps if step.action != "skip")
        if files:
            self._recorder.record(FileRestore(since=after_id, files=files, rewind=rewind_id))
        if files and not rewind_id:
            self._recorder.close_open_calls()
            self._recorder.record(Note(text=_describe_revert(files), kind="warning"))
        return steps

    async def apply_preview(self, preview: list[RestoreStep]) -> list[RestoreStep]:
        """Apply steps without logging them, as a redo does, and return what was done."""
        if self._is_busy():
            raise AgentBusyError
        return await asyncio.to_thread(apply_steps, self._recorder.session, preview)


def _describe_revert(files: tuple[FileTransition, ...]) -> str:
    paths = [file.path for file in files[:_MAX_NAMED_FILE_COUNT]]
    if len(files) > len(paths):
        paths.append(f"and {len(files) - len(paths):,} more")
    return "The user reverted your changes to these files:\n" + wrap_block("data", "\n".join(paths))
