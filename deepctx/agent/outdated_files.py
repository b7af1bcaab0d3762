"""Tells the model when a file in its context has changed on disk, whether a command or the user changed it."""

from itertools import islice
from pathlib import Path

from deepctx.agent.recorder import SessionRecorder
from deepctx.session.entries import Note, ToolResult
lazy from deepctx.tools.working_files import MAX_WORKING_FILE_BYTES
lazy from deepctx.workspace.snapshots import compute_digest, read_content

MAX_WATCHED_FILE_COUNT = 100
OUTDATED_NOTE = "These files have changed on disk, so what earlier calls and attachments show of them is outdated:"

_INSPECTING_TOOLS = frozenset({"read", "grep", "glob"})


class OutdatedFileReporter:
    """Compares digests in the log with the disk. A note, unlike replacing the old copies, keeps the cache."""

    def __init__(self, recorder: SessionRecorder) -> None:
        self._recorder = recorder
        self._checked_versions: dict[str, tuple[object, ...]] = {}  # by path: the known digest and the file's status

    def report_after_step(self) -> None:
        """Call `report_outdated_files`, unless the last step only read or searched, as most do."""
        if not self._has_only_inspected():
            self.report_outdated_files()

    def report_outdated_files(self) -> None:
        """Log a note if any file has changed since the model saw it or was last told. Call only between steps."""
        history = self._recorder.context.history
        if not history.known_digests:
            return
        root = self._recorder.session.cwd
        known_digests = islice(reversed(history.known_digests.items()), MAX_WATCHED_FILE_COUNT)
        versions = {name: (digest, *_read_signature(root / name)) for name, digest in known_digests}
        names = {name for name, version in versions.items() if version != self._checked_versions.get(name)}
        if names:
            dropped_ids = history.activity.dropped_ids
            names &= {name for item in history.items if item.id not in dropped_ids for name in item.shown_paths}
        changed_digests = {}
        for name in sorted(names):
            digest = _read_digest(root / name)
            if digest is not None and digest != history.known_digests[name]:
                changed_digests[name] = digest
                versions[name] = (digest, *versions[name][1:])  # a rewind may restore the previous known digest
        if changed_digests:
            labels = [name if digest else f"{name} (deleted)" for name, digest in changed_digests.items()]
            text = f"{OUTDATED_NOTE} {', '.join(labels)}"
            self._recorder.record(Note(text=text, kind="outdated", digests=changed_digests))
        self._checked_versions = versions

    def _has_only_inspected(self) -> bool:
        for item in reversed(self._recorder.context.items):
            if not (isinstance(item.message, ToolResult) and item.message.name in _INSPECTING_TOOLS):
                return bool(item.calls)
        return False


def _read_signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.lstat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_digest(path: Path) -> str | None:
    """Return "" if the file is gone, and None if it cannot be compared."""
    try:
        content = read_content(path, path.lstat(), MAX_WORKING_FILE_BYTES)
    except FileNotFoundError, NotADirectoryError:
        return ""
    except OSError:
        return None
    return None if content is None else compute_digest(content)
