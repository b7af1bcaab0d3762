"""Locating a git repository from its files, because starting git would slow the launch."""

import os
from pathlib import Path


def find_repository_root(path: Path) -> Path | None:
    """Return the nearest directory at or above `path` that has a `.git` entry. In a worktree, that is a file."""
    for directory in (path, *path.parents):
        if os.path.lexists(directory / ".git"):
            return directory
    return None


def list_project_directories(cwd: Path) -> list[Path]:
    """Return the directories from the repository root down to `cwd`, or only `cwd` outside a repository."""
    root = find_repository_root(cwd) or cwd
    depth = len(cwd.parts) - len(root.parts)
    return [*reversed(cwd.parents[:depth]), cwd]
