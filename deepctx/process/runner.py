"""How a command line becomes a process. A sandbox is another implementation of `CommandRunner`."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol
lazy import shutil

from deepctx.util.errors import DeepctxError


class CommandRunner(Protocol):
    """Starts shell commands for a JobManager, which owns their output and their termination."""

    async def spawn(
        self, command: str, *, cwd: Path, environment: Mapping[str, str], output_fd: int
    ) -> asyncio.subprocess.Process:
        """Start `command` with no standard input, and standard output and error on `output_fd`.

        The process must lead a new session: it then has no terminal, and its pid identifies all its descendants.
        """


class LocalCommandRunner:
    """Runs commands in bash with all of the user's privileges."""

    async def spawn(
        self, command: str, *, cwd: Path, environment: Mapping[str, str], output_fd: int
    ) -> asyncio.subprocess.Process:
        """See `CommandRunner.spawn`."""
        argv = [find_bash(), "-c", "--", command, "bash"]
        return await spawn_session_leader(argv, cwd=cwd, environment=environment, output_fd=output_fd)


async def spawn_session_leader(
    argv: Sequence[str], *, cwd: Path, environment: Mapping[str, str], output_fd: int
) -> asyncio.subprocess.Process:
    """Start `argv` as `CommandRunner.spawn` requires."""
    return await asyncio.create_subprocess_exec(
        *argv,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=output_fd,
        stderr=output_fd,
        cwd=cwd,
        env=environment,
        start_new_session=True,
    )


def find_bash() -> str:
    """Return the path of bash. No other shell will do, because permission checks parse commands as bash does."""
    path = shutil.which("bash")
    if path is None:
        raise DeepctxError("Cannot run commands: bash was not found on PATH.")
    return path
