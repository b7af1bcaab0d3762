"""Finding what changed in a project by comparing it with a private copy, the mirror.

git only names the files. Its own snapshots would keep one permission bit, compare timestamps in whole seconds, and
stop at nested repositories.
"""

import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from deepctx.session.entries import FileTransition, FileVersion
from deepctx.util.errors import DeepctxError
from deepctx.workspace.git_listing import WorkspaceListing, check_file_count, get_parent_path, list_directory
from deepctx.workspace.mirror_store import UNTRUSTED_SIGNATURE, MirrorStore, ScanRecord
from deepctx.workspace.snapshots import compute_digest, read_content
from deepctx.workspace.transitions import MAX_FILE_BYTES, Attribution, TransitionCollector
lazy from deepctx.workspace.project_watcher import ProjectWatcher

MAX_TOTAL_BYTES = 1 << 30
MIN_FREE_BYTES = 256 << 20
MIN_WATCHED_FILE_COUNT = 1000  # a smaller project is scanned in a few milliseconds

# A file that changed this recently can change again and keep its timestamps, so the next scan reads it again.
_TIMESTAMP_GRANULARITY_NS = 2_000_000_000


class _StaleFile(NamedTuple):
    """A path whose signature differs from the stored one."""

    path: bytes
    signature: int
    status: os.stat_result


class _Inventory(Struct):
    """What `lstat` tells of the project, before any file is read."""

    examined_paths: set[bytes]  # the stored paths that the inventory covers
    unchanged_sizes: dict[bytes, int] = field(default_factory=dict)  # of those whose signature still matches
    present_paths: set[bytes] = field(default_factory=set)
    ignored_paths: set[bytes] = field(default_factory=set)
    stale_files: list[_StaleFile] = field(default_factory=list)
    total_bytes: int = 0


