"""Finds the secrets files, control files and denied paths of a directory tree before each sandboxed command."""

import os
import re
import threading
import time
from contextlib import suppress

from msgspec import Struct

from deepctx.permissions.control_files import CONTROL_PATH
from deepctx.util.errors import ToolError
from deepctx.util.secret_files import SKIPPED_DIRECTORIES, TIMESTAMP_GRANULARITY_NS, is_secret_path
lazy from deepctx.util.directory_watcher import DirectoryWatcher

MAX_SCANNED_DIRECTORIES = 200_000
MIN_WATCHED_DIRECTORIES = 1000  # a smaller tree is scanned in a few milliseconds
_MAX_CACHED_QUERIES = 4
_ANY_CHILD = "/\0"  # a name that only a wildcard matches


class ScanQuery(Struct, frozen=True):
    """A tree to scan, and the compiled deny rules that apply to it."""

    root: str
    read_patterns: tuple[re.Pattern[str], ...]
    write_patterns: tuple[re.Pattern[str], ...]
    is_search: bool  # a search must skip the secrets files of dependencies too, and it writes nothing


class ScanResult(Struct):
    """Absolute paths, of which only the last component can be a symlink."""

    hidden: list[str] = []
    protected: list[str] = []


class _Listing(ScanResult):
    subdirectories: list[str] = []
    is_protected: bool = False  # then only its symlinks are listed in `protected`, for their targets
    is_dependency: bool = False  # such as node_modules, where only deny rules count: packages need their *.pem files
    change_time: int | None = None  # None if the listing must not be reused


class ProjectScanner:
    """Caches the scan of each query. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._trees: dict[ScanQuery, _CachedTree] = {}

    def scan_tree(self, query: ScanQuery) -> ScanResult:
        """Return the restricted paths under `query.root`. Raise ToolError beyond MAX_SCANNED_DIRECTORIES."""
        with self._lock:
            if query not in self._trees:
                if len(self._trees) == _MAX_CACHED_QUERIES:
                    self._trees.pop(next(iter(self._trees))).close()
                self._trees[query] = _CachedTree(query)
            try:
                return self._trees[query].scan()
            except BaseException:  # the watcher's events are consumed, so the cached result must not be used again
                self._trees.pop(query).close()
                raise

    def close(self) -> None:
        """Release the watchers."""
        with self._lock:
            while self._trees:
                self._trees.popitem()[1].close()


class _CachedTree:
    """An unchanged directory costs one `stat` call, and none while a watcher reports no change in the whole tree."""

    def __init__(self, query: ScanQuery) -> None:
        self._query = query
        self._listings: dict[str, _Listing] = {}
        self._result = ScanResult()
        self._watcher: DirectoryWatcher | None = None

    def scan(self) -> ScanResult:
        changed_paths = self._watcher.read_changes() if self._watcher else None
        if changed_paths == set():
            return self._result
        self._walk_tree()
        if self._watcher is None and len(self._listings) >= MIN_WATCHED_DIRECTORIES:
            self._watcher = DirectoryWatcher(os.fsencode(self._query.root), includes_content=False)
        if self._watcher and changed_paths is None:
            for directory in self._listings:
                self._watcher.add_directory(os.fsencode(directory))
        return self._result

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _walk_tree(self) -> None:
        query = self._query
        result = ScanResult()
        listings: dict[str, _Listing] = {}
        pending = [query.root]
        while pending:
            if len(listings) == MAX_SCANNED_DIRECTORIES:
                raise ToolError(
                    f"Cannot sandbox the command: {query.root} has over {MAX_SCANNED_DIRECTORIES:,} directories."
                )
            directory = pending.pop()
            listing = _refresh_listing(query, directory, self._listings.get(directory))
            listings[directory] = listing
            result.hidden += listing.hidden
            result.protected += listing.protected
            pending += listing.subdirectories
        self._listings = listings
        self._result = result


def _refresh_listing(query: ScanQuery, directory: str, cached: _Listing | None) -> _Listing:
    try:
        change_time = os.lstat(directory).st_ctime_ns
        if cached and cached.change_time == change_time:
            return cached
        return _list_directory(query, directory, change_time)
    except FileNotFoundError, NotADirectoryError:  # removed since its parent was listed
        return _Listing()
    except PermissionError:  # its content is unknown, and a command could make it readable with chmod
        return _Listing(hidden=[directory])


def _list_directory(query: ScanQuery, directory: str, change_time: int) -> _Listing:
    listing = _Listing()
    if abs(time.time_ns() - change_time) > TIMESTAMP_GRANULARITY_NS:
        listing.change_time = change_time
    listing.is_dependency = not SKIPPED_DIRECTORIES.isdisjoint(directory.removeprefix(query.root).split("/"))
    listing.is_protected = _is_protected(query, listing, directory + _ANY_CHILD)
    with os.scandir(directory) as entries:
        for entry in entries:
            _classify_entry(query, entry, listing)
    return listing


def _classify_entry(query: ScanQuery, entry: os.DirEntry[str], listing: _Listing) -> None:
    # A directory is classified by its content: a virtual environment may be named `.env`.
    path = entry.path + _ANY_CHILD if _is_directory(entry) else entry.path
    if (not listing.is_protected or entry.is_symlink()) and _is_protected(query, listing, path):
        listing.protected.append(entry.path)
    if _is_hidden(query, listing, path):
        listing.hidden.append(entry.path)
    elif entry.is_dir(follow_symlinks=False) and entry.name != ".git":
        needs_dependencies = query.is_search or query.read_patterns or query.write_patterns
        if needs_dependencies or entry.name not in SKIPPED_DIRECTORIES:
            listing.subdirectories.append(entry.path)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a symlink loop, or a target that cannot be searched
        return entry.is_dir()
    return False


def _is_protected(query: ScanQuery, listing: _Listing, path: str) -> bool:
    if query.is_search:
        return False
    name = path.removeprefix(query.root).replace(f"/.github{_ANY_CHILD}", "/.github")
    if not listing.is_dependency and CONTROL_PATH.search(name):
        return True
    return _matches_any(query.write_patterns, path)


def _is_hidden(query: ScanQuery, listing: _Listing, path: str) -> bool:
    if (query.is_search or not listing.is_dependency) and is_secret_path(path.removeprefix(query.root)):
        return True
    return _matches_any(query.read_patterns, path)


def _matches_any(patterns: tuple[re.Pattern[str], ...], path: str) -> bool:
    return any(pattern.match(path) for pattern in patterns)
