"""Running git for deepctx's own queries, so that it runs no other program, fetches nothing and takes no lock."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
lazy import subprocess

from msgspec import Struct

from deepctx.util.errors import ToolError

DEFAULT_TIMEOUT_SECONDS = 5
# Diff and filter drivers are named by the repository, so a caller that compares content must handle those itself.
SAFE_SETTINGS = frozendict({"core.fsmonitor": "false", "core.hooksPath": os.devnull})
# In a partial clone, git would otherwise fetch a missing object, through any program that the repository configures.
_SAFE_ENVIRONMENT = frozendict(GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="", GIT_OPTIONAL_LOCKS="0", LC_ALL="C")


class GitTimeoutError(ToolError):
    """A query whose partial output cannot be trusted did not finish."""


class GitResult(Struct, frozen=True):
    """The outcome of one git command. A missing git counts as a failure."""

    status: Literal["succeeded", "failed", "timed_out"]
    output: bytes = b""  # after a timeout, the output up to then

    @property
    def text(self) -> str:
        """The output, decoded like a file name."""
        return os.fsdecode(self.output)


def build_git_command(*arguments: str, settings: Mapping[str, str] = SAFE_SETTINGS) -> list[str]:
    """Return a git command line in which `settings` override all configuration. No key may contain `=`."""
    # Git before 2.31 ignores settings in the environment.
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    return ["git", *options, *arguments]


def build_git_environment() -> dict[str, str]:
    """Return the environment for a command of `build_git_command`."""
    environment = {**os.environ, **_SAFE_ENVIRONMENT}
    environment.pop("GIT_CONFIG", None)  # it would redirect `git config`, but no other command
    return environment


def run_git(
    directory: Path,
    *arguments: str,
    timeout_seconds: float,
    settings: Mapping[str, str] = SAFE_SETTINGS,
    standard_input: bytes = b"",
) -> GitResult:
    """Run git in `directory`, and kill it after `timeout_seconds`. Blocks, and never raises."""
    try:
        process = subprocess.run(
            build_git_command(*arguments, settings=settings),
            cwd=directory,
            env=build_git_environment(),
            input=standard_input,
            capture_output=True,
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired as error:
        return GitResult("timed_out", error.stdout or b"")
    except OSError, ValueError:  # an argument may contain NUL
        return GitResult("failed")
    return GitResult("failed" if process.returncode else "succeeded", process.stdout)


def read_git_output(directory: Path, *arguments: str, settings: Mapping[str, str] = SAFE_SETTINGS) -> str:
    """Return git's whole output, even if it fails. Raise GitTimeoutError, so that no check passes on a part of it."""
    result = run_git(directory, *arguments, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, settings=settings)
    if result.status == "timed_out":
        raise GitTimeoutError(f"`git {arguments[0]}` did not finish in {DEFAULT_TIMEOUT_SECONDS:g} s in {directory}.")
    return result.text
