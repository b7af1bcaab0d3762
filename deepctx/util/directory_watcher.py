"""Learning from Linux's inotify which entries of a large tree have changed, so that the rest need no `stat` call.

The kernel queues an event before the system call that caused it returns, so no earlier change is missing from a read.
"""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from select import select

from inotify_simple import Event, INotify, flags

_ENTRY_MASK = (
    flags.ATTRIB | flags.MOVED_FROM | flags.MOVED_TO | flags.CREATE | flags.DELETE | flags.ONLYDIR | flags.DONT_FOLLOW
)
_CONTENT_MASK = _ENTRY_MASK | flags.MODIFY | flags.CLOSE_WRITE  # a write through `mmap` causes only the latter

# Other file systems, such as NFS, FUSE and a virtual machine's shares, can change without an event.
_LOCAL_FILE_SYSTEM_TYPES = frozendict(
    ext4=0xEF53, xfs=0x58465342, btrfs=0x9123683E, zfs=0x2FC12FC1, f2fs=0xF2F52010, tmpfs=0x1021994, overlay=0x794C7630
)
_STATFS_FIELD_COUNT = 32  # more than `struct statfs` has; the first is the type
_MOUNT_TABLE_PATH = Path("/proc/self/mounts")
_WATCH_LIMIT_PATH = Path("/proc/sys/fs/inotify/max_user_watches")
_WATCH_LIMIT_FRACTION = 1 / 8  # the user's editor and build tools draw on the same limit


class DirectoryWatcher:
    """Watches `root` and the directories that are added. If one cannot be watched, all later changes are unknown."""

    def __init__(self, root: bytes, *, includes_content: bool) -> None:
        """Without `includes_content`, a write to an existing file is not reported."""
        self._root = root
        self._mask = _CONTENT_MASK if includes_content else _ENTRY_MASK
        self._directories: dict[int, bytes] = {}
        self._has_unknown_changes = True
        self._inotify: INotify | None = None
        if sys.platform != "linux":
            return
        with suppress(OSError):  # the user may have no inotify instance left
            self._max_watch_count = int(_WATCH_LIMIT_PATH.read_text()) * _WATCH_LIMIT_FRACTION
            self._mount_table = _MOUNT_TABLE_PATH.open("rb", buffering=0)
            self._inotify = INotify()
        self.add_directory(root)

    @property
    def is_active(self) -> bool:
        """False once the watcher has failed or was closed."""
        return self._inotify is not None

    def add_directory(self, directory: bytes) -> None:
        """Watch the entries of `directory`. If it was not watched before, the next `read_changes` returns None."""
        if self._inotify is None:
            return
        try:
            watch_id = self._inotify.add_watch(directory, self._mask)
        except FileNotFoundError, NotADirectoryError:
            self._has_unknown_changes = True
        except OSError:
            self.close()
        else:
            self._register_watch(watch_id, directory)

    def read_changes(self) -> set[bytes] | None:
        """Return the paths of the files that changed since the last call, or None if anything may have changed.

        None also stands for any change to a subdirectory itself. The caller must then add the directories again.
        """
        self.add_directory(self._root)  # an ancestor may have been replaced
        if self._inotify is None:
            return None
        paths = self._collect_paths(self._inotify.read(timeout=0))
        _, _, changed_mount_tables = select([], [], [self._mount_table], 0)
        is_unknown = self._has_unknown_changes or changed_mount_tables
        self._has_unknown_changes = False
        return None if is_unknown else paths

    def close(self) -> None:
        """Release the watches."""
        if self._inotify is not None:
            self._mount_table.close()
            self._inotify.close()
            self._inotify = None

    def _register_watch(self, watch_id: int, directory: bytes) -> None:
        if self._directories.get(watch_id) == directory:
            return
        self._has_unknown_changes = True
        self._directories[watch_id] = directory
        if len(self._directories) > self._max_watch_count or not _is_on_local_file_system(directory):
            self.close()

    def _collect_paths(self, events: list[Event]) -> set[bytes]:
        paths = set()
        for event in events:
            if event.name and not event.mask & flags.ISDIR:
                paths.add(self._directories[event.wd] + b"/" + os.fsencode(event.name))
            else:  # a directory changed, or the queue overflowed
                self._has_unknown_changes = True
            if event.mask & flags.IGNORED:  # the watch has ended
                self._directories.pop(event.wd, None)
        return paths


def _is_on_local_file_system(directory: bytes) -> bool:
    fields = (ctypes.c_ulong * _STATFS_FIELD_COUNT)()
    return _load_c_library().statfs(directory, fields) == 0 and fields[0] in _LOCAL_FILE_SYSTEM_TYPES.values()


@cache
def _load_c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
