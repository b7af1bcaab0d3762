"""Recognizing secrets files by name, and finding those of a project."""

import json
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deepctx.util.git import list_project_directories

SECRET_PATH_PATTERN = re.compile(
    r"""(?:^|/)(?:
        \.env(?:rc)? | \.env[.*-](?!(?:.*\.)?(?:example|sample|template|dist)$)[^/]*
      | [^/]+\.(?:env|pem|key|p12|pfx|jks|keystore) | id_(?:rsa|dsa|ecdsa|ed25519)
      | \.(?:netrc|npmrc|pypirc|pgpass|git-credentials) | (?:credentials|secrets)\.(?:json|ya?ml|toml)
      | \.(?:ssh|aws|gnupg)(?:/.*)? | \.kube/config | \.docker/config\.json
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
MAX_SCANNED_DIRECTORIES = 2000
MAX_DIRECTORY_ENTRIES = 2000
MAX_SECRET_FILES = 200
MAX_SECRET_FILE_BYTES = 256 * 1024

# Every secrets file's path contains one of these. The test is much faster than the full pattern.
_PATH_HINT = re.compile(
    r"\.(?:env|pem|key|netrc|npmrc|pypirc|pgpass|git-cred|ssh|aws|kube|docker)|id_|credentials\.|secrets\."
)
SKIPPED_DIRECTORIES = frozenset(
    {".git", ".hg", "node_modules", "site-packages", "__pycache__", ".venv", "venv", ".tox", ".cache", ".mypy_cache"}
)
# Timestamps advance in ticks, so a path that changed this recently can change again and keep its timestamp.
TIMESTAMP_GRANULARITY_NS = 20_000_000


class SecretFile(NamedTuple):
    """The path of a secrets file, with its text or part of it."""

    path: str
    text: str


class _Listing(NamedTuple):
    subdirectories: list[str]
    secret_paths: list[str]


def is_secret_path(path: str) -> bool:
    """Return whether the name at the end of `path` marks a file that may hold credentials."""
    return SECRET_PATH_PATTERN.search(path) is not None


def decode_file(data: bytes) -> str:
    """Return the text of a secrets file in UTF-8, UTF-16 or UTF-32."""
    return data.decode(json.detect_encoding(data), errors="replace")


class SecretFileScanner:
    """Reports each secrets file of a project once, and again whenever it changes. Not thread-safe."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._listings: dict[str, _Listing] = {}
        self._change_times: dict[str, int] = {}
        self._secret_paths: list[str] = []
        self._watched_directories: set[str] = set()
        self._searched_at: float | None = None

    def iter_changed_files(self, max_age_seconds: float) -> Iterator[SecretFile]:
        """Yield the files that are new or changed. An unchanged file or directory costs one `stat` call.

        The directory tree is searched again only if the last search is older than `max_age_seconds`, or if a
        search root or the directory of a secrets file has gained or lost a subdirectory or secrets file.
        """
        if (
            self._searched_at is None
            or time.monotonic() - self._searched_at >= max_age_seconds
            or any(map(self._has_new_listing, self._watched_directories))
        ):
            self._search_tree()
        for path in self._secret_paths:
            if self._record_change(path):
                yield SecretFile(path, _read_secret_file(path))

    def _search_tree(self) -> None:
        """Search breadth first, from `cwd` and each directory above it in its repository."""
        roots = [str(directory) for directory in reversed(list_project_directories(self._cwd))]
        queue = deque(roots)
        queued = set(roots)
        secret_paths: list[str] = []
        while queue:
            listing = self._get_listing(queue.popleft())
            secret_paths += listing.secret_paths
            for subdirectory in listing.subdirectories:
                if len(queued) < MAX_SCANNED_DIRECTORIES and subdirectory not in queued:
                    queued.add(subdirectory)
                    queue.append(subdirectory)
        self._secret_paths = secret_paths[:MAX_SECRET_FILES]
        self._watched_directories = {*roots, *(path.rpartition("/")[0] for path in self._secret_paths)}
        self._searched_at = time.monotonic()

    def _get_listing(self, directory: str) -> _Listing:
        if self._record_change(directory):
            self._listings[directory] = _list_directory(directory)
        return self._listings.get(directory) or _Listing([], [])

    def _has_new_listing(self, directory: str) -> bool:
        previous_listing = self._listings.get(directory)
        return self._get_listing(directory) != previous_listing

    def _record_change(self, path: str) -> bool:
        """Return whether `path` exists and has changed since the last call."""
        try:
            change_time = os.stat(path).st_ctime_ns  # noqa: PTH116 (Path objects would double the cost of a search)
        except OSError:
            return False
        if self._change_times.get(path) == change_time:
            return False
        if abs(time.time_ns() - change_time) > TIMESTAMP_GRANULARITY_NS:
            self._change_times[path] = change_time
        return True


def _list_directory(directory: str) -> _Listing:
    listing = _Listing([], [])
    parent_name = directory.rpartition("/")[2]
    try:
        with os.scandir(directory) as entries:
            for index, entry in enumerate(entries):
                if index == MAX_DIRECTORY_ENTRIES:
                    listing.secret_paths.append(f"{directory}/.env")  # the likeliest of the entries not read
                    break
                relative_path = f"{parent_name}/{entry.name}"
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in SKIPPED_DIRECTORIES:
                        listing.subdirectories.append(entry.path)
                elif _PATH_HINT.search(relative_path.lower()) and is_secret_path(relative_path):
                    listing.secret_paths.append(entry.path)
    except OSError:
        pass  # commands cannot list it either
    return listing


def _read_secret_file(path: str) -> str:
    try:
        # Opening a FIFO would block, and some password managers provide .env as one.
        if not stat.S_ISREG(Path(path).stat().st_mode):
            return ""
        with Path(path).open("rb") as file:
            data = file.read(MAX_SECRET_FILE_BYTES)
    except OSError:
        return ""
    return decode_file(data)
