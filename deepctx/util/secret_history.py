"""Finding the versions of secrets files that git holds, whose values may no longer be on disk."""

import re
from collections.abc import Iterator
from pathlib import Path

from deepctx.util.git import find_repository_root
from deepctx.util.git_runner import run_git
from deepctx.util.secret_files import MAX_SECRET_FILE_BYTES, MAX_SECRET_FILES, SecretFile, decode_file, is_secret_path

MAX_COMMITS = 5000
TIMEOUT_SECONDS = 2  # for each git command; the output up to then is used

_LOG_OPTIONS = (
    "--all", "--reflog", "--root", "--raw", "--no-abbrev", "--no-renames", "--no-color", "--no-show-signature",
    "--diff-merges=first-parent", "--format=", "-z", f"--max-count={MAX_COMMITS}", "--ignore-missing", "--stdin",
)  # fmt: skip
_CHANGE_RECORD = r":\d+ \d+ (?P<old_id>\w+) (?P<new_id>\w+) \w\0(?P<path>[^\0]+)\0"
_INDEX_RECORD = r"\d+ (?P<blob_id>\w+) \d\t(?P<path>[^\0]+)\0"


class SecretHistoryScanner:
    """Reports each staged or committed version of a repository's secrets files once. Not thread-safe."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._index_hash: int | None = None
        self._scanned_tips: set[str] = set()
        self._reported_blob_ids: set[str] = set()

    def iter_new_versions(self) -> Iterator[SecretFile]:
        """Yield the versions in the index, then those of the commits since the last call, newest first."""
        root = find_repository_root(self._cwd)
        if root is None:
            return
        paths_by_blob_id = self._list_staged_blobs(root) | self._list_committed_blobs(root)
        for blob_id, path in paths_by_blob_id.items():
            if blob_id not in self._reported_blob_ids and len(self._reported_blob_ids) < MAX_SECRET_FILES:
                self._reported_blob_ids.add(blob_id)
                content = run_git(root, "cat-file", "blob", blob_id, timeout_seconds=TIMEOUT_SECONDS).output
                yield SecretFile(path, decode_file(content[:MAX_SECRET_FILE_BYTES]))

    def _list_committed_blobs(self, root: Path) -> dict[str, str]:
        revisions = run_git(root, "rev-parse", "--revs-only", "--all", "HEAD", timeout_seconds=TIMEOUT_SECONDS)
        tips = set(revisions.text.split())
        if tips <= self._scanned_tips:
            return {}
        exclusions = "".join(f"^{tip}\n" for tip in self._scanned_tips)
        log = run_git(root, "log", *_LOG_OPTIONS, timeout_seconds=TIMEOUT_SECONDS, standard_input=exclusions.encode())
        self._scanned_tips |= tips
        return {
            blob_id: change["path"]
            for change in re.finditer(_CHANGE_RECORD, log.text)
            if is_secret_path(change["path"])
            for blob_id in (change["new_id"], change["old_id"])
            if blob_id.strip("0")  # zeros stand for a file that was added or deleted
        }

    def _list_staged_blobs(self, root: Path) -> dict[str, str]:
        listing = run_git(root, "ls-files", "--stage", "-z", timeout_seconds=TIMEOUT_SECONDS)
        if hash(listing.output) == self._index_hash:  # matching each path of a large index takes longer than listing it
            return {}
        self._index_hash = hash(listing.output)
        entries = re.finditer(_INDEX_RECORD, listing.text)
        return {entry["blob_id"]: entry["path"] for entry in entries if is_secret_path(entry["path"])}
