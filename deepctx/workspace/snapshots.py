"""Versions of files: reading them from the project, and storing them in the session under their content digest."""

import os
import re
import stat
import zlib
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from deepctx.session.entries import FileVersion
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.files import write_atomically

SNAPSHOTS_DIRECTORY = "snapshots"
MAX_COMPARED_FILE_BYTES = 256 << 20


class DiskState(Struct, frozen=True):
    """What is at a path now."""

    version: FileVersion | None  # None for what no tracked change could have left, such as an unreadable file
    content: bytes = b""


def compute_digest(data: bytes) -> str:
    """Return the name that identifies this content in the log and in the snapshot directory."""
    return sha256(data).hexdigest()[:32]


def read_content(path: Path | bytes, status: os.stat_result, max_bytes: int) -> bytes | None:
    """Return a symlink's target or a regular file's bytes. Return None for anything else, or past `max_bytes`."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(bytes(path))  # noqa: PTH115 - `Path` would normalize the target
    if not stat.S_ISREG(status.st_mode) or status.st_size > max_bytes:
        return None
    # The path may have been replaced with a symlink or a FIFO since `status` was taken.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(status.st_size)


def read_disk_state(session: Session, name: str) -> DiskState:
    """Read the path that the log calls `name`. A directory, or a path that leads through a symlink, is absent."""
    path = resolve_logged_path(session, name)
    try:
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode) or path.parent.resolve() != path.parent:
            return DiskState(FileVersion())
        content = read_content(path, status, MAX_COMPARED_FILE_BYTES)
    except FileNotFoundError, NotADirectoryError:
        return DiskState(FileVersion())
    except OSError:
        return DiskState(None)
    if content is None:
        return DiskState(None)
    return DiskState(FileVersion(compute_digest(content), status.st_mode), content)


def resolve_logged_path(session: Session, name: str) -> Path:
    """Return the absolute path of `name`, without following a symlink in it."""
    return session.cwd.resolve() / name


def save_snapshot(session: Session, data: bytes) -> str:
    """Store `data` unless it is already stored, and return its digest."""
    digest = compute_digest(data)
    path = session.ensure_subdirectory(SNAPSHOTS_DIRECTORY) / digest
    if not path.exists():
        write_atomically(path, zlib.compress(data, 1), durable=False)
    return digest


def load_snapshot(session: Session, digest: str) -> bytes:
    """Return the content that has `digest`. Raise DeepctxError if it is missing or fails verification."""
    try:
        if re.fullmatch("[0-9a-f]+", digest):  # it comes from the log, and must not be a path
            data = zlib.decompress((session.directory / SNAPSHOTS_DIRECTORY / digest).read_bytes())
            if compute_digest(data) == digest:
                return data
    except OSError, zlib.error:
        pass
    raise DeepctxError("its earlier copy is missing or damaged")
