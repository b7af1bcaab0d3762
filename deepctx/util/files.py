"""Size-limited reads of the files that users write, and atomic writes."""

import errno
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from deepctx.util.errors import FileWriteError, UsageError

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700

_UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOTSUP)


def read_text(path: Path, limit: int) -> str:
    """Return the file's text with LF line endings and no BOM. Raise UsageError if it exceeds `limit` bytes."""
    text, _ = read_text_with_encoding(path, limit)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text_with_encoding(path: Path, limit: int) -> tuple[str, str]:
    """Return the file's text with its line endings intact, and the encoding that writes it back."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise UsageError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise UsageError(f"{path} is over the limit of {limit:,} bytes.")
        encoding = json.detect_encoding(data)
        return data.decode(encoding), encoding
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line_number}: this is not UTF-8 text. Save the file as UTF-8.") from None


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError into a FileWriteError that names `path`."""
    try:
        yield
    except OSError as error:
        raise FileWriteError(f"Cannot write {path}: {error.strerror}.") from error


def create_private_directory(path: Path) -> Path:
    """Create `path` and its missing parents, each accessible only to the user, and return it."""
    if not path.is_dir():
        create_private_directory(path.parent)
        path.mkdir(mode=PRIVATE_DIRECTORY_MODE, exist_ok=True)
    return path


@contextmanager
def open_atomically(path: Path, *, mode: int = PRIVATE_FILE_MODE, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block succeeds. A `durable` one survives a power failure."""
    temporary_path = path.with_name(f".{os.urandom(6).hex()}.tmp")
    with translate_write_errors(path):
        create_private_directory(path.parent)
        try:
            descriptor = os.open(temporary_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, PRIVATE_FILE_MODE)
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                if mode != PRIVATE_FILE_MODE:
                    os.fchmod(descriptor, mode)
                if durable:
                    sync_descriptor(descriptor)
            temporary_path.replace(path)
        except BaseException:
            temporary_path.unlink(missing_ok=True)
            raise
    if durable:
        sync_directory(path.parent)


def write_atomically(path: Path, data: bytes, *, mode: int = PRIVATE_FILE_MODE, durable: bool = True) -> None:
    """Replace `path` with `data`, so that readers see either the old file or the whole new one."""
    with open_atomically(path, mode=mode, durable=durable) as file:
        file.write(data)


def sync_descriptor(descriptor: int) -> None:
    """Flush a file to its device. Raise OSError unless the file system merely has no `fsync`."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRORS:
            raise


def sync_directory(path: Path) -> None:
    """Flush the names in a directory to its device, if the file system supports that."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
