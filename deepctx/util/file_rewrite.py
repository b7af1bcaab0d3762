"""Changing files that belong to the user: under a lock, and without losing links or metadata."""

import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deepctx.util.errors import DeepctxError
from deepctx.util.files import PRIVATE_FILE_MODE, sync_descriptor, translate_write_errors

LOCK_TIMEOUT_SECONDS = 10.0
_LOCK_POLL_SECONDS = 0.002
_DEFAULT_FILE_MODE = 0o666  # the kernel applies the umask or the directory's default ACL


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an advisory lock on the regular file at `path`, if there is one. Waiting blocks the thread.

    The lock is on the inode, so it also excludes processes that use another hard link or another DEEPCTX_HOME.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while path.is_file():
        with path.open("rb") as file:
            # The previous holder may have renamed a new file over the one that was opened.
            if try_lock(file.fileno()) and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return
        if time.monotonic() > deadline:
            raise DeepctxError(f"{path} is still locked by another process after {LOCK_TIMEOUT_SECONDS:g} s.")
        time.sleep(_LOCK_POLL_SECONDS)
    yield


def create_file(path: Path, data: bytes, mode: int | None = None) -> None:
    """Create a file and its parent directories with `mode` or the default. Fail if the file already exists."""
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _create_temporary_file(path, _DEFAULT_FILE_MODE if mode is None else PRIVATE_FILE_MODE) as temporary_path:
            temporary_path.write_bytes(data)
            if mode is not None:
                temporary_path.chmod(mode)
            try:
                path.hardlink_to(temporary_path)  # unlike a rename, this never replaces a file
            except OSError:
                if path.exists():
                    raise
                temporary_path.replace(path)  # the file system has no hard links


def rewrite_file(path: Path, data: bytes) -> None:
    """Replace the content of a file, and keep its hard links, owner, mode, ACL and extended attributes.

    The change is one atomic rename if a new inode is indistinguishable from the old one, and is made in place if not.
    """
    with translate_write_errors(path):
        if not _replace_by_rename(path, data):
            _overwrite_in_place(path, data)


def try_lock(descriptor: int) -> bool:
    """Take an exclusive advisory lock without waiting. Return False if another holder has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # the file system has no locks
    return True


@contextmanager
def _create_temporary_file(sibling: Path, mode: int) -> Iterator[Path]:
    path = sibling.with_name(f".{os.urandom(6).hex()}.tmp")
    path.touch(mode, exist_ok=False)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _replace_by_rename(path: Path, data: bytes) -> bool:
    """Return False, with nothing changed, if a rename would lose something or is not permitted."""
    status = path.stat()
    # On macOS, Python cannot list extended attributes or ACLs.
    if status.st_nlink > 1 or not hasattr(os, "listxattr") or not os.access(path.parent, os.W_OK):
        return False
    with _create_temporary_file(path, PRIVATE_FILE_MODE) as temporary_path, temporary_path.open("wb") as file:
        new_status = temporary_path.stat()
        if (new_status.st_uid, new_status.st_gid) != (status.st_uid, status.st_gid):
            return False
        if _read_attributes(temporary_path) != _read_attributes(path):
            return False
        file.write(data)
        file.flush()
        temporary_path.chmod(stat.S_IMODE(status.st_mode))
        sync_descriptor(file.fileno())
        try:
            temporary_path.replace(path)
        except OSError:
            return False  # such as a bind mount of this one file
    return True


def _read_attributes(path: Path) -> dict[str, bytes]:
    """Return the extended attributes, which on Linux include the ACL."""
    try:
        names = os.listxattr(path)
    except OSError:
        return {}  # the file system has none
    return {name: os.getxattr(path, name) for name in names}


def _overwrite_in_place(path: Path, data: bytes) -> None:
    status = path.stat()
    with path.open("r+b", buffering=0) as file:
        original = file.readall()
        try:
            # Extend the file first, so that a full disk fails before any existing byte has changed.
            _write_at(file.fileno(), data[len(original) :], len(original))
            _write_at(file.fileno(), data[: len(original)], 0)
            file.truncate(len(data))
            sync_descriptor(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(len(original))
                _write_at(file.fileno(), original, 0)
            raise
    if path.stat().st_mode != status.st_mode:
        with suppress(PermissionError):
            path.chmod(stat.S_IMODE(status.st_mode))  # a write clears the setuid and setgid bits


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    remaining = memoryview(data)
    while remaining:
        written = os.pwrite(descriptor, remaining, offset)
        remaining = remaining[written:]
        offset += written
