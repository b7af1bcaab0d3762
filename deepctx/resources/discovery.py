"""Finds resource files, whose names people write in any letter case."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from deepctx.util.git import list_project_directories

MAX_RESOURCE_BYTES = 1024 * 1024
MAX_DIRECTORY_DEPTH = 4

# Raises DeepctxError for a file of the project that must not be sent to the model.
type PathValidator = Callable[[Path], None]


def find_case_insensitive(directory: Path, *relative_paths: str) -> Iterator[Path]:
    """Yield the entries under `directory` that match each of `relative_paths` in turn, ignoring letter case."""
    names = list_directory(directory)
    for relative_path in relative_paths:
        first_component, _, remainder = relative_path.lower().partition("/")
        for name in names:
            if name.lower() != first_component:
                continue
            if remainder:
                yield from find_case_insensitive(directory / name, remainder)
            else:
                yield directory / name


def find_project_directories(cwd: Path, relative_paths: Iterable[str]) -> Iterator[Path]:
    """Yield each match of `relative_paths` in `cwd`, then in its ancestors up to the repository root."""
    for directory in reversed(list_project_directories(cwd)):
        yield from find_case_insensitive(directory, *relative_paths)


def find_files(directory: Path, max_depth: int) -> Iterator[Path]:
    """Yield the files under `directory` in sorted order, without hidden ones. `max_depth` ends symlink cycles."""
    for name in list_directory(directory):
        if name.startswith("."):
            continue
        path = directory / name
        if is_markdown_file(path) or not os.path.isdir(path):  # noqa: PTH112 (it never raises)
            yield path
        elif max_depth > 1:
            yield from find_files(path, max_depth - 1)


def find_markdown_files(directory: Path) -> Iterator[Path]:
    """Yield the `.md` files among those of `find_files`."""
    return filter(is_markdown_file, find_files(directory, MAX_DIRECTORY_DEPTH))


def is_markdown_file(path: Path) -> bool:
    """Return whether the name ends in `.md`, in any letter case."""
    return path.suffix.lower() == ".md"


def list_directory(directory: Path) -> list[str]:
    """Return the sorted entry names, or an empty list if `directory` cannot be listed."""
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208 (a Path for each entry is slow in a large directory)
    except OSError:
        return []
