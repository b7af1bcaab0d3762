"""Watching the directories that git would not ignore, so that a scan of a large project examines only what changed."""

import os
from contextlib import suppress
from pathlib import Path

from deepctx.util.directory_watcher import DirectoryWatcher

_LISTING_CONTROL_SUFFIXES = (b"/.gitignore", b"/.git")


class ProjectWatcher:
    """Reports the files that changed between scans. Paths are relative to `root`."""

    def __init__(self, root: Path) -> None:
        self._root = bytes(root)
        self._watcher = DirectoryWatcher(self._root, includes_content=True)
        self._ignored_paths: frozenset[bytes] = frozenset()
        self._has_all_directories = False
        self._is_scan_unfinished = False

    @property
    def is_active(self) -> bool:
        """False where the project cannot be watched."""
        return self._watcher.is_active

    def start_scan(self) -> set[bytes] | None:
        """Return the files that changed since the previous scan started, or None if the whole project may have."""
        paths = self._watcher.read_changes()
        has_lost_changes = self._is_scan_unfinished
        self._is_scan_unfinished = True
        if paths is None or has_lost_changes or any(path.endswith(_LISTING_CONTROL_SUFFIXES) for path in paths):
            self._has_all_directories = False
            return None
        return {path.removeprefix(self._root + b"/") for path in paths}

    def finish_scan(self, ignored_paths: frozenset[bytes]) -> None:
        """Note that the reported changes are stored, and watch the directories that are new or no longer ignored."""
        if not self._has_all_directories or not self._ignored_paths <= ignored_paths:
            self._add_directories(ignored_paths)
        self._ignored_paths = ignored_paths
        self._has_all_directories = True
        self._is_scan_unfinished = False

    def close(self) -> None:
        """Release the watches."""
        self._watcher.close()

    def _add_directories(self, ignored_paths: frozenset[bytes]) -> None:
        """Walk the tree, because git does not list empty directories."""
        root_prefix = self._root + b"/"
        pending = [self._root]
        while pending and self._watcher.is_active:
            directory = pending.pop()
            self._watcher.add_directory(directory)
            with suppress(OSError), os.scandir(directory) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False) or entry.name == b".git":
                        continue
                    if entry.path.removeprefix(root_prefix) not in ignored_paths:
                        pending.append(entry.path)
