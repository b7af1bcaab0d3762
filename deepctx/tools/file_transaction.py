"""Approving and writing the file changes of one call, under locks and with snapshots: all of them, or none."""

import asyncio
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.requests import WriteRequest
from deepctx.session.entries import FileAccess
from deepctx.tools.base import PreparedCall, ToolContext, ToolOutcome, build_read_check
from deepctx.tools.file_change import FileContents, PendingFileChange, PlannedWrite
from deepctx.util.errors import DeepctxError, ToolError
from deepctx.util.file_rewrite import create_file, lock_file, rewrite_file
from deepctx.util.redaction import SEARCH_MAX_AGE_SECONDS
from deepctx.util.text import take_prefix_bytes
from deepctx.workspace.snapshots import save_snapshot
from deepctx.workspace.text_files import MAX_EDITABLE_FILE_BYTES, read_bytes
from deepctx.workspace.workspace import ResolvedPath

MAX_LOGGED_DIFF_BYTES = 256 << 10


class FileTransaction:
    """The changes of one call, from the preview to the write."""

    def __init__(self, context: ToolContext, changes: Sequence[PendingFileChange]) -> None:
        """Raise ToolError if two of `changes` concern the same file."""
        self._context = context
        self._changes = changes
        # A fixed order of locks keeps two processes from waiting for each other.
        self._paths = sorted((path for change in changes for path in change.paths), key=lambda path: path.name)
        if len({path.path for path in self._paths}) < len(self._paths):
            raise ToolError("A file is both the destination of a move and the subject of another change.")

    async def prepare(self) -> PreparedCall:
        """Compute the new contents and their diffs. A file that a rule denies is never opened."""
        for path in self._paths:
            self._context.policy.check(WriteRequest(path)).raise_if_denied()
        try:
            writes = await asyncio.to_thread(self._plan_from_disk)
        except ToolError as error:
            # The error can quote a file, so the model gets it only with permission to read the files.
            return PreparedCall(partial(_raise_error, error), tuple(map(build_read_check, self._paths)))
        # A move makes a file readable at its destination.
        checks = [build_read_check(change.paths[0]) for change in self._changes if len(change.paths) > 1]
        for write in writes:
            detail = f"{write.path.name} ({write.remark})" if write.remark else write.path.name
            preview = ApprovalRequest(_get_title(write), detail, diff=write.diff.text)
            checks.append(PermissionCheck(WriteRequest(write.path), preview))
        return PreparedCall(partial(self._execute_writes, writes), tuple(checks))

    def _plan_from_disk(self) -> list[PlannedWrite]:
        self._context.session.redactor.refresh(SEARCH_MAX_AGE_SECONDS)
        contents = {}
        for path in self._paths:
            with lock_file(path.path):  # another process may be halfway through a write in place
                contents[path.path] = _read_content(path)
        staged_contents = self._context.staged_contents
        if staged_contents is None:
            return self._plan_writes(contents)
        writes = self._plan_writes(contents | staged_contents)
        staged_contents.update({write.path.path: write.new_data for write in writes})
        return writes

    def _plan_writes(self, contents: FileContents) -> list[PlannedWrite]:
        return [write for change in self._changes for write in change.plan_writes(contents)]

    async def _execute_writes(self, writes: list[PlannedWrite]) -> ToolOutcome:
        loop = asyncio.get_running_loop()
        commit = loop.run_in_executor(None, self._commit_writes, writes, loop)
        try:
            writes = await asyncio.shield(commit)
        except asyncio.CancelledError:
            # A thread cannot be cancelled, and this one must not outlive the call.
            await asyncio.gather(commit, return_exceptions=True)
            raise
        diff_text = "".join(write.diff.text for write in writes)
        if len(diff_text) > MAX_LOGGED_DIFF_BYTES:
            whole_lines = take_prefix_bytes(diff_text, MAX_LOGGED_DIFF_BYTES).rpartition("\n")[0]
            diff_text = f"{whole_lines}\n\\ The rest is too long to show\n"
        added_count = sum(write.diff.added_count for write in writes)
        removed_count = sum(write.diff.removed_count for write in writes)
        message = "\n".join(write.message for write in writes if write.message)
        first_access, *other_accesses = (write.access for write in writes)
        brief = f"+{added_count} −{removed_count}"
        return ToolOutcome(message, brief, diff=diff_text, file=first_access, files=tuple(other_accesses))

    def _commit_writes(self, writes: list[PlannedWrite], loop: asyncio.AbstractEventLoop) -> list[PlannedWrite]:
        """Write the files, and return what was applied. Runs in a worker thread."""
        with ExitStack() as locks:
            contents = {}
            for path in self._paths:
                # Resolving again also fails if the project directory was moved while the approval was pending.
                if self._context.workspace.resolve_path(str(path.path)).path != path.path:
                    raise ToolError(f"{path.name} now leads through a symlink, so nothing was written.")
                locks.enter_context(lock_file(path.path))
                contents[path.path] = _read_content(path)
            if stale_names := [write.path.name for write in writes if contents[write.path.path] != write.old_data]:
                # An approval covers only the diff that it showed. Without one, the change is applied to what is there.
                if not all(self._context.policy.check(WriteRequest(path)).is_allowed for path in self._paths):
                    name = stale_names[0]
                    raise ToolError(f"{name} changed during the approval, so nothing was written. Read it again.")
                writes = self._plan_writes(contents)
            for write in writes:
                if write.old_data is not None:
                    save_snapshot(self._context.session, write.old_data)
                asyncio.run_coroutine_threadsafe(self._log_intent(write.access), loop).result()
            _apply_all(writes)
        return writes

    async def _log_intent(self, access: FileAccess) -> None:
        """Log the change first, so that `/diff` and `/rewind` know of it even if its result is never logged."""
        self._context.record_edit(access)


def _apply_all(writes: list[PlannedWrite]) -> None:
    """If one write fails, revert the earlier ones. Deletions are last, since reverting one restores the least."""
    with ExitStack() as rollback:
        for write in sorted(writes, key=lambda write: write.new_data is None):
            path = write.path.path
            for directory in reversed(path.parents):
                if not directory.exists():
                    rollback.callback(_remove_empty_directory, directory)
            _replace_content(path, write.old_data, write.new_data, write.mode)
            rollback.callback(_revert_write, write)
        rollback.pop_all()


def _replace_content(path: Path, old_data: bytes | None, new_data: bytes | None, mode: int) -> None:
    if new_data is None:
        path.unlink()
    elif old_data is not None:
        rewrite_file(path, new_data)
    else:
        create_file(path, new_data, stat.S_IMODE(mode) if mode else None)


def _revert_write(write: PlannedWrite) -> None:
    try:
        _replace_content(write.path.path, write.new_data, write.old_data, write.mode)
    except (OSError, DeepctxError) as error:
        raise ToolError(f"A write failed, and the change to {write.path.name} could not be reverted: {error}") from None


def _remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _read_content(path: ResolvedPath) -> bytes | None:
    return read_bytes(path, MAX_EDITABLE_FILE_BYTES) if path.path.exists() else None


def _get_title(write: PlannedWrite) -> str:
    if write.old_data is None:
        return "Create this file?"
    if write.new_data is None:
        return "Delete this file?"
    return "Edit this file?" if write.access.action == "edit" else "Overwrite this file?"


async def _raise_error(error: ToolError) -> NoReturn:
    raise error
