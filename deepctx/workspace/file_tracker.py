"""Which lines of which version of a file the model has seen.

This is derived from the session log alone, so it holds after a resume, a fork or a rewind. A version is identified by
its content digest, so timestamps are irrelevant.
"""

import threading
from collections import ChainMap
from collections.abc import MutableMapping
from typing import NamedTuple

from deepctx.session import entries
from deepctx.session.history import build_rewound_predicate
from deepctx.session.session import Session
from deepctx.util.line_numbers import RANGE_FOOTER

# A set of lines is a bit mask, in which bit 0 is line 1.
_ALL_LINES = -1


class _FileVersion(NamedTuple):
    name: str
    digest: str


class _Observation(NamedTuple):
    entry_id: int
    access: entries.FileAccess


class FileTracker:
    """An index of one session's log, which is brought up to date on each query."""

    def __init__(self, session: Session) -> None:
        """Read nothing yet: most sessions never overwrite a file."""
        self._session = session
        self._lock = threading.Lock()  # queries run in worker threads
        self._rewind_count = 0
        self._clear_state()

    def find_unseen_lines(self, name: str, digest: str, line_count: int) -> range:
        """Return the smallest range of line numbers that covers all unseen lines. It is empty if there are none."""
        with self._lock:
            self._index_new_entries()
            # The model made the calls of this step before it saw any of their results, so reads do not count yet.
            seen_lines = ChainMap({}, self._seen_lines)
            for observation in self._pending:
                if observation.access.action != "read":
                    _apply_access(seen_lines, observation.access)
            unseen = _build_mask(line_count) & ~seen_lines.get(_FileVersion(name, digest), 0)
        if not unseen:
            return range(0)
        lowest_bit = unseen & -unseen
        return range(lowest_bit.bit_length(), unseen.bit_length() + 1)

    def has_seen_other_version(self, name: str, digest: str) -> bool:
        """Return whether the file has changed since the model saw it, as of the last `find_unseen_lines`."""
        with self._lock:
            return any(version.name == name and version.digest != digest for version in self._seen_lines)

    def find_encoding(self, name: str) -> str:
        """Return the codec in which the file was last read or changed. It is empty for UTF-8."""
        with self._lock:
            self._index_new_entries()
            return self._encodings.get(name, "")

    def _clear_state(self) -> None:
        self._encodings: dict[str, str] = {}
        self._seen_lines: dict[_FileVersion, int] = {}
        self._pending: list[_Observation] = []  # logged after the model's last message
        self._last_indexed_id = 0

    def _index_new_entries(self) -> None:
        session = self._session
        rewind_count = len(list(session.iter_entries(entries.Rewind, entries.RewindUndo)))
        if rewind_count != self._rewind_count:
            self._rewind_count = rewind_count
            self._clear_state()
        is_rewound = build_rewound_predicate(session)
        for entry_id in range(self._last_indexed_id + 1, session.last_id + 1):
            if entry_id in session and not is_rewound(entry_id):
                self._index_entry(session.read_entry(entry_id))
            self._last_indexed_id = entry_id

    def _index_entry(self, entry: entries.AnyEntry) -> None:
        match entry:
            case entries.ToolResult():
                for access in entry.file_accesses:
                    if access.after:
                        self._pending.append(_Observation(entry.id, access))
                        self._encodings[access.path] = access.encoding
            case entries.UserMessage():
                for attachment in entry.attachments:
                    if attachment.digest:
                        self._pending.append(_Observation(entry.id, _convert_attachment(attachment)))
            case entries.Pruning() | entries.Compaction():
                # A message that was cut to fit the window before it was ever sent has not been seen whole.
                trimmed_ids = {trim.id for trim in entry.trims}
                self._pending = [
                    observation
                    for observation in self._pending
                    if observation.entry_id not in trimmed_ids or observation.access.action != "read"
                ]
            case entries.AssistantMessage():
                for observation in self._pending:
                    _apply_access(self._seen_lines, observation.access)
                self._pending = []


def _convert_attachment(attachment: entries.Attachment) -> entries.FileAccess:
    """Return the read that shows the same lines as `attachment`."""
    hunks: tuple[entries.Hunk, ...] = ()
    if footer := RANGE_FOOTER.search(attachment.text):
        first_line = int(footer["first_line"])
        line_count = int(footer["last_line"]) - first_line + 1
        hunks = (entries.Hunk(first_line, line_count, line_count),)
    return entries.FileAccess(attachment.path, "read", hunks, after=attachment.digest)


def _apply_access(seen_lines: MutableMapping[_FileVersion, int], access: entries.FileAccess) -> None:
    if access.action == "write" or not access.hunks:
        lines = _ALL_LINES
    elif access.action == "read":
        lines = 0
        for hunk in access.hunks:
            lines |= _build_mask(hunk.added) << (hunk.line - 1)
    else:
        lines = seen_lines.get(_FileVersion(access.path, access.before), 0)
        for hunk in access.hunks:
            lines = _apply_edit_hunk(lines, hunk)
    version = _FileVersion(access.path, access.after)
    seen_lines[version] = seen_lines.get(version, 0) | lines


def _apply_edit_hunk(lines: int, hunk: entries.Hunk) -> int:
    """Move `lines` past an edit. An edit may quote only part of a line, so it does not make an unseen line seen."""
    start = hunk.line - 1
    removed_mask = _build_mask(hunk.removed)
    is_hunk_seen = (lines >> start) & removed_mask == removed_mask
    before = lines & _build_mask(start)
    added = _build_mask(hunk.added) if is_hunk_seen else 0
    after = lines >> (start + hunk.removed)
    return before | (added << start) | (after << (start + hunk.added))


def _build_mask(line_count: int) -> int:
    return (1 << line_count) - 1
