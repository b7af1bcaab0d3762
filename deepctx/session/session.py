"""A session: its log, and the directory that holds its checkpoints, saved output and snapshots."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Self, cast, overload
lazy import shutil

from msgspec.structs import replace

from deepctx.session.checkpoints import CHECKPOINTS_DIRECTORY, write_checkpoint_file
from deepctx.session.codec import FORMAT_VERSION, UnknownEntry, encode_entry
from deepctx.session.entries import (
    AnyEntry,
    Compaction,
    DirectoryChange,
    Header,
    Pin,
    Prefix,
    Rename,
    SummaryRevision,
    UserMessage,
)
from deepctx.session.index import MAX_TITLE_CHARS, SessionInfo, SessionStore, load_session_info
from deepctx.session.log import LOG_FILE_NAME, LogFile
from deepctx.util.clock import Clock
from deepctx.util.directory_id import find_directory, get_directory_id
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.files import create_private_directory, translate_write_errors
from deepctx.util.redaction import Redactor
from deepctx.util.text import sanitize_text, truncate_line

SUBAGENTS_DIRECTORY = "agents"

_UNINHERITED_TYPES = (Header, DirectoryChange, Rename)
# These bring in text outside a tool call, so no search for secrets has preceded them.
_SECRET_SEARCH_TYPES = (UserMessage, Pin, Rename, Compaction, SummaryRevision)


class Session:
    """One conversation's entries, kept in memory until the first user message so that an unused session leaves no file.

    Only one thread may append, but any may read.
    """

    def __init__(self, store: SessionStore, session_id: str, cwd: Path, clock: Clock) -> None:
        """Use `create` or `open` instead."""
        self.store = store
        self.id = session_id
        self.directory = store.root / session_id
        self.cwd = cwd
        self.redactor = Redactor(cwd=cwd)
        self.warnings: tuple[str, ...] = ()  # the problems found when the session was opened
        self.last_id = 0
        self.parent: Session | None = None  # of a sub-agent's session
        self._clock = clock
        self._log: LogFile | None = None
        self._buffered_entries: dict[int, AnyEntry] = {}
        self._new_warnings: list[str] = []
        self._directory_id = ""
        # Deferred so that a session that is only read is not changed.
        self._deferred_header: Header | None = None
        self._deferred_prefix: Prefix | None = None
        self._is_relocation_deferred = False

    @classmethod
    def create(cls, cwd: Path, clock: Clock, store: SessionStore | None = None) -> Self:
        """Start an empty session for the project at `cwd`."""
        session = cls(store or SessionStore(), _generate_id(), cwd, clock)
        session._directory_id = get_directory_id(cwd)
        session.append(session._build_header())
        return session

    @classmethod
    def open(cls, session_id: str, clock: Clock, store: SessionStore | None = None, cwd: Path | None = None) -> Self:
        """Lock and index a stored session. Raise DeepctxError if it is open elsewhere or has a newer format.

        If its project directory was renamed, it continues there. If that directory is gone, it continues in `cwd`.
        """
        store = store or SessionStore()
        log = LogFile.open(store.get_session_directory(session_id) / LOG_FILE_NAME)
        session = cls._from_log(log, store, clock)
        session._follow_moved_directory(cwd)
        return session

    @classmethod
    def open_read_only(cls, session_id: str, store: SessionStore) -> Self:
        """Index the entries that a stored session has now, even if it is open elsewhere. It needs no `close`."""
        log = LogFile.open_read_only(store.get_session_directory(session_id) / LOG_FILE_NAME)
        return cls._from_log(log, store, Clock())

    @classmethod
    def _from_log(cls, log: LogFile, store: SessionStore, clock: Clock) -> Self:
        session = cls(store, log.path.parent.name, Path(), clock)
        session._log = log
        session.last_id = log.last_id
        session.warnings = tuple(log.pop_warnings())
        session._load_header()
        return session

    @property
    def subagent_store(self) -> SessionStore:
        """The sessions of this session's sub-agents."""
        return SessionStore(self.directory / SUBAGENTS_DIRECTORY)

    @property
    def is_persisted(self) -> bool:
        """Whether the session has a log on disk."""
        return self._log is not None

    def append[EntryT: AnyEntry](self, entry: EntryT) -> EntryT:
        """Log `entry`, and return it with its id and time, redacted. On DeepctxError, it was not logged."""
        # A prefix that is only buffered is built again after the first user message.
        if isinstance(entry, _SECRET_SEARCH_TYPES) or (self.is_persisted and isinstance(entry, Prefix)):
            self.redactor.refresh()
        self._restore_deleted_log()
        if self._deferred_header and isinstance(entry, Prefix):
            # Opening a session rebuilds its prefix. Writing that would upgrade a format 1 log that is only read.
            self._deferred_prefix = replace(entry, id=self.last_id + 2, at=self._clock.now())  # after the header
            return cast(EntryT, encode_entry(self._deferred_prefix, self.redactor).entry)
        self._write_deferred_entries()
        if self._is_relocation_deferred and isinstance(entry, UserMessage):
            self.relocate(self.cwd)
        return cast(EntryT, self._append_new(entry))

    @overload
    def iter_entries(self) -> Iterator[AnyEntry]: ...
    @overload
    def iter_entries[EntryT: AnyEntry](self, *entry_types: type[EntryT]) -> Iterator[EntryT]: ...
    def iter_entries(self, *entry_types: type) -> Iterator[AnyEntry]:
        """Decode the entries logged so far, one at a time. With `entry_types`, the others are not read."""
        if self._log is None:
            entries = self._buffered_entries.values()
            return iter([entry for entry in entries if not entry_types or isinstance(entry, entry_types)])
        locations = self._log.locations.copy().items()  # another thread may be appending
        if entry_types:
            entry_ids = [entry_id for entry_id, location in locations if location.entry_type in entry_types]
        else:
            entry_ids = [entry_id for entry_id, location in locations if location.entry_type is not UnknownEntry]
        return map(self._log.read_entry, entry_ids)

    def __contains__(self, entry_id: int) -> bool:
        if self._log is None:
            return entry_id in self._buffered_entries
        location = self._log.locations.get(entry_id)
        return location is not None and location.entry_type is not UnknownEntry

    def read_entry(self, entry_id: int) -> AnyEntry:
        """Return one entry, or raise UsageError if there is none with that id."""
        if entry_id not in self:
            raise UsageError(f"This session has no entry {entry_id}.")
        return self._log.read_entry(entry_id) if self._log else self._buffered_entries[entry_id]

    def pop_warnings(self) -> list[str]:
        """Return the storage problems that the user must be told of, since the last call."""
        warnings = self._new_warnings + (self._log.pop_warnings() if self._log else [])
        self._new_warnings = []
        return warnings

    def ensure_subdirectory(self, name: str) -> Path:
        """Return a private directory inside the session's, creating it if needed."""
        with translate_write_errors(self.directory / name):
            return create_private_directory(self.directory / name)

    def write_checkpoint(self, number: int, title: str, summary: str) -> Path:
        """Write the Markdown file of checkpoint `number`, redacted. It is on disk when this returns."""
        title = self.redactor.redact(sanitize_text(title)).strip()
        summary = self.redactor.redact(sanitize_text(summary)).strip()
        return write_checkpoint_file(self.ensure_subdirectory(CHECKPOINTS_DIRECTORY), number, title, summary)

    def find_moved_directory(self) -> Path | None:
        """Return the present path of the project directory, if it was renamed and can be found."""
        return find_directory(self._directory_id, self.cwd)

    def relocate(self, cwd: Path) -> DirectoryChange:
        """Continue the session in the project directory `cwd`."""
        entry = self.append(DirectoryChange(cwd=str(cwd), directory_id=get_directory_id(cwd)))
        self._set_cwd(cwd)
        self._is_relocation_deferred = False
        return entry

    def fork(self, through: int | None = None) -> Session:
        """Return a new, unnamed session with copies of the entries up to the id `through`, under the same ids."""
        fork = self._create_related(self.store, forked_from=self.id)
        self._restore_deleted_log()
        try:
            self._copy_entries(fork, through or self.last_id)
            if fork.is_persisted:
                self._copy_files(fork)
        except BaseException:
            shutil.rmtree(fork.directory, ignore_errors=True)
            raise
        return fork

    def create_successor(self) -> Session:
        """Return an empty session whose ids follow this one's, so that an id names one entry in either."""
        successor = self._create_related(self.store)
        successor.last_id = self.last_id
        return successor

    def create_child(self) -> Session:
        """Start the session of a sub-agent."""
        child = self._create_related(self.subagent_store)
        child.parent = self
        return child

    def sync(self) -> None:
        """Flush the log to its device. Failures are reported through `pop_warnings`."""
        if self._log is None:
            return
        try:
            self._restore_deleted_log()
        except DeepctxError as error:
            self._new_warnings.append(str(error))
        self._log.sync()

    def close(self) -> None:
        """Let another process open the session. Its entries can still be read."""
        if self._log:
            self.sync()
            self._update_info()
            self._log.close()

    def _create_related(self, store: SessionStore, forked_from: str = "") -> Session:
        """Start a session in the same project. It shares the redactor, so that a mask means the same in both."""
        session = Session(store, _generate_id(), self.cwd, self._clock)
        session.redactor = self.redactor
        session._directory_id = self._directory_id
        session.append(session._build_header(forked_from))
        return session

    def _build_header(self, forked_from: str = "") -> Header:
        return Header(
            format=FORMAT_VERSION,
            cwd=str(self.cwd),
            forked_from=forked_from,
            directory_id=self._directory_id,
            salt=self.redactor.salt,
        )

    def _load_header(self) -> None:
        info = self._update_info()
        headers = list(self.iter_entries(Header))
        locations: list[Header | DirectoryChange] = [*headers, *self.iter_entries(DirectoryChange)]
        latest = max(locations, key=lambda entry: entry.id) if locations else info
        self.cwd = Path(latest.cwd).absolute()
        self._directory_id = latest.directory_id or get_directory_id(self.cwd)
        salt = headers[-1].salt if headers else ""
        self.redactor = Redactor(salt=salt, cwd=self.cwd)
        if not salt:
            self._deferred_header = self._build_header(info.forked_from)
        if not headers:
            self.warnings += (f"The log has lost its header, so the session continues in {self.cwd}.",)

    def _follow_moved_directory(self, fallback: Path | None) -> None:
        previous = self.cwd
        if moved := self.find_moved_directory():
            self.warnings += (
                f"The project directory was moved from {previous} to {moved}. The session continues there.",
            )
        elif fallback and not previous.is_dir():
            moved = fallback
            self.warnings += (f"The project directory {previous} no longer exists. The session continues in {moved}.",)
        else:
            return
        self._set_cwd(moved)
        self._is_relocation_deferred = True

    def _set_cwd(self, cwd: Path) -> None:
        self.cwd = cwd
        self._directory_id = get_directory_id(cwd)
        self.redactor.set_cwd(cwd)

    def _update_info(self) -> SessionInfo:
        try:
            return load_session_info(str(self.directory), (self.directory / LOG_FILE_NAME).stat().st_size)
        except OSError:
            return SessionInfo(self.id)

    def _write_deferred_entries(self) -> None:
        if self._deferred_header:
            self._append_new(self._deferred_header)
            self._deferred_header = None
        if self._deferred_prefix:
            self._write_entry(self._deferred_prefix)
            self._deferred_prefix = None

    def _append_new(self, entry: AnyEntry) -> AnyEntry:
        return self._write_entry(replace(entry, id=self.last_id + 1, at=self._clock.now()))

    def _write_entry(self, entry: AnyEntry) -> AnyEntry:
        entry, line = encode_entry(entry, self.redactor)
        if self._log:
            self._log.append(entry.id, type(entry), line)
            if isinstance(entry, Compaction):
                self._log.sync()
        elif isinstance(entry, UserMessage):
            self._create_log([*self._buffered_entries.values(), entry])
        else:
            self._buffered_entries[entry.id] = entry
        self.last_id = max(self.last_id, entry.id)
        return entry

    def _create_log(self, entries: list[AnyEntry]) -> LogFile:
        log = LogFile.create(self.directory / LOG_FILE_NAME)
        try:
            for entry in entries:
                log.append(entry.id, type(entry), encode_entry(entry, self.redactor).line)
        except DeepctxError:
            with suppress(OSError):
                log.path.unlink()
                self.directory.rmdir()
            raise
        self._log = log
        self._buffered_entries = {}
        self._update_info()
        return log

    def _restore_deleted_log(self) -> None:
        if not (self._log and self._log.restore_if_deleted()):
            return
        self._new_warnings.append(
            f"{self._log.path} was deleted or replaced while the session was open, and has been restored in full. "
            "Saved output and the file copies for /rewind cannot be restored if they were deleted too."
        )
        with suppress(DeepctxError):  # the log has the summaries too
            self._write_all_checkpoints()

    def _copy_entries(self, fork: Session, last_id: int) -> None:
        """Copy records byte for byte, which keeps the entry types and fields that a later version added."""
        if self._log is None or not any(message.id <= last_id for message in self.iter_entries(UserMessage)):
            for entry in self.iter_entries():
                if entry.id <= last_id and not isinstance(entry, _UNINHERITED_TYPES):
                    fork._write_entry(entry)
            return
        fork_log = fork._create_log(list(fork.iter_entries()))
        for entry_id, location in self._log.locations.items():
            if entry_id <= last_id and location.entry_type not in _UNINHERITED_TYPES:
                fork_log.append(entry_id, location.entry_type, self._log.read_line(entry_id))
        fork.last_id = fork_log.last_id

    def _copy_files(self, fork: Session) -> None:
        with translate_write_errors(fork.directory):
            for path in self.directory.iterdir():
                if path.is_dir() and path.name != CHECKPOINTS_DIRECTORY:
                    shutil.copytree(path, fork.directory / path.name, copy_function=_link_or_copy)
        fork._write_all_checkpoints()

    def _write_all_checkpoints(self) -> None:
        numbers_by_id = {}
        for compaction in self.iter_entries(Compaction):
            numbers_by_id[compaction.id] = compaction.number
            self.write_checkpoint(compaction.number, compaction.title, compaction.summary)
        for revision in self.iter_entries(SummaryRevision):
            if revision.target in numbers_by_id:
                self.write_checkpoint(numbers_by_id[revision.target], revision.title, revision.summary)


def rename_session(session_id: str, name: str, store: SessionStore | None = None) -> None:
    """Name a session that is not open."""
    with closing(Session.open(session_id, Clock(), store)) as session:
        session.append(Rename(name=truncate_line(name, MAX_TITLE_CHARS)))


def _generate_id() -> str:
    return os.urandom(6).hex()


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
