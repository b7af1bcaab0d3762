"""Running ripgrep with the ignore rules that every search and file listing shares."""

import os
from functools import cache
from pathlib import Path
lazy import shutil
lazy import subprocess
lazy import sysconfig

from deepctx.util.errors import ToolError
from deepctx.util.git import find_repository_root


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths under `directory` that git would not ignore, or [] if ripgrep cannot run."""
    try:
        command = [*build_ripgrep_command(directory, directory), "--files"]
        process = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True)
    except ToolError, OSError:
        return []
    return sorted(os.fsdecode(process.stdout).split("\0")[:-1])


def build_ripgrep_command(cwd: Path, target: Path) -> list[str]:
    """Return the program and options for a search of `target` that runs in `cwd`. Output paths end with NUL."""
    command = [_find_ripgrep(), "--no-config", "--no-messages", "--null", "--hidden", "--glob=!.git"]
    if find_repository_root(target) is None:
        # Without a repository root to stop at, a .gitignore far above the project would apply.
        command += ["--no-require-git", "--no-ignore-parent"]
        if cwd in target.parents and (cwd / ".gitignore").is_file():
            command.append("--ignore-file=.gitignore")
    return command


@cache
def _find_ripgrep() -> str:
    # The bundled copy is in the environment's scripts directory, which need not be on PATH.
    program = shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")
    if program is None:
        raise ToolError("ripgrep (rg) is not installed. Search with bash.")
    return program
