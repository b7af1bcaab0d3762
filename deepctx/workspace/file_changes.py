"""The net effect of the agent's changes on each file, as diffs."""

import re
import stat

from msgspec import Struct
from msgspec.structs import replace

from deepctx.session.entries import FileVersion, ToolResult
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.secret_files import is_secret_path
from deepctx.workspace.change_history import (
    CHANGED_BY_OTHERS,
    LoggedChange,
    find_original_version,
    find_problem,
    is_same_version,
    load_change_history,
)
from deepctx.workspace.diff import UnifiedDiff, build_unified_diff
from deepctx.workspace.snapshots import load_snapshot, read_disk_state
from deepctx.workspace.text_files import UTF_8, split_lines

MAX_DIFFED_FILE_BYTES = 8 << 20
MAX_DIFFED_FILE_COUNT = 1000
TOO_MANY_FILES = f"not compared: more than {MAX_DIFFED_FILE_COUNT:,} files changed"

_FILE_HEADER = r"(?m:^--- .*\n\+\+\+ .*\n(?=@@))"
_NO_DIFF = UnifiedDiff("", 0, 0)


class FileChange(Struct, frozen=True):
    """One file in `/diff`. The field names are keys of the JSON output."""

    path: str
    diff: str = ""  # unified; a line that starts with "#" describes what hunks cannot
    added: int = 0
    removed: int = 0
    created: bool = False
    note: str = ""  # why `diff` is not the file's net change
    deleted: bool = False


def list_changed_paths(session: Session, after_id: int, through_id: int | None = None) -> list[str]:
    """Return the files that the agent changed in a range of the log, without reading them."""
    return list(load_change_history(session, after_id, through_id).changes_by_path)


def list_file_changes(session: Session, after_id: int = 0) -> list[FileChange]:
    """Return the net change to each file. For a file that others have changed too, return only the agent's changes."""
    file_changes: list[FileChange] = []
    changes_by_path = load_change_history(session, after_id).changes_by_path
    secret_paths = _find_secret_paths(changes_by_path)
    for name, changes in changes_by_path.items():
        if problem := find_problem(changes):
            file_changes.append(FileChange(name, note=problem))
        elif len(file_changes) < MAX_DIFFED_FILE_COUNT:
            if file_change := _compare_with_disk(session, name, changes):
                file_changes.append(_hide_content(file_change) if name in secret_paths else file_change)
        elif not is_same_version(changes[0].transition.before, changes[-1].transition.after):
            file_changes.append(FileChange(name, note=TOO_MANY_FILES))
    return file_changes


def _find_secret_paths(changes_by_path: dict[str, list[LoggedChange]]) -> set[str]:
    """Return the secrets files, and the files that one of them was renamed to."""
    paths = set(filter(is_secret_path, changes_by_path))
    digests = {change.transition.before.digest for path in paths for change in changes_by_path[path]} - {""}
    for path, changes in changes_by_path.items():
        if any(change.transition.after.digest in digests for change in changes):
            paths.add(path)
    return paths


def _hide_content(change: FileChange) -> FileChange:
    return replace(change, diff=f"# {change.path} holds secrets, so its content is not shown\n")


def _compare_with_disk(session: Session, name: str, changes: list[LoggedChange]) -> FileChange | None:
    current = read_disk_state(session, name)
    initial = changes[0].transition.before
    if current.version and is_same_version(current.version, initial):
        return None
    base = current.version and find_original_version(current.version, changes)
    diff = None
    note = ""
    # If the two are equal, no change is in effect by digest, though a rewind may have left one in the file.
    if current.version and base and base != current.version:
        encoding = next((change.encoding for change in reversed(changes) if change.encoding), UTF_8)
        diff = _diff_versions(session, name, base, current.version, encoding, current.content)
    else:
        note = CHANGED_BY_OTHERS
    diff = diff or _concatenate_diffs(session, changes)
    is_deleted = current.version == FileVersion() and not note
    return FileChange(name, diff.text, diff.added_count, diff.removed_count, not initial.digest, note, is_deleted)


