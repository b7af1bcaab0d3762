"""Asks git about a repository, without letting the repository's configuration run a program."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from deepctx.util.git_runner import read_git_output

MAX_CHECKED_SUBMODULES = 50

# Settings that make a command that only reads run a program, or fetch missing objects from a remote.
_PROGRAM_SETTING = re.compile(
    r"""core\.(?:fsmonitor|alternaterefscommand) | diff\.(?:external|submodule|.*\.(?:command|textconv))
      | filter\..* | merge\..*\.driver | gpg\.(?:.*\.)?program | hook\..* | trailer\..*\.(?:cmd|command)
      | log\.diffmerges | extensions\.partialclone | remote\..*\.(?:promisor|partialclonefilter)""",
    re.VERBOSE | re.DOTALL,
)
_INDEX_HOOK = "hooks/post-index-change"  # `git status` and `git diff` refresh the index
_SUBMODULE_RECORD = re.compile(r"\x00160000 [^\t]*\t([^\0]*)")


def find_configured_program(directory: Path) -> str | None:
    """Name the setting or hook through which the repository at `directory`, or a submodule, can run a program."""
    pending = [directory]
    for _ in range(MAX_CHECKED_SUBMODULES + 1):
        repository = pending.pop()
        if name := _find_own_program(repository):
            return name
        pending += _list_submodules(repository)
        if not pending:
            return None
    return f"more than {MAX_CHECKED_SUBMODULES} submodules, too many to check"


def list_tracked_files(directory: Path) -> list[str]:
    """Return the absolute path of each file in the index of the repository that contains `directory`."""
    names = _list_files(directory, "--", ":/")
    return [os.path.normpath(f"{directory}/{name}") for name in names]


def find_ignored_file(directory: Path, paths: Iterable[str]) -> str | None:
    """Return the name of an untracked, ignored file or directory at or under one of `paths`."""
    pathspecs = [f":(literal){path}" for path in paths]
    # Without --directory, git would list all of node_modules. With it, a path inside an ignored directory is missed.
    for options in (["--directory", "--no-empty-directory"], []):
        if names := _list_files(directory, "--others", "--ignored", "--exclude-standard", *options, "--", *pathspecs):
            return names[0]
    return None


def _find_own_program(repository: Path) -> str | None:
    fields = read_git_output(repository, "config", "--list", "--show-scope", "--null").split("\0")
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        is_builtin = key == "core.fsmonitor" and value in ("true", "false")
        if scope in ("local", "worktree") and _PROGRAM_SETTING.fullmatch(key) and not is_builtin:
            return key
    # The safe settings would replace the repository's `core.hooksPath`, and this query runs no program without them.
    hook = read_git_output(repository, "rev-parse", "--git-path", _INDEX_HOOK, settings={}).removesuffix("\n")
    if hook and (repository / hook).exists():
        return _INDEX_HOOK
    return None


def _list_submodules(repository: Path) -> list[Path]:
    listing = read_git_output(repository, "ls-files", "-z", "--stage", "--", ":/")
    paths = [repository / name for name in _SUBMODULE_RECORD.findall(f"\0{listing}")]
    return [path for path in paths if (path / ".git").exists()]


def _list_files(directory: Path, *arguments: str) -> list[str]:
    return read_git_output(directory, "ls-files", "-z", *arguments).split("\0")[:-1]
