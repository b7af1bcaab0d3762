"""Logging what commands change, by scanning the project before and after each one."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Literal, Protocol

from msgspec.structs import replace

from deepctx.session.entries import AnyEntry, FileAccess, FileChangeIntent, FileTransition, FileVersion, WorkspaceChange
from deepctx.session.session import Session
from deepctx.settings.paths import get_data_directory
from deepctx.util.errors import DeepctxError, format_error
from deepctx.util.git import find_repository_root
from deepctx.util.text import truncate_line
from deepctx.workspace.pending_scan import (
    PendingScan,
    announce_next_baseline,
    delete_pending_scan,
    load_pending_scan,
    mark_command_end,
    save_pending_scan,
)
lazy from deepctx.workspace.change_history import convert_access
lazy from deepctx.workspace.mirror import WorkspaceMirror
lazy from deepctx.workspace.snapshots import SNAPSHOTS_DIRECTORY, load_snapshot, save_snapshot
lazy from deepctx.workspace.transitions import Attribution

MIRRORS_DIRECTORY = "mirrors"
MAX_SESSION_SNAPSHOT_BYTES = 1 << 30
# In a larger project, the scan after a command overlaps the next model request instead of delaying it.
MAX_FOREGROUND_FILE_COUNT = 1000
REFRESH_DELAY_SECONDS = 0.25  # consecutive edits share one refresh, and a turn that ends at once starts none
_MAX_LABEL_CHARS = 200


class ChangeLog(Protocol):
    """Where changes are logged: the main agent's session, so that its undo covers all agents."""

    @property
    def session(self) -> Session:
        """The open session."""

    def record(self, entry: AnyEntry) -> object:
        """Append `entry` to the session."""

    def record_notice(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Show `text` to the user."""


class ChangeTracker:
    """Owns the project's mirror and the scan tasks, which run one at a time. It does nothing until `attach_log`."""

    def __init__(self) -> None:
        self._log: ChangeLog | None = None
        self._mirror: WorkspaceMirror | None = None
        self._running_labels: list[str] = []
        self._running_edit_count = 0
        self._running_session_ids: list[str] = []
        self._paths_by_session_id: dict[str, set[str]] = {}
        self._last_scan: asyncio.Task[None] | None = None
        self._last_logging_scan: asyncio.Task[None] | None = None
        self._refresh_timer: asyncio.TimerHandle | None = None
        self._scanned_id = 0  # the session's last id when the last scan finished
        self._problem = ""  # why scans are suspended
        self._reported_problems: set[str] = set()
        self._is_closed = False
        self._copies_in_advance = True

    def attach_log(self, log: ChangeLog) -> None:
        """Log later changes in `log`."""
        self._log = log

    @asynccontextmanager
    async def track(self, label: str, session_id: str = "") -> AsyncIterator[None]:
        """Attribute what changes during the block to `label`, and to `session_id`. Blocks may nest or overlap."""
        if self._log is None or not self._log.session.is_persisted:
            yield
            return
        # With nothing running, what changed since the last scan is the user's work or a logged edit.
        first_scan = self._start_scan(self._log, next(reversed(self._running_labels), ""))
        # Before the wait: a block that starts meanwhile must not queue a scan that discards this one's changes.
        self._running_labels.append(label)
        try:
            await asyncio.shield(first_scan)
        except asyncio.CancelledError:
            self._running_labels.remove(label)
            raise
        self._running_session_ids.append(session_id)
        try:
            yield
        finally:
            self._running_labels.remove(label)
            mark_command_end(self._log.session)
            is_foreground = self._mirror is not None and self._mirror.file_count <= MAX_FOREGROUND_FILE_COUNT
            needs_end_time = not (is_foreground or self._running_labels or self._running_edit_count)
            last_scan = self._start_scan(self._log, label, ended_at_ns=time.time_ns() if needs_end_time else None)
            self._running_session_ids.remove(session_id)
            if is_foreground:
                await asyncio.shield(last_scan)

    @asynccontextmanager
    async def track_edit(self) -> AsyncIterator[None]:
        """Enclose a file tool's writes, so that the scan of a command that ends meanwhile knows them as an agent's."""
        self._running_edit_count += 1
        try:
            await self.wait_until_logged()
            yield
        finally:
            self._running_edit_count -= 1
            self.schedule_refresh()

    def record_edit(self, session: Session, access: FileAccess) -> None:
        """Log an edit before it is written: in `session`, and in the main session too if that is a sub-agent's."""
        session.append(FileChangeIntent(file=replace(access, hunks=())))
        if self._log is None or session is self._log.session:
            return
        with suppress(DeepctxError):  # the preview names a file whose snapshot is missing
            save_snapshot(self._log.session, load_snapshot(session, access.before))
        self._log.record(WorkspaceChange(label="", since=self._log.session.last_id, files=(convert_access(access),)))

    def record_hook_edit(self, session: Session, access: FileAccess, digest: str) -> None:
        """Log that a hook changed the result of the edit `access` to `digest`, if `session` is a sub-agent's.

        No scan finds that in an ignored file, and the call's result, which says so, is not in the main log.
        """
        if self._log is None or session is self._log.session or digest == access.after:
            return
        transition = FileTransition(access.path, FileVersion(access.after), FileVersion(digest))
        self._log.record(WorkspaceChange(label="", since=self._log.session.last_id, files=(transition,)))

    async def wait_until_logged(self) -> None:
        """Wait until the changes of finished commands are in the log. Call this before changing any file."""
        if self._last_logging_scan:
            await asyncio.shield(self._last_logging_scan)

    async def take_changed_paths(self, session_id: str) -> list[str]:
        """Return and forget the paths that changed while blocks of `session_id` ran, whoever changed them."""
        await self.wait_until_logged()
        return sorted(self._paths_by_session_id.pop(session_id, ()))

    def set_copies_in_advance(self, copies_in_advance: bool) -> None:
        """Choose whether a repository is copied before a command needs it. A one-turn run may never need it."""
        self._copies_in_advance = copies_in_advance

    def schedule_refresh(self) -> None:
        """Soon do in the background what the scan before the next command would otherwise make it wait for."""
        if self._refresh_timer:
            self._refresh_timer.cancel()
        self._refresh_timer = asyncio.get_running_loop().call_later(REFRESH_DELAY_SECONDS, self._refresh_mirror)

    def recover_pending_scan(self) -> None:
        """Log the changes of a command during or after which the session's last run was killed. This then blocks."""
        log = self._log
        if log is None or not log.session.is_persisted or (pending := load_pending_scan(log.session)) is None:
            return
        change = WorkspaceChange(label=pending.label, since=pending.since)
        try:
            change = replace(change, files=tuple(_complete_scan(log.session, pending)))
        except DeepctxError as error:
            change = replace(change, problem=str(error))
        if change.files or change.problem:
            self._record_change(log, change)
        delete_pending_scan(log.session)

    def resume_scans(self) -> None:
        """Try again at the next command, if the project exceeded a limit."""
        if not self._running_labels:
            self._problem = ""

    async def close(self) -> None:
        """Log what is pending, and release the mirror."""
        await self.wait_until_logged()
        self._is_closed = True
        if self._mirror:
            self._mirror.abort()
        if self._last_scan:
            await self._last_scan
        if self._mirror:
            self._mirror.close()

    def _refresh_mirror(self) -> None:
        log = self._log
        if log is None or not log.session.is_persisted or self._running_labels or self._is_closed:
            return
        # Any other directory is copied only once a command needs that.
        if self._mirror is None and self._copies_in_advance and find_repository_root(log.session.cwd):
            # The first scan starts the watcher, and the next one covers what changed until then.
            self._start_scan(log, "").add_done_callback(lambda _: self._refresh_watched_mirror(log))
        else:
            self._refresh_watched_mirror(log)

    def _refresh_watched_mirror(self, log: ChangeLog) -> None:
        if self._mirror and self._mirror.is_watched and not self._running_labels and not self._is_closed:
            self._start_scan(log, "")

    def _start_scan(self, log: ChangeLog, label: str, ended_at_ns: int | None = None) -> asyncio.Task[None]:
        """Queue a scan. Its changes are logged under `label`, or discarded if that is empty."""
        session_ids = set(self._running_session_ids) - {"", log.session.id}
        self._last_scan = asyncio.create_task(self._scan_project(log, label, session_ids, ended_at_ns, self._last_scan))
        if label:
            self._last_logging_scan = self._last_scan
        return self._last_scan

    async def _scan_project(
        self,
        log: ChangeLog,
        label: str,
        session_ids: set[str],
        ended_at_ns: int | None,
        previous_scan: asyncio.Task[None] | None,
    ) -> None:
        if previous_scan:
            await previous_scan
        transitions: list[FileTransition] = []
        can_scan = not self._problem and not self._is_closed
        if can_scan:
            try:
                transitions = await asyncio.to_thread(self._scan_mirror, log.session, label, ended_at_ns)
            except Exception as error:  # a failed scan must not fail the command, or the scans queued behind it
                self._problem = format_error(error)
        if label and (transitions or self._problem):
            label = _format_label(log.session, label)
            files = tuple(transitions)
            change = WorkspaceChange(label=label, since=self._scanned_id, files=files, problem=self._problem)
            self._record_change(log, change)
            for session_id in session_ids:
                self._paths_by_session_id.setdefault(session_id, set()).update(file.path for file in files)
        self._scanned_id = log.session.last_id
        if can_scan and not self._problem:
            await self._commit_mirror(log.session)
        self._update_pending_scan(log.session)

    async def _commit_mirror(self, session: Session) -> None:
        assert self._mirror
        announce_next_baseline(session, self._mirror.scan_time_ns)
        try:
            await asyncio.to_thread(self._mirror.commit)
        except DeepctxError as error:
            self._problem = format_error(error)

    def _update_pending_scan(self, session: Session) -> None:
        logging_scan = self._last_logging_scan
        if self._running_labels and self._mirror and not self._problem:
            label = _format_label(session, self._running_labels[-1])
            save_pending_scan(session, PendingScan(label, self._scanned_id, self._mirror.scan_time_ns))
        elif logging_scan is None or logging_scan is asyncio.current_task() or logging_scan.done():
            delete_pending_scan(session)

    def _scan_mirror(self, session: Session, label: str, ended_at_ns: int | None) -> list[FileTransition]:
        root = session.cwd.resolve()
        if self._mirror is None or self._mirror.root != root:
            if self._mirror:
                self._mirror.close()
            self._mirror = WorkspaceMirror(root, get_data_directory() / MIRRORS_DIRECTORY)
            if label:
                raise DeepctxError("the project directory was moved")
        if not label:
            return self._mirror.scan()
        return self._mirror.scan(Attribution(label, _create_bounded_saver(session), ended_at_ns))

    def _record_change(self, log: ChangeLog, change: WorkspaceChange) -> None:
        problem = change.problem
        try:
            log.record(change)
        except DeepctxError as error:
            problem = str(error).rstrip(".")
        if problem and problem not in self._reported_problems:
            self._reported_problems.add(problem)
            log.record_notice(f"What commands change cannot be undone: {problem}.", "warning")


def _format_label(session: Session, label: str) -> str:
    return truncate_line(session.redactor.redact(label), _MAX_LABEL_CHARS)


def _complete_scan(session: Session, pending: PendingScan) -> list[FileTransition]:
    with closing(WorkspaceMirror(session.cwd.resolve(), get_data_directory() / MIRRORS_DIRECTORY)) as mirror:
        mirror.open()
        if mirror.scan_time_ns not in (pending.baseline_time_ns, pending.next_baseline_time_ns):
            raise DeepctxError("deepctx was killed before it had saved them, and its copy of the project has changed")
        transitions = mirror.scan(Attribution(pending.label, _create_bounded_saver(session), pending.last_active_ns))
    # The kill may have come between logging a scan and committing it.
    later_changes = (change for change in session.iter_entries(WorkspaceChange) if change.id > pending.since)
    logged_transitions = {transition for change in later_changes for transition in change.files}
    return [transition for transition in transitions if transition not in logged_transitions]


def _create_bounded_saver(session: Session) -> Callable[[bytes], None]:
    """Return a function that saves snapshots until the session's directory of them is at its size limit."""
    used_bytes: int | None = None

    def save_content(content: bytes) -> None:
        nonlocal used_bytes
        if used_bytes is None:
            with os.scandir(session.ensure_subdirectory(SNAPSHOTS_DIRECTORY)) as files:
                used_bytes = sum(file.stat().st_size for file in files)
        used_bytes += len(content)
        if used_bytes > MAX_SESSION_SNAPSHOT_BYTES:
            raise DeepctxError(f"the session's snapshots exceed {MAX_SESSION_SNAPSHOT_BYTES >> 30} GB")
        save_snapshot(session, content)

    return save_content