class WorkspaceMirror:
    """The last seen version of every file under `root` that git would not ignore. One thread at a time may use it."""

    def __init__(self, root: Path, storage_directory: Path) -> None:
        """Do no I/O yet. `root` must be a resolved path."""
        self.root = root
        self._root_prefix = bytes(root) + b"/"
        self._storage_directory = storage_directory
        self._store: MirrorStore | None = None
        self._signatures: dict[bytes, int] = {}
        self._last_scan = ScanRecord()
        self._hard_linked_paths: set[bytes] = set()  # a write through another link is not reported to the watcher
        self._watcher: ProjectWatcher | None = None
        self._is_aborted = False

    @property
    def file_count(self) -> int:
        """The number of files at the last scan."""
        return len(self._signatures)

    @property
    def is_watched(self) -> bool:
        """Whether a scan examines only the changed files, as long as none is new."""
        return self._watcher is not None and self._watcher.is_active

    @property
    def scan_time_ns(self) -> int:
        """When the last scan started. After `open`, that may be an earlier process's."""
        return self._last_scan.started_at_ns

    def open(self) -> None:
        """Load the stored copy. `scan` does so itself."""
        with self._open_store():
            pass

    def scan(self, attribution: Attribution | None = None) -> list[FileTransition]:
        """Update the mirror. With `attribution`, return the changes since the previous scan, and save their content.

        Raise DeepctxError if the project exceeds a limit. That is known before any file is copied. Another process
        sees the update only after `commit`.
        """
        if Path.home().resolve().is_relative_to(self.root):
            raise DeepctxError("the project directory is, or contains, your home directory")
        with self._open_store() as store:
            started_at_ns = time.time_ns()
            inventory = self._stat_reported_paths() or self._stat_project()
            transitions = self._update_store(store, inventory, attribution, started_at_ns)
            self._last_scan = ScanRecord(started_at_ns, frozenset(inventory.ignored_paths))
            if self._watcher is None and self.file_count >= MIN_WATCHED_FILE_COUNT:
                self._watcher = ProjectWatcher(self.root)
            if self._watcher and not self._is_aborted:
                self._watcher.finish_scan(self._last_scan.ignored_paths)
        return transitions

    def commit(self) -> None:
        """Store the last scan's update. Log its changes first: only an uncommitted scan can be repeated."""
        with self._open_store() as store:
            store.commit(self._last_scan)

    def abort(self) -> None:
        """End a running scan early, and any later one. What was copied is kept. Any thread may call this."""
        self._is_aborted = True

    def close(self, *, delete: bool = False) -> None:
        """Release the store and the watcher. A later scan opens them again."""
        if self._watcher:
            self._watcher.close()
            self._watcher = None
        if self._store:
            self._store.close(delete=delete)
            self._store = None

    @contextmanager
    def _open_store(self) -> Iterator[MirrorStore]:
        try:
            if self._store is None:
                self._store = MirrorStore(self._storage_directory, self.root)
                self._signatures = self._store.load_signatures()
                self._last_scan = self._store.load_last_scan()
            yield self._store
        except sqlite3.Error as error:
            self.close(delete=True)
            raise DeepctxError(f"the copy of the project in {self._storage_directory} failed: {error}") from error
        except OSError as error:
            self.close()
            raise DeepctxError(f"{error.strerror}: {os.fsdecode(error.filename or self.root)}") from error

    def _stat_reported_paths(self) -> _Inventory | None:
        """Examine only what the watcher reports. Return None if git has to list the project again."""
        reported_paths = self._watcher.start_scan() if self._watcher else None
        if reported_paths is None:
            return None
        paths = reported_paths | self._hard_linked_paths
        stored_paths = {path for path in paths if path in self._signatures}
        if any(os.path.lexists(self._root_prefix + path) for path in paths - stored_paths):
            return None
        inventory = _Inventory(stored_paths, ignored_paths=set(self._last_scan.ignored_paths))
        self._stat_paths(list(stored_paths), inventory)
        # Only a full inventory checks the size limits.
        return inventory if inventory.total_bytes <= MAX_FILE_BYTES else None

    def _stat_project(self) -> _Inventory:
        self._hard_linked_paths.clear()
        with ThreadPoolExecutor(1) as executor:  # the two take about as long
            root_listing = executor.submit(self._list_directory, b"")
            inventory = _Inventory(set(self._signatures), self._measure_unchanged_files())
        own_prefix = bytes(self._storage_directory.parent.resolve()) + b"/"  # DEEPCTX_HOME may be in the project
        pending_prefixes = [b""]
        while pending_prefixes:
            prefix = pending_prefixes.pop()
            listing = self._list_directory(prefix) if prefix else root_listing.result()
            inventory.ignored_paths.update(prefix + path for path in listing.ignored_paths)
            paths = [prefix + path for path in listing.paths] if prefix else listing.paths
            if own_prefix.startswith(self._root_prefix):
                paths = [path for path in paths if not (self._root_prefix + path).startswith(own_prefix)]
            for directory in self._stat_paths(paths, inventory):
                if directory + b"/" != prefix and os.path.lexists(self._root_prefix + directory + b"/.git"):
                    pending_prefixes.append(directory + b"/")
            check_file_count(len(inventory.present_paths))
        if inventory.total_bytes > MAX_TOTAL_BYTES:
            raise DeepctxError(f"the files that git does not ignore exceed {MAX_TOTAL_BYTES >> 30} GB")
        copied_bytes = sum(
            file.status.st_size for file in inventory.stale_files if file.status.st_size <= MAX_FILE_BYTES
        )
        if copied_bytes and shutil.disk_usage(self._storage_directory).free < copied_bytes + MIN_FREE_BYTES:
            raise DeepctxError(f"the disk of {self._storage_directory} is almost full")
        return inventory

    def _list_directory(self, prefix: bytes) -> WorkspaceListing:
        return list_directory(self.root / os.fsdecode(prefix), self._storage_directory / "empty.git")

    def _measure_unchanged_files(self) -> dict[bytes, int]:
        root_prefix = self._root_prefix
        sizes = {}
        for path, signature in self._signatures.items():
            if self._is_aborted:
                break
            try:
                status = os.lstat(root_prefix + path)
            except OSError:
                continue
            if _compute_signature(status) == signature and status.st_size <= MAX_FILE_BYTES and status.st_nlink == 1:
                sizes[path] = status.st_size
        return sizes

    def _stat_paths(self, paths: list[bytes], inventory: _Inventory) -> set[bytes]:
        """Add the files and symlinks among `paths` to `inventory`, and return the directories."""
        root_prefix = self._root_prefix
        present_paths = inventory.present_paths
        directories = set()

        @cache
        def is_real_directory(path: bytes) -> bool:
            if not path:
                return True
            return is_real_directory(get_parent_path(path)) and not os.path.islink(root_prefix + path)  # noqa: PTH114

        for path in paths:
            if self._is_aborted:
                raise DeepctxError("the scan was aborted")
            if path in present_paths or not is_real_directory(get_parent_path(path)):
                continue  # the index repeats a path during a merge, and keeps paths under what is now a symlink
            if path in inventory.unchanged_sizes:
                present_paths.add(path)
                inventory.total_bytes += inventory.unchanged_sizes[path]
                continue
            try:
                status = os.lstat(root_prefix + path)
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError:
                present_paths.add(path)  # inaccessible is not deleted
                continue
            mode = status.st_mode
            if stat.S_ISDIR(mode):
                directories.add(path)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                present_paths.add(path)
                if status.st_nlink > 1:
                    self._hard_linked_paths.add(path)
                if status.st_size <= MAX_FILE_BYTES:
                    inventory.total_bytes += status.st_size
                signature = _compute_signature(status)
                if signature != self._signatures.get(path):
                    inventory.stale_files.append(_StaleFile(path, signature, status))
        return directories

    def _update_store(
        self, store: MirrorStore, inventory: _Inventory, attribution: Attribution | None, started_at_ns: int
    ) -> list[FileTransition]:
        unlisted_paths = inventory.examined_paths - inventory.present_paths
        self._stat_paths(list(unlisted_paths), inventory)  # a file that is now ignored was not deleted
        collector = None
        if attribution:
            collector = TransitionCollector(store, attribution, self._last_scan)
        for file in inventory.stale_files:
            if self._is_aborted:
                break
            content = self._read_file(file)
            digest = f"unsaved:{file.signature}" if content is None else compute_digest(content)
            version = FileVersion(digest, file.status.st_mode)
            if collector:
                collector.add_write(file.path, file.status, version, content)
            signature = file.signature
            if started_at_ns - file.status.st_ctime_ns < _TIMESTAMP_GRANULARITY_NS:
                signature = UNTRUSTED_SIGNATURE
            store.put_file(file.path, signature, version, content)
            self._signatures[file.path] = signature
        for path in unlisted_paths:
            if collector and path not in inventory.present_paths:
                collector.add_deletion(path)
            store.remove_file(path)
            del self._signatures[path]
        return collector.list_transitions() if collector else []

    def _read_file(self, file: _StaleFile) -> bytes | None:
        try:
            return read_content(self._root_prefix + file.path, file.status, MAX_FILE_BYTES)
        except OSError:
            return None


def _compute_signature(status: os.stat_result) -> int:
    """The hash of a tuple of integers is the same in every process."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_mode))
