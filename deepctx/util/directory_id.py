"""Identifying a directory in a way that survives renaming it."""

import os
import struct
from contextlib import suppress
from pathlib import Path
lazy import ctypes

# From statx(2). `os.statx` is missing from Python builds for older C libraries.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_STATX_BTIME_OFFSET = 80


def get_directory_id(path: Path) -> str:
    """Return the inode number and birth time of `path`, or "" if either is unknown.

    The inode number alone would not do: a new directory often gets that of one that was just deleted.
    """
    try:
        status = path.stat()
    except OSError:
        return ""
    birth_time = getattr(status, "st_birthtime", None) or _read_linux_birth_time(path)
    return f"{status.st_ino}:{birth_time}" if birth_time else ""


def find_directory(directory_id: str, previous_path: Path) -> Path | None:
    """Return the new path of a directory that is no longer at `previous_path`.

    It is searched for at and above the process's working directory, which follows a rename, and beside its old path.
    """
    if not directory_id or get_directory_id(previous_path) == directory_id:
        return None
    candidates: list[Path] = []
    with suppress(OSError):
        candidates += [Path.cwd(), *Path.cwd().parents]
    if not previous_path.exists():  # if another directory has taken its place, the user may mean that one
        with suppress(OSError):
            candidates += [path for path in previous_path.parent.iterdir() if not path.is_symlink()]
    return next((path for path in candidates if get_directory_id(path) == directory_id), None)


def _read_linux_birth_time(path: Path) -> str:
    statx = getattr(ctypes.CDLL(None), "statx", None)
    buffer = ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer) != 0:
        return ""
    (available_fields,) = struct.unpack_from("I", buffer)
    if not available_fields & _STATX_BTIME:
        return ""
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _STATX_BTIME_OFFSET)
    return f"{seconds}.{nanoseconds:09}"
