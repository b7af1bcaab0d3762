"""A repository's branch and dirty state, read so that its configuration cannot make git run a program."""

from pathlib import Path

from msgspec import Struct

from deepctx.util.git import find_repository_root
from deepctx.util.git_runner import SAFE_SETTINGS, run_git

TIMEOUT_SECONDS = 0.5  # for each git command; the first request waits for them


class GitStatus(Struct, frozen=True):
    """What the model is told about the repository."""

    branch: str
    changed_count: int | None  # modified and untracked paths; None if counting them is too slow or unsafe


def read_git_status(directory: Path) -> GitStatus | None:
    """Return None outside a repository, or if git fails. Blocks."""
    if find_repository_root(directory) is None:
        return None
    keys = run_git(directory, "config", "--list", "--name-only", "--null", timeout_seconds=TIMEOUT_SECONDS)
    if keys.status != "succeeded":
        return None
    filter_keys = [key for key in keys.text.split("\0") if key.startswith("filter.")]
    if any("=" in key for key in filter_keys):  # `-c` cannot disable such a filter
        return _read_branch(directory)
    settings = SAFE_SETTINGS | dict.fromkeys(filter_keys, "")
    options = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all", "-z"]
    report = run_git(directory, "status", *options, timeout_seconds=TIMEOUT_SECONDS, settings=settings)
    if report.status != "succeeded":
        return _read_branch(directory)
    records = report.text.split("\0")[:-1]
    branch = report.text.partition("# branch.head ")[2].partition("\0")[0]
    return GitStatus(branch, sum(1 for record in records if not record.startswith("#")))


def _read_branch(directory: Path) -> GitStatus | None:
    branch = run_git(directory, "symbolic-ref", "--short", "HEAD", timeout_seconds=TIMEOUT_SECONDS).text.strip()
    return GitStatus(branch, None) if branch else None
