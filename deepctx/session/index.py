"""Listing, finding and deleting stored sessions, without reading their logs each time."""

import os
import re
from contextlib import suppress
from pathlib import Path
lazy import shutil

import msgspec
from msgspec.structs import replace

from deepctx.session import codec
from deepctx.session.entries import AnyEntry, AssistantMessage, Compaction, DirectoryChange, Header, Rename, UserMessage
from deepctx.session.log import LOG_FILE_NAME, READ_BUFFER_BYTES, acquire_lock
from deepctx.settings.paths import get_data_directory
from deepctx.util.directory_id import get_directory_id
from deepctx.util.errors import DeepctxError, SessionError, UsageError
from deepctx.util.files import translate_write_errors, write_atomically
from deepctx.util.text import sanitize_text, truncate_line

INFO_FILE_NAME = "card.json"
OUTPUTS_DIRECTORY = "outputs"
MAX_TITLE_CHARS = 200

_DELETED_MARKER_NAME = "deleted"
_MAX_LISTED_IDS = 5


class SessionInfo(msgspec.Struct, gc=False):
    """A session's row in a list. It is cached beside the log, and updated from the entries appended since."""

    id: str
    cwd: str = ""
    name: str = ""  # set by the user
    opening: str = ""  # the start of the first user message
    requests: int = 0
    checkpoints: int = 0
    created: float = 0.0
    updated: float = 0.0
    forked_from: str = ""
    size: int = 0  # bytes of the log that have been applied
    directory_id: str = ""
    last_request: str | None = None  # the start of the last user message; None in a card from version 0.1
    last_answer: str = ""  # the start of the answer to it

    @property
    def title(self) -> str:
        """The session's name, or else the start of its first user message."""
        return self.name or self.opening or "(empty)"

    def apply_entry(self, entry: AnyEntry) -> None:
        """Update the fields with the log's next entry."""
        match entry:
            case Rename():
                self.name = entry.name
                return  # renaming does not reorder the list
            case Header():
                self.cwd = entry.cwd
                self.directory_id = entry.directory_id
                self.created = self.created or entry.at
                self.forked_from = entry.forked_from
                if self.updated:
                    return  # nor does upgrading the format
            case DirectoryChange():
                self.cwd = entry.cwd
                self.directory_id = entry.directory_id
            case UserMessage():
                self.requests += 1
                self.opening = self.opening or truncate_line(entry.text, MAX_TITLE_CHARS)
                self.last_request = truncate_line(entry.text, MAX_TITLE_CHARS)
                self.last_answer = ""
            case AssistantMessage(calls=()):
                self.last_answer = truncate_line(entry.text, MAX_TITLE_CHARS)
            case Compaction():
                self.checkpoints += 1
        self.updated = max(self.updated, entry.at)


_decode_info = msgspec.json.Decoder(SessionInfo).decode


