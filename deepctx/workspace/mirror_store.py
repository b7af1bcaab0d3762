"""The database that holds the last seen version of each file of a project. It is a cache: deleting it loses no undo."""

import os
import sqlite3
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from deepctx.session.entries import FileVersion
from deepctx.util.file_rewrite import try_lock
from deepctx.util.files import PRIVATE_FILE_MODE, create_private_directory
from deepctx.util.secret_files import MAX_SECRET_FILE_BYTES, is_secret_path
from deepctx.workspace.snapshots import compute_digest

MAX_IDLE_STORES_BYTES = 2 << 30
MAX_IDLE_SECONDS = 30 * 24 * 3600
UNTRUSTED_SIGNATURE = -1  # `hash` never returns it, so the next scan reads the file again

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, signature INT, digest TEXT, mode INT, content BLOB);
CREATE INDEX IF NOT EXISTS signatures ON files (path, signature);
CREATE TABLE IF NOT EXISTS last_scan (started_at_ns INT, ignored_paths BLOB);
"""


class ScanRecord(Struct, frozen=True):
    """What the next scan needs to know of the one that last updated the store."""

    started_at_ns: int = 0
    ignored_paths: frozenset[bytes] = frozenset()


class MirrorStore:
    """One process owns a store. A second process in the same project gets a store of its own."""

    def __init__(self, directory: Path, root: Path) -> None:
        """Open or create the store of the project `root` in `directory`, and evict other projects' stores."""
        self._lock_file = _lock_free_store(create_private_directory(directory), compute_digest(bytes(root)))
        self._path = Path(self._lock_file.name)
        self._path.touch()
        _evict_idle_stores(directory)
        self._database = self._open_database()
        self._secret_contents: dict[bytes, bytes] = {}

    def load_signatures(self) -> dict[bytes, int]:
        """Return the signature of each stored path. Call this first: it creates the tables."""
        try:
            return self._read_signatures()
        except sqlite3.DatabaseError:  # damaged, so start again
            self._database.close()
            self._path.write_bytes(b"")
            self._database = self._open_database()
            return self._read_signatures()

    def load_last_scan(self) -> ScanRecord:
        """Return the record of the last `commit`, or an empty one."""
        row = self._database.execute("SELECT started_at_ns, ignored_paths FROM last_scan").fetchone()
        if row is None:
            return ScanRecord()
        started_at_ns, ignored_paths = row
        return ScanRecord(started_at_ns, frozenset(ignored_paths.split(b"\0")))

    def get_version(self, path: bytes) -> FileVersion:
        """Return the stored version of `path`, which is the absent one if there is none."""
        row = self._database.execute("SELECT digest, mode FROM files WHERE path = ?", (path,)).fetchone()
        return FileVersion(*row or ())

    def get_content(self, path: bytes) -> bytes | None:
        """Return the stored content of `path`, or None if it was too large or unreadable."""
        if path in self._secret_contents:
            return self._secret_contents[path]
        row = self._database.execute("SELECT content FROM files WHERE path = ?", (path,)).fetchone()
        return row[0] if row else None

    def put_file(self, path: bytes, signature: int, version: FileVersion, content: bytes | None) -> None:
        """Add or replace `path`. The content of a secrets file is kept in memory only."""
        self._secret_contents.pop(path, None)
        if content and len(content) <= MAX_SECRET_FILE_BYTES and is_secret_path(os.fsdecode(path)):
            self._secret_contents[path] = content
            content = None
            signature = UNTRUSTED_SIGNATURE
        row = (path, signature, version.digest, version.mode, content)
        self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)

    def remove_file(self, path: bytes) -> None:
        """Forget `path`."""
        self._secret_contents.pop(path, None)
        self._database.execute("DELETE FROM files WHERE path = ?", (path,))

    def commit(self, scan: ScanRecord) -> None:
        """Make the changes of `scan` available to the next process."""
        row = (scan.started_at_ns, b"\0".join(scan.ignored_paths))
        self._database.execute("REPLACE INTO last_scan (rowid, started_at_ns, ignored_paths) VALUES (1, ?, ?)", row)
        self._database.commit()

    def close(self, *, delete: bool = False) -> None:
        """Release the store. Uncommitted changes are discarded."""
        self._database.close()
        if delete:
            self._path.unlink(missing_ok=True)
        self._lock_file.close()

    def _open_database(self) -> sqlite3.Connection:
        # On macOS, SQLite's own locks would conflict with the one that is already held.
        return sqlite3.connect(f"{self._path.as_uri()}?nolock=1", uri=True, check_same_thread=False)

    def _read_signatures(self) -> dict[bytes, int]:
        self._database.executescript(_SCHEMA)
        return dict(self._database.execute("SELECT path, signature FROM files"))


def _lock_free_store(directory: Path, project_key: str) -> BinaryIO:
    for index in count():
        path = directory / f"{project_key}-{index}.sqlite"
        path.touch(PRIVATE_FILE_MODE)
        file = path.open("rb")
        if try_lock(file.fileno()):
            break
        file.close()
    return file


def _evict_idle_stores(directory: Path) -> None:
    """Delete the stores that no process holds, if they are old or exceed the total size. The newest are kept."""
    total_bytes = 0
    with suppress(OSError):  # another process is evicting too
        for path in sorted(directory.glob("*.sqlite"), key=os.path.getmtime, reverse=True):
            with path.open("rb") as file:
                if not try_lock(file.fileno()):
                    continue
                status = path.stat()
                total_bytes += status.st_size
                if total_bytes > MAX_IDLE_STORES_BYTES or time.time() - status.st_mtime > MAX_IDLE_SECONDS:
                    path.unlink()
                    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
