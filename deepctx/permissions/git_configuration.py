"""Finds the files and directories that decide what git runs in a repository."""

import os
import re
from pathlib import Path

from msgspec import Struct

from deepctx.util.git_runner import read_git_output


class _CacheEntry(Struct, frozen=True):
    control_paths: tuple[Path, ...]
    files: tuple[Path, ...]  # every configuration file that git reads, includes too
    modification_times: tuple[int | None, ...]  # of `files`


class GitConfigurationCache:
    """Runs `git config` once for each repository, and again only after a configuration file has changed."""

    def __init__(self) -> None:
        self._entries: dict[Path, _CacheEntry] = {}

    def get_control_paths(self, repository: Path) -> tuple[Path, ...]:
        """Return the repository's hooks directories, `core.hooksPath` included, and its configuration files."""
        entry = self._entries.get(repository)
        if entry is None or entry.modification_times != _get_modification_times(entry.files):
            entry = _read_git_configuration(repository)
            self._entries[repository] = entry
        return entry.control_paths


def _read_git_configuration(repository: Path) -> _CacheEntry:
    """Ask git, which alone knows how includes, worktrees and submodules combine."""
    home = Path.home()
    files = {repository / ".git/config", home / ".gitconfig", home / ".config/git/config"}
    hooks_directories = {repository / ".git/hooks"}
    fields = read_git_output(repository, "config", "--list", "--show-origin", "--null").split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        if not origin.startswith("file:"):
            continue
        file = repository / origin.removeprefix("file:")
        files.add(file)
        key, _, value = setting.partition("\n")
        value = os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        if key == "core.hookspath" and value:
            hooks_directories.add(repository / value)
        elif re.fullmatch(r"include(?:if\..*)?\.path", key) and value:
            files.add(file.parent / value)  # it may not exist yet
    ordered_files = tuple(files)
    return _CacheEntry((*hooks_directories, *files), ordered_files, _get_modification_times(ordered_files))


def _get_modification_times(paths: tuple[Path, ...]) -> tuple[int | None, ...]:
    times: list[int | None] = []
    for path in paths:
        try:
            times.append(path.stat().st_mtime_ns)
        except OSError:
            times.append(None)
    return tuple(times)
