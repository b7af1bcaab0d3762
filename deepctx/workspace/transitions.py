"""Turning the differences between a project and its mirror into transitions that can safely be reverted."""

import os
import re
import time
from collections.abc import Callable

from msgspec import Struct

from deepctx.session.entries import FileTransition, FileVersion
from deepctx.util.errors import DeepctxError
from deepctx.util.text import sanitize_text
from deepctx.workspace.git_listing import get_parent_path
from deepctx.workspace.mirror_store import MirrorStore, ScanRecord

MAX_FILE_BYTES = 32 << 20
# Undo does not need the new content of a file. `/diff` does, once someone else has changed the file again.
MAX_SAVED_RESULT_BYTES = 256 << 10
MAX_SAVED_RESULT_COUNT = 200

NOT_SAVED = f"not saved: larger than {MAX_FILE_BYTES >> 20} MB, or unreadable"
NOT_TRACKED_BEFORE = "it was ignored or outside the project before, so this may be the only copy"
CHANGED_AFTER_END = "someone else may have changed it after the command"
INVALID_NAME = "not saved: its name is not valid UTF-8"

_MOVE_PATTERN = re.compile(r"(?<![a-z])(?:mv|move|rename)(?![a-z])", re.IGNORECASE)
_CLOCK_TICK_NS = 20_000_000  # file timestamps lag the system clock by less than this


class Attribution(Struct, frozen=True):
    """The action that is responsible for the changes since the previous scan."""

    label: str
    save_content: Callable[[bytes], object]  # raises DeepctxError if it cannot
    ended_at_ns: int | None = None  # if set, a file that changed later is not attributed


class TransitionCollector:
    """Compares files with the store before it is updated, and saves the content that reverting them needs."""

    def __init__(self, store: MirrorStore, attribution: Attribution, previous_scan: ScanRecord) -> None:
        self._store = store
        self._attribution = attribution
        self._previous_scan = previous_scan
        self._may_move_files = bool(_MOVE_PATTERN.search(attribution.label))
        self._transitions: list[FileTransition] = []
        self._moved_paths: set[str] = set()
        self._storage_problem = ""

    def add_write(self, path: bytes, status: os.stat_result, version: FileVersion, content: bytes | None) -> None:
        """Note that `path` is now `version`. `content` is None if the file is too large or unreadable."""
        before = self._store.get_version(path)
        if before == version:
            return
        ended_at_ns = self._attribution.ended_at_ns
        if content is None:
            self._add_problem(path, NOT_SAVED)
        elif ended_at_ns and ended_at_ns < status.st_ctime_ns <= time.time_ns():  # a later time is a file server's
            self._add_problem(path, CHANGED_AFTER_END)
        elif not before.digest and self._was_ignored(path):
            self._add_problem(path, NOT_TRACKED_BEFORE)
        else:
            self._add_transition(path, before, version)
            if self._may_move_files and status.st_mtime_ns < self._previous_scan.started_at_ns - _CLOCK_TICK_NS:
                self._moved_paths.add(os.fsdecode(path))
            if len(content) <= MAX_SAVED_RESULT_BYTES and len(self._transitions) <= MAX_SAVED_RESULT_COUNT:
                self._save_content(content)

    def add_deletion(self, path: bytes) -> None:
        """Note that `path` no longer exists."""
        self._add_transition(path, self._store.get_version(path), FileVersion())

    def list_transitions(self) -> list[FileTransition]:
        """Return the changes, sorted by path."""
        previous_digests = {transition.before.digest for transition in self._transitions}
        transitions = []
        for transition in sorted(self._transitions, key=lambda transition: transition.path):
            if self._storage_problem:  # reverting one half of a rename would delete the only copy
                transitions.append(FileTransition(transition.path, problem=self._storage_problem))
            elif transition.path in self._moved_paths and transition.after.digest not in previous_digests:
                transitions.append(FileTransition(transition.path, problem=NOT_TRACKED_BEFORE))
            else:
                transitions.append(transition)
        return transitions

    def _add_transition(self, path: bytes, before: FileVersion, after: FileVersion) -> None:
        name = os.fsdecode(path)
        if sanitize_text(name) != name:
            self._add_problem(path, INVALID_NAME)
            return
        if before.digest:
            content = self._store.get_content(path)
            if content is None:
                self._add_problem(path, NOT_SAVED)
                return
            self._save_content(content)
        self._transitions.append(FileTransition(name, before, after))

    def _add_problem(self, path: bytes, problem: str) -> None:
        self._transitions.append(FileTransition(sanitize_text(os.fsdecode(path)), problem=problem))

    def _save_content(self, content: bytes) -> None:
        if self._storage_problem:
            return
        try:
            self._attribution.save_content(content)
        except DeepctxError as error:
            self._storage_problem = f"not saved: {error}"

    def _was_ignored(self, path: bytes) -> bool:
        while path and path not in self._previous_scan.ignored_paths:
            path = get_parent_path(path)
        return bool(path)
