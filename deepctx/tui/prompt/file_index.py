"""Path search for `@` mentions, fast enough to run on every key press in a very large repository."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from time import monotonic

from deepctx.util.errors import DeepctxError
lazy from deepctx.workspace.ripgrep import list_files

MAX_MATCHES = 50
_MAX_BLOCK_PATHS = 4000
_MAX_DIRECTORY_ENTRIES = 1000
_INDEX_TTL_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class _PathBlock:
    """A slice of the index. Each string has one lowercase line per path, so that a regex can scan all of them."""

    paths: tuple[str, ...]
    path_lines: str
    name_lines: str


class FileIndex:
    """The files and directories under `cwd` that are not ignored. Directories end in "/"."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._blocks: list[_PathBlock] = []
        self._load_task: asyncio.Task[None] | None = None
        self._expires_at = 0.0

    def refresh_index(self) -> None:
        """Rebuild the index in the background, unless it is fresh or is being rebuilt."""
        if self._load_task is None and monotonic() >= self._expires_at:
            self._load_task = asyncio.create_task(self._load_index())

    def mark_stale(self) -> None:
        """Make the next `refresh_index` rebuild the index."""
        self._expires_at = 0.0

    async def find_matches(self, query: str) -> list[str]:
        """Return the paths that match `query`, best first."""
        if query.startswith(("/", "~", "./", "../")):
            return self._list_directory(query)
        matches = await self._search_index(query.lower())
        if not matches and self._load_task:
            await asyncio.shield(self._load_task)
            matches = await self._search_index(query.lower())
        if not matches:
            matches = self._list_directory(query)  # an ignored file can be mentioned too
        if query and os.path.lexists(self._cwd / query) and f"{query}/" not in matches:
            return [query, *(path for path in matches if path != query)]
        return matches

    async def _load_index(self) -> None:
        try:
            self._blocks = await asyncio.to_thread(lambda: _build_blocks(list_files(self._cwd)))
        except DeepctxError, OSError:  # typing a full path still works
            self._blocks = []
        self._load_task = None
        self._expires_at = monotonic() + _INDEX_TTL_SECONDS

    async def _search_index(self, query: str) -> list[str]:
        """Match by prefix, then by substring. Only if both fail, match the letters of `query` as a subsequence."""
        literal = re.escape(query)
        if matches := await self._match_patterns(f"\n{literal}", f"{literal}.*"):
            return matches
        subsequence = "".join(f"[^\n{re.escape(letter)}]*+{re.escape(letter)}" for letter in query)
        return await self._match_patterns(f"\n{subsequence}")

    async def _match_patterns(self, *patterns: str) -> list[str]:
        matches: dict[str, None] = {}  # an ordered set
        for block_matches in _iter_block_matches(self._blocks, patterns):
            matches.update(dict.fromkeys(islice(block_matches, MAX_MATCHES)))
            if len(matches) >= MAX_MATCHES:
                break
            await asyncio.sleep(0)  # let key presses through
        return list(matches)[:MAX_MATCHES]

    def _list_directory(self, query: str) -> list[str]:
        """Complete `query` from the file system, as a shell does."""
        name_start = query.rfind("/") + 1
        directory = query[:name_start]
        name_prefix = query[name_start:].lower()
        try:
            with os.scandir(self._cwd / Path(directory).expanduser()) as entries:
                matches = (entry for entry in entries if _is_completion(entry.name, name_prefix))
                names = [_format_entry(entry) for entry in islice(matches, _MAX_DIRECTORY_ENTRIES)]
        except OSError, RuntimeError:  # `expanduser` raises RuntimeError for an unknown user
            return []
        return [directory + name for name in sorted(names)[:MAX_MATCHES]]


def _is_completion(name: str, prefix: str) -> bool:
    if not prefix and name.startswith("."):
        return False
    return name.lower().startswith(prefix) and name.isprintable()


def _format_entry(entry: os.DirEntry[str]) -> str:
    return f"{entry.name}/" if entry.is_dir() else entry.name


def _build_blocks(files: Iterable[str]) -> list[_PathBlock]:
    """Index `files` and their directories. Shallow and short paths come first, so the first matches are the best."""
    paths = {path for path in files if path.isprintable()}
    directories = _get_parents(paths)
    while directories:
        paths.update(f"{directory}/" for directory in directories)
        directories = _get_parents(directories)

    # A single sort of all paths would hold the GIL long enough to delay a key press.
    paths_by_rank = defaultdict(list)
    for path in paths:
        rank = (path.startswith("."), path.count("/", 0, -1), len(path))
        paths_by_rank[rank].append(path)
    sorted_paths = [path for rank in sorted(paths_by_rank) for path in sorted(paths_by_rank[rank])]

    blocks = []
    for batch in batched(sorted_paths, _MAX_BLOCK_PATHS, strict=False):
        names = (path[path.rfind("/", 0, -1) + 1 :] for path in batch)
        blocks.append(_PathBlock(batch, _join_lines(batch), _join_lines(names)))
    return blocks


def _get_parents(paths: set[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths} - {""}


def _join_lines(texts: Iterable[str]) -> str:
    return "\n" + "\n".join(texts).lower()


def _iter_block_matches(blocks: list[_PathBlock], patterns: Iterable[str]) -> Iterator[Iterator[str]]:
    """Yield the matches of each block in rank order: for each pattern, first in names, then in whole paths."""
    for pattern in map(re.compile, patterns):
        for block in blocks:
            yield _iter_matching_paths(pattern, block.name_lines, block.paths)
        for block in blocks:
            yield _iter_matching_paths(pattern, block.path_lines, block.paths)


def _iter_matching_paths(pattern: re.Pattern[str], lines: str, paths: tuple[str, ...]) -> Iterator[str]:
    line_number = 0
    position = 0
    for match in pattern.finditer(lines):
        line_number += lines.count("\n", position, match.start() + 1)
        position = match.start() + 1
        yield paths[line_number - 1]