def _diff_versions(
    session: Session, name: str, old: FileVersion, new: FileVersion, encoding: str, new_content: bytes | None = None
) -> UnifiedDiff | None:
    """Return None if a snapshot is missing."""
    try:
        old_content = _load_content(session, old)
        if new_content is None:
            new_content = _load_content(session, new)
    except DeepctxError:
        return None
    remarks = ""
    if old.mode and new.mode and old.mode != new.mode:
        remarks = f"# {name} changed mode from {stat.filemode(old.mode)} to {stat.filemode(new.mode)}\n"
    if old.digest == new.digest:
        return UnifiedDiff(remarks, 0, 0)
    if stat.S_ISLNK(old.mode) or stat.S_ISLNK(new.mode):
        return UnifiedDiff(remarks + _describe_symlink(session, name, new, new_content), 0, 0)
    if max(len(old_content), len(new_content)) > MAX_DIFFED_FILE_BYTES or _is_binary(
        old_content + new_content, encoding
    ):
        sizes = f"{len(old_content):,} → {len(new_content):,} bytes"
        return UnifiedDiff(f"{remarks}# {name} is binary or too large to compare: {sizes}\n", 0, 0)

    old_lines = _split_for_patch(session, old_content, encoding) if old.digest else None
    diff = build_unified_diff(name, old_lines, _split_for_patch(session, new_content, encoding))
    text = diff.text
    if not new.digest:
        text = text.replace(f"\n+++ b/{name}\n", "\n+++ /dev/null\n", 1)
    return UnifiedDiff(remarks + text, diff.added_count, diff.removed_count)


def _load_content(session: Session, version: FileVersion) -> bytes:
    return load_snapshot(session, version.digest) if version.digest else b""


def _describe_symlink(session: Session, name: str, version: FileVersion, content: bytes) -> str:
    if stat.S_ISLNK(version.mode):
        return f"# {name} is now a symlink to {session.redactor.redact(content.decode(errors='replace'))}\n"
    return f"# {name} is no longer a symlink\n"


def _is_binary(content: bytes, encoding: str) -> bool:
    return encoding == UTF_8 and b"\0" in content


def _split_for_patch(session: Session, content: bytes, encoding: str) -> list[str]:
    """Keep each CR and mark a missing final newline, so that `git apply` accepts the diff."""
    text = session.redactor.redact(content.decode(encoding, "replace"))
    lines = split_lines(text)
    if lines and not text.endswith("\n"):
        lines[-1] += "\n\\ No newline at end of file"
    return lines


def _concatenate_diffs(session: Session, changes: list[LoggedChange]) -> UnifiedDiff:
    """Join the diffs of the changes that are in effect, or of all changes if they were all rewound."""
    active_changes = [change for change in changes if not change.is_rewound] or changes
    diffs = [_get_own_diff(session, change) for change in active_changes]
    added_count = sum(diff.added_count for diff in diffs)
    removed_count = sum(diff.removed_count for diff in diffs)
    return UnifiedDiff("".join(diff.text for diff in diffs), added_count, removed_count)


def _get_own_diff(session: Session, change: LoggedChange) -> UnifiedDiff:
    transition = change.transition
    if not change.result_id:
        return _diff_versions(session, transition.path, transition.before, transition.after, UTF_8) or _NO_DIFF
    result = session.read_entry(change.result_id)
    assert isinstance(result, ToolResult)
    text = session.redactor.redact(_select_file_diff(result.diff, transition.path)).rstrip("\n") + "\n"
    signs = [line[:1] for line in re.sub(_FILE_HEADER, "", text).split("\n")]
    return UnifiedDiff(text, signs.count("+"), signs.count("-"))


def _select_file_diff(diff: str, name: str) -> str:
    """One result can hold the diffs of several files."""
    _, *sections = re.split(f"(?={_FILE_HEADER})", diff)
    if len(sections) < 2:
        return diff
    headers = {f"--- a/{name}", f"+++ b/{name}"}
    return "".join(section for section in sections if headers.intersection(section.split("\n", 2)[:2]))
