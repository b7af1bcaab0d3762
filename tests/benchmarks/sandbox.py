"""The time that the auto mode adds to a command, from the tool call to its result, in trees of two sizes.

Calls with and without the sandbox alternate, and each figure is the median of RUN_COUNT calls.
"""

import asyncio
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.support.policy import create_file
from tests.support.sandbox import find_sandbox_problem
from tests.support.tool_harness import ToolHarness

RUN_COUNT = 31
FILES_PER_DIRECTORY = 10
FILE_COUNTS = (5000, 50_000)
TARGET_MILLISECONDS = 25  # in the smaller tree
RESTRICTED_FILES = (
    ".env",
    "AGENTS.md",
    ".github/workflows/ci.yml",
    ".vscode/settings.json",
    "app/.env",
    "app/AGENTS.md",
)


def create_project(project, file_count):
    for index in range(file_count):
        directory_index = index // FILES_PER_DIRECTORY
        create_file(project / f"src/{directory_index // 50}/{directory_index}/{index}.py")
    for name in RESTRICTED_FILES:
        create_file(project / name)
    subprocess.run(["git", "init", "--quiet", project], check=True)


async def time_command(harness):
    start = time.perf_counter()
    result = await harness.call_tool("bash", command=":")
    assert not result.failed, result.text
    return (time.perf_counter() - start) * 1000


async def measure_overhead(project):
    """Print the figures for `project`, and return the added milliseconds."""
    plain = ToolHarness(project, allow_all=True)
    sandboxed = ToolHarness(project, mode="auto")
    await time_command(plain)
    first_milliseconds = await time_command(sandboxed)
    plain_times = []
    sandboxed_times = []
    for _ in range(RUN_COUNT):
        plain_times.append(await time_command(plain))
        sandboxed_times.append(await time_command(sandboxed))
    await plain.close()
    await sandboxed.close()
    added_milliseconds = median(sandboxed_times) - median(plain_times)
    print(
        f"  unconfined {median(plain_times):.0f} ms, sandboxed {median(sandboxed_times):.0f} ms, "
        f"added {added_milliseconds:.0f} ms; the first, with the self-test, {first_milliseconds:.0f} ms"
    )
    return added_milliseconds


def main():
    if problem := find_sandbox_problem():
        print(problem)
        return 1
    overheads = []
    for file_count in FILE_COUNTS:
        with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, DEEPCTX_HOME=f"{name}/home"):
            project = Path(name).resolve() / "project"
            create_project(project, file_count)
            print(f"{file_count:,} files:")
            overheads.append(asyncio.run(measure_overhead(project)))
    print(f"Target: at most {TARGET_MILLISECONDS} ms added with {FILE_COUNTS[0]:,} files.")
    return 0 if overheads[0] <= TARGET_MILLISECONDS else 1