class SessionStore(msgspec.Struct, frozen=True):
    """A directory with one subdirectory for each session."""

    root: Path = msgspec.field(default_factory=lambda: get_data_directory() / "sessions")
    resume_command: str = "deepctx --resume"  # followed by an id, it opens a session of this store

    def get_session_directory(self, session_id: str) -> Path:
        """Return the directory of an existing session, or raise UsageError."""
        directory = self.root / session_id
        if not (
            re.fullmatch(r"\w[\w.-]{0,99}", session_id, re.ASCII) and os.access(directory / LOG_FILE_NAME, os.F_OK)
        ):
            raise UsageError(f"There is no session {truncate_line(session_id, 60)}.")
        return directory

    def list_sessions(self, cwd: Path | None) -> list[SessionInfo]:
        """Return the sessions of the project at `cwd`, or all if it is None, the most recently used first."""
        # With thousands of sessions, building Path objects would take most of the time.
        root = str(self.root)
        try:
            session_ids = os.listdir(root)  # noqa: PTH208
        except FileNotFoundError:
            return []
        except OSError as error:
            raise SessionError(f"Cannot list {root}: {error.strerror}.") from error
        sessions = []
        modification_times = {}
        for session_id in session_ids:
            with suppress(OSError):  # not a session, or one that is being deleted
                status = os.stat(f"{root}/{session_id}/{LOG_FILE_NAME}")  # noqa: PTH116
                sessions.append(load_session_info(f"{root}/{session_id}", status.st_size))
                modification_times[session_id] = status.st_mtime_ns
        if cwd is not None:
            sessions = _filter_by_project(sessions, cwd)
        return sorted(sessions, key=lambda info: (info.updated, modification_times[info.id], info.id), reverse=True)

    def find_latest_session(self, cwd: Path) -> str | None:
        """Return the id of the most recently used session of the project at `cwd`."""
        sessions = self.list_sessions(cwd)
        return sessions[0].id if sessions else None

    def find_session(self, query: str, cwd: Path) -> str:
        """Return the id of the one session with this id, name or id prefix, preferring the project at `cwd`."""
        with suppress(UsageError):
            return self.get_session_directory(query).name
        folded_query = query.strip().casefold()
        sessions = self.list_sessions(None) if folded_query else []
        matches = [info for info in sessions if info.name.casefold() == folded_query]
        matches = matches or [info for info in sessions if info.id.startswith(folded_query)]
        matches = _filter_by_project(matches, cwd) or matches
        if len(matches) == 1:
            return matches[0].id
        short_query = truncate_line(query, 60)
        if not matches:
            raise UsageError(f'No session has the id or name "{short_query}". /resume lists them.')
        listed_ids = [info.id for info in matches[:_MAX_LISTED_IDS]]
        if len(matches) > _MAX_LISTED_IDS:
            listed_ids.append("…")
        raise UsageError(
            f'{len(matches):,} sessions match "{short_query}": {", ".join(listed_ids)}. Give one of their ids.'
        )

    def delete_session(self, session_id: str) -> None:
        """Delete a session that is not open.

        A fork's messages name saved output by its path in the parent, so such files stay until no fork has them.
        """
        directory = self.get_session_directory(session_id)
        log_path = directory / LOG_FILE_NAME
        with translate_write_errors(directory):
            with log_path.open("rb") as file:
                acquire_lock(file.fileno(), log_path)
                log_path.replace(directory / _DELETED_MARKER_NAME)  # unlike creating a file, this works on a full disk
                os.truncate(directory / _DELETED_MARKER_NAME, 0)
            self._collect_garbage()

    def _collect_garbage(self) -> None:
        forks = [info for info in self.list_sessions(None) if info.forked_from]
        shared_names = {path.name for fork in forks for path in (self.root / fork.id).glob(f"{OUTPUTS_DIRECTORY}/*")}
        for marker in list(self.root.glob(f"*/{_DELETED_MARKER_NAME}")):
            if not marker.with_name(LOG_FILE_NAME).exists():
                _delete_unshared_files(marker.parent, shared_names)


def _delete_unshared_files(directory: Path, shared_names: set[str]) -> None:
    outputs = list(directory.glob(f"{OUTPUTS_DIRECTORY}/*"))
    unshared_paths = [path for path in outputs if path.name not in shared_names]
    if len(unshared_paths) == len(outputs):
        shutil.rmtree(directory)
        return
    unshared_paths += [
        path for path in directory.iterdir() if path.name not in (OUTPUTS_DIRECTORY, _DELETED_MARKER_NAME)
    ]
    for path in unshared_paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _filter_by_project(sessions: list[SessionInfo], cwd: Path) -> list[SessionInfo]:
    """Keep the sessions that were recorded in `cwd`, under its present name or an earlier one."""
    if not sessions:
        return []
    path = sanitize_text(str(cwd))
    directory_id = get_directory_id(cwd)
    return [info for info in sessions if info.cwd == path or (directory_id and info.directory_id == directory_id)]


def load_session_info(directory: str, log_size: int) -> SessionInfo:
    """Return the cached info of the session in `directory`, brought up to date with its log."""
    cached = _read_cached_info(directory)
    if cached.size == log_size:
        return cached
    info = replace(cached)
    if cached.size > log_size:  # the log was truncated, and may have lost its header
        info = SessionInfo(cached.id, cached.cwd, updated=cached.updated)
    with Path(directory, LOG_FILE_NAME).open("rb", buffering=READ_BUFFER_BYTES) as file:
        file.seek(info.size)
        for record in codec.scan_records(file):
            if record.entry is None:
                continue
            if not isinstance(record.entry, codec.UnknownEntry):
                info.apply_entry(record.entry)
            info.size = record.offset + record.size
    if info != cached and Path(directory).is_dir():
        with suppress(DeepctxError):  # it is only a cache
            write_atomically(Path(directory, INFO_FILE_NAME), msgspec.json.encode(info), durable=False)
    return info


def _read_cached_info(directory: str) -> SessionInfo:
    session_id = directory.rpartition("/")[2]
    try:
        with open(f"{directory}/{INFO_FILE_NAME}", "rb", buffering=0) as file:  # noqa: PTH123
            info = _decode_info(file.read())
    except (OSError, *codec.DECODE_ERRORS):
        return SessionInfo(session_id)
    if info.requests and info.last_request is None:
        return SessionInfo(session_id, info.cwd)
    info.id = session_id  # the directory may be a copy
    return info
