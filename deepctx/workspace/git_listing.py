"""Listing the files that git would not ignore, with or without a repository. No repository is written to."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from select import select

from msgspec import Struct

from deepctx.util.errors import DeepctxError
from deepctx.util.files import create_private_directory
from deepctx.util.git import find_repository_root
from deepctx.util.git_runner import build_git_command, build_git_environment

MAX_FILE_COUNT = 200_000
TIMEOUT_SECONDS = 10.0

_READ_BYTES = 1 << 20


class WorkspaceListing(Struct, frozen=True):
    """Paths relative to the listed directory."""

    paths: list[bytes]  # a submodule or a nested repository is one path; tracked files are listed even if deleted
    ignored_paths: list[bytes]  # an ignored directory is one path


def list_directory(directory: Path, empty_repository: Path) -> WorkspaceListing:
    """List `directory` as its repository sees it, or by its ignore files alone if no repository covers it.

    `empty_repository` is a private path at which a git directory is created for the second case.
    """
    environment = {name: value for name, value in build_git_environment().items() if not _selects_repository(name)}
    if find_repository_root(directory):
        listing = _run_listing(directory, environment)
        if listing and listing.paths:  # none if the repository ignores the whole directory
            return listing
    _create_empty_repository(empty_repository)
    listing = _run_listing(directory, environment | {"GIT_DIR": str(empty_repository), "GIT_WORK_TREE": "."})
    if listing is None:
        raise DeepctxError(f"`git ls-files` failed in {directory}")
    return listing


def check_file_count(file_count: int) -> None:
    """Raise DeepctxError if `file_count` exceeds the limit."""
    if file_count > MAX_FILE_COUNT:
        raise DeepctxError(f"the project has more than {MAX_FILE_COUNT:,} files that git does not ignore")


def get_parent_path(path: bytes) -> bytes:
    """Return the directory of a listed path, which is empty at the top. `Path` is too slow for a whole listing."""
    return path.rpartition(b"/")[0]


def _selects_repository(variable_name: str) -> bool:
    return variable_name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def _create_empty_repository(path: Path) -> None:
    if not (path / "HEAD").is_file():
        create_private_directory(path / "objects")
        create_private_directory(path / "refs")
        (path / "HEAD").write_text("ref: refs/heads/main\n")


def _run_listing(directory: Path, environment: dict[str, str]) -> WorkspaceListing | None:
    """Run the two listings concurrently. Return None if git reports an error."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with ExitStack() as stack:
        processes = []
        for options in (("--cached", "--others"), ("--others", "--ignored", "--directory")):
            process = stack.enter_context(_start_git(options, directory, environment))
            stack.callback(process.kill)
            processes.append(process)
        paths, ignored_paths = [_read_paths(process, deadline) for process in processes]
        if any(process.wait() for process in processes):
            return None
    # git also names a directory that is not ignored itself, if all its entries are.
    parents = {get_parent_path(path) for path in ignored_paths}
    return WorkspaceListing(paths, [path for path in ignored_paths if path not in parents])


def _start_git(options: tuple[str, ...], directory: Path, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            build_git_command("ls-files", "-z", "--exclude-standard", *options),
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl+C must not end the scan that follows an interrupted command
        )
    except FileNotFoundError as error:
        if error.filename == "git":
            raise DeepctxError("git is not installed") from None
        raise


def _read_paths(process: subprocess.Popen[bytes], deadline: float) -> list[bytes]:
    assert process.stdout
    descriptor = process.stdout.fileno()
    output = bytearray()
    path_count = 0
    while True:
        is_readable, _, _ = select([descriptor], [], [], max(deadline - time.monotonic(), 0))
        if not is_readable:
            raise DeepctxError(f"listing the project's files takes more than {TIMEOUT_SECONDS:g} s")
        chunk = os.read(descriptor, _READ_BYTES)
        if not chunk:
            return bytes(output).replace(b"/\0", b"\0").split(b"\0")[:-1]
        output += chunk
        path_count += chunk.count(b"\0")
        check_file_count(path_count)
