"""A session's log file: one writer, appends only, and random access by entry id."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from deepctx.session import codec
from deepctx.session.codec import FORMAT_VERSION, FormatField, Record, UnknownEntry
from deepctx.session.entries import AnyEntry
from deepctx.util.errors import DeepctxError, SessionError
from deepctx.util.files import (
    PRIVATE_FILE_MODE,
    create_private_directory,
    open_atomically,
    sync_descriptor,
    sync_directory,
    translate_write_errors,
    write_atomically,
)
from deepctx.util.text import pluralize

LOG_FILE_NAME = "log.jsonl"
READ_BUFFER_BYTES = 256 * 1024


class EntryLocation(NamedTuple):
    """Where an entry is in the file, and its class."""

    offset: int
    size: int
    entry_type: type[AnyEntry | UnknownEntry]


class LogFile:
    """An open, locked log. Closing it releases the lock; entries stay readable for the object's lifetime."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.locations: dict[int, EntryLocation] = {}  # by entry id, in file order
        self.last_id = 0  # the highest id in the file, damaged and unknown records included
        self._descriptor = descriptor
        self._warnings: list[str] = []
        self._read_only_reason = ""
        self._format_field: FormatField | None = None
        self._incomplete_tail_offset: int | None = None
        self._needs_newline = False
        self._needs_sync = False
        self._needs_rewrite = False  # an fsync failed, so the device may lack any part of the file
        self._is_new = False  # the names of the file and its directory have not been flushed
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def create(cls, path: Path) -> Self:
        """Create an empty log and its directory."""
        with translate_write_errors(path):
            create_private_directory(path.parent)
            log = cls(path, os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, PRIVATE_FILE_MODE))
            acquire_lock(log._descriptor, path)
        log._is_new = True
        return log

    @classmethod
    def open(cls, path: Path) -> Self:
        """Index an existing log, read-only if it cannot be written. Raise SessionError if it is locked or too new."""
        with _translate_open_errors(path):
            log = cls._open_file(path)
            try:
                acquire_lock(log._descriptor, path)
                log._build_index()
            except BaseException:
                log.close()
                raise
        return log

    @classmethod
    def open_read_only(cls, path: Path) -> Self:
        """Index a log without its lock, so another writer may hold it. Later entries are not seen."""
        with _translate_open_errors(path):
            log = cls(path, os.open(path, os.O_RDONLY))
            log._read_only_reason = f"{path} was opened read-only."
            log._build_index()
        return log

    @classmethod
    def _open_file(cls, path: Path) -> Self:
        try:
            return cls(path, os.open(path, os.O_RDWR | os.O_APPEND))
        except OSError as error:
            log = cls(path, os.open(path, os.O_RDONLY))
            log._read_only_reason = f"Cannot write {path}: {error.strerror}."
            log._warnings.append(f"{log._read_only_reason} The session can be read and exported, but not continued.")
            return log

    def pop_warnings(self) -> list[str]:
        """Return the problems found since the last call."""
        warnings = self._warnings
        self._warnings = []
        return warnings

    def append(self, entry_id: int, entry_type: type[AnyEntry | UnknownEntry], line: bytes) -> None:
        """Write the whole `line`, or raise DeepctxError and leave the log's entries unchanged."""
        if self._read_only_reason:
            raise SessionError(self._read_only_reason)
        if self._incomplete_tail_offset is not None:
            self._move_tail_aside(self._incomplete_tail_offset)
        try:
            self._upgrade_format()
            end = self._write_all(b"\n" + line if self._needs_newline else line)
        except OSError as error:
            raise SessionError(
                f"Cannot write {self.path}: {error.strerror}. Earlier entries are saved; is the disk full?"
            ) from error
        self._needs_newline = False
        self._needs_sync = True
        self.locations[entry_id] = EntryLocation(end - len(line), len(line), entry_type)
        self.last_id = max(self.last_id, entry_id)

    def read_line(self, entry_id: int) -> bytes:
        """Return an entry's record as it is stored, ending in a newline."""
        location = self.locations[entry_id]
        try:
            line = os.pread(self._descriptor, location.size, location.offset)
        except OSError as error:
            raise SessionError(f"Entry {entry_id} of {self.path} can no longer be read: {error.strerror}.") from error
        return line if line.endswith(b"\n") else line + b"\n"

    def read_entry(self, entry_id: int) -> AnyEntry:
        """Decode an entry of a known type."""
        try:
            return codec.decode_entry(self.read_line(entry_id))
        except codec.DECODE_ERRORS as error:
            raise SessionError(f"Entry {entry_id} of {self.path} can no longer be read: {error}") from error

    def restore_if_deleted(self) -> bool:
        """Write the log again from the open descriptor if `path` no longer refers to it, and return whether it did."""
        if self._read_only_reason:
            return False
        with suppress(OSError):
            if os.path.samestat(self.path.stat(), os.fstat(self._descriptor)):
                return False
        try:
            self._move_replacement_aside()
            self._rewrite_file()
        except DeepctxError as error:
            raise SessionError(f"The session's log was deleted or replaced while it was open. {error}") from error
        return True

    def sync(self) -> None:
        """Flush the log to its device. A failure becomes a warning, because the entries were appended."""
        if self._needs_rewrite:
            with suppress(DeepctxError):  # already reported
                self._rewrite_file()
        elif self._needs_sync:
            try:
                sync_descriptor(self._descriptor)
            except OSError as error:
                self._recover_from_failed_sync(f"Cannot flush {self.path} to disk: {error.strerror}.")
            self._needs_sync = False
        if self._is_new:
            sync_directory(self.path.parent)
            sync_directory(self.path.parent.parent)
            self._is_new = False

    def close(self) -> None:
        """Flush the log and release its lock."""
        if not self._read_only_reason:
            self.sync()
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._read_only_reason = "This session is closed."

    def _recover_from_failed_sync(self, problem: str) -> None:
        # The kernel marks the pages clean after a failure, so a second fsync would succeed without writing them.
        self._needs_rewrite = True
        try:
            self._rewrite_file()
        except DeepctxError:
            self._warnings.append(
                f"{problem} A crash or power failure may lose recent messages; /export saves a copy elsewhere."
            )
        else:
            self._warnings.append(f"{problem} The log was written again, and nothing is lost.")

    def _rewrite_file(self) -> None:
        """Copy the open file to a new one at `path`, and continue in that."""
        with translate_write_errors(self.path), ExitStack() as cleanup:
            with open_atomically(self.path) as file:
                offset = 0
                while block := os.pread(self._descriptor, READ_BUFFER_BYTES, offset):
                    offset += file.write(block)
                descriptor = os.dup(file.fileno())
                cleanup.callback(os.close, descriptor)
                acquire_lock(descriptor, self.path)
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
            os.dup2(descriptor, self._descriptor, inheritable=False)  # atomic for readers in other threads
        self._needs_sync = False
        self._needs_rewrite = False

    def _move_replacement_aside(self) -> None:
        """Keep a file that another program put at `path`, unless another deepctx is writing to it."""
        with translate_write_errors(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            acquire_lock(file.fileno(), self.path)
            self.path.rename(self._build_aside_path(0))

    def _upgrade_format(self) -> None:
        """Raise the header's `format` in place, so that an older version refuses the log instead of damaging it."""
        if self._format_field and self._format_field.version < FORMAT_VERSION:
            with self.path.open("r+b", buffering=0) as file:  # `_descriptor` can only append
                os.pwrite(file.fileno(), str(FORMAT_VERSION).encode(), self._format_field.offset)
            self._format_field = None

    def _write_all(self, data: bytes) -> int:
        """Append `data` and return the file's new size. Truncate a partial write."""
        start = os.lseek(self._descriptor, 0, os.SEEK_END)
        written_size = 0
        try:
            while written_size < len(data):
                written_size += os.write(self._descriptor, data[written_size:])
        except BaseException:
            try:
                os.ftruncate(self._descriptor, start)
            except OSError:
                self._needs_newline = True
            raise
        return start + written_size

    def _build_index(self) -> None:
        damaged_records: list[Record] = []
        entries_end = 0
        with open(self._descriptor, "rb", buffering=READ_BUFFER_BYTES, closefd=False) as file:
            self._check_format(file.readline())
            file.seek(0)
            for record in codec.scan_records(file):
                if self._index_record(record, damaged_records):
                    entries_end = record.offset + record.size
            file_size = file.tell()

        # Whatever follows both the last entry and the last newline is an interrupted write.
        trailing_data = os.pread(self._descriptor, file_size - entries_end, entries_end)
        tail_offset = entries_end + trailing_data.rfind(b"\n") + 1
        self._needs_newline = tail_offset > 0 and os.pread(self._descriptor, 1, tail_offset - 1) != b"\n"
        damaged_records = [record for record in damaged_records if record.offset < tail_offset]
        self.last_id = max([0, *self.locations, *(record.claimed_id for record in damaged_records)])
        if damaged_records:
            self._report_damage(damaged_records)
        if tail_offset < file_size:
            self._handle_incomplete_tail(tail_offset, file_size)

    def _check_format(self, first_line: bytes) -> None:
        self._format_field = codec.find_format_field(first_line)
        if self._format_field and self._format_field.version > FORMAT_VERSION:
            raise SessionError(
                f"Session {self.path.parent.name} has format {self._format_field.version}, and this deepctx reads "
                f"up to {FORMAT_VERSION}. Upgrade deepctx to open it."
            )

    def _index_record(self, record: Record, damaged_records: list[Record]) -> bool:
        """Add `record` to `locations` or to `damaged_records`, and return whether it is intact."""
        entry = record.entry
        if entry and entry.id in self.locations and entry.id > next(reversed(self.locations)):
            # Of two records with the same id, the one that is out of order is the damaged one.
            earlier = self.locations.pop(entry.id)
            damaged_records.append(Record(earlier.offset, earlier.size, None))
        if entry is None or entry.id in self.locations:
            damaged_records.append(record)
            return False
        self.locations[entry.id] = EntryLocation(record.offset, record.size, type(entry))
        return True

    def _report_damage(self, damaged_records: list[Record]) -> None:
        first_offset = damaged_records[0].offset
        preceding_ids = [entry_id for entry_id, location in self.locations.items() if location.offset < first_offset]
        position = f"after entry {preceding_ids[-1]}" if preceding_ids else "at its start"
        size = pluralize(sum(record.size for record in damaged_records), "byte")
        self._warnings.append(
            f"{self.path} is damaged {position}: {size} in total cannot be read and are skipped. "
            "They stay in the file, and every intact entry is kept."
        )

    def _handle_incomplete_tail(self, offset: int, file_size: int) -> None:
        self._incomplete_tail_offset = offset
        warning = (
            f"The log ended in an incomplete record of {pluralize(file_size - offset, 'byte')}, which was set aside"
        )
        if not self._read_only_reason:
            with suppress(DeepctxError):  # the next append tries again
                warning += f" in {self._move_tail_aside(offset)}"
        self._warnings.append(f"{warning}. Every intact entry is kept.")

    def _move_tail_aside(self, offset: int) -> Path:
        aside_path = self._build_aside_path(offset)
        with translate_write_errors(self.path):
            tail_size = os.fstat(self._descriptor).st_size - offset
            write_atomically(aside_path, os.pread(self._descriptor, tail_size, offset))
            os.ftruncate(self._descriptor, offset)
        self._incomplete_tail_offset = None
        return aside_path

    def _build_aside_path(self, offset: int) -> Path:
        return self.path.with_name(f"set-aside-{offset}-{os.urandom(3).hex()}")


def acquire_lock(descriptor: int, path: Path) -> None:
    """Take the writer's lock on the log at `path`, or raise SessionError if another process has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SessionError(f"Session {path.parent.name} is open in another deepctx. Close it there first.") from None


@contextmanager
def _translate_open_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SessionError(f"Cannot open {path}: {error.strerror}.") from error
