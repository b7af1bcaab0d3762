"""What tracking the changes of commands adds to a step, and how quickly its limits are met.

Each step runs a command that changes one file, and each reply takes one second. The overhead is the median time from
a reply to the next request, less the same time with tracking off.
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from deepctx.settings.paths import get_data_directory
from deepctx.workspace.change_tracker import ChangeTracker
from tests.support.agent import get_notices, make_agent, run_turn
from tests.support.workspace_tree import create_repository, make_command_reply

MAX_OVERHEAD_MS_BY_FILE_COUNT = {5000: 100, 50_000: 500}
MAX_LIMIT_MS = 500
MAX_LIMIT_STORAGE_BYTES = 1 << 20
FILES_PER_DIRECTORY = 20
FILE_BYTES = 4000
REPLY_SECONDS = 1.0
STEP_COUNT = 9


def create_project(directory, file_count):
    files = {}
    for index in range(file_count):
        name = f"package{index // 1000}/module{index // FILES_PER_DIRECTORY}/file{index}.py"
        files[name] = (b"value = %07d\n" % index) * (FILE_BYTES // 16)
    create_repository(directory, files)


async def time_steps(project, commands, *, is_tracked=True):
    """Return the milliseconds from each reply to the next request, and the turn's notices."""
    with patch.object(ChangeTracker, "attach_log", ChangeTracker.attach_log if is_tracked else lambda *_: None):
        agent = make_agent(project)
    replies = [*map(make_command_reply, commands), "Done."]
    replied_at = None
    durations_ms = []

    async def reply_slowly(request):
        nonlocal replied_at
        if replied_at:
            durations_ms.append((time.perf_counter() - replied_at) * 1000)
        await asyncio.sleep(REPLY_SECONDS)
        replied_at = time.perf_counter()
        return replies.pop(0)

    agent.provider.default_reply = reply_slowly
    assert await run_turn(agent, "go") == "done"
    notices = get_notices(agent)
    await agent.close()
    return durations_ms, notices


def report(label, value, unit, max_value=None):
    """Print a row, and return the number of targets that it missed."""
    is_missed = max_value is not None and value > max_value
    target = "" if max_value is None else f"  (at most {max_value:,})"
    print(f"{label:<58}{value:>9,.0f} {unit}{target}{'  MISSED' if is_missed else ''}", flush=True)
    return int(is_missed)


def measure_storage_bytes():
    return sum(path.stat().st_size for path in get_data_directory().rglob("*") if path.is_file())


async def measure_tree(project, file_count, max_overhead_ms):
    create_project(project, file_count)
    commands = [f"echo {index} >> package0/module0/file0.py" for index in range(STEP_COUNT)]
    untracked_ms, _ = await time_steps(project, commands[:3], is_tracked=False)
    first_run_ms, notices = await time_steps(project, commands[:2])
    later_run_ms, _ = await time_steps(project, commands)
    assert not notices, notices
    base_ms = median(untracked_ms)
    report(f"{file_count:,} files: the first command ever", first_run_ms[0] - base_ms, "ms")
    report(f"{file_count:,} files: the first command of a later run", later_run_ms[0] - base_ms, "ms")
    return report(f"{file_count:,} files: a command", median(later_run_ms[1:]) - base_ms, "ms", max_overhead_ms)


async def measure_limit(label, project):
    initial_bytes = measure_storage_bytes()
    [duration_ms], _ = await time_steps(project, ["touch made"])
    stored_kb = (measure_storage_bytes() - initial_bytes) >> 10
    missed_count = report(f"{label}: the first command's step", duration_ms, "ms", MAX_LIMIT_MS)
    return missed_count + report(f"{label}: stored", stored_kb, "KB", MAX_LIMIT_STORAGE_BYTES >> 10)


async def run_measurements(root):
    missed_count = 0
    for file_count, max_overhead_ms in MAX_OVERHEAD_MS_BY_FILE_COUNT.items():
        missed_count += await measure_tree(root / f"home/tree{file_count}", file_count, max_overhead_ms)
    missed_count += await measure_limit("The home directory, with both trees", root / "home")
    create_project(root / "large", 10)
    with (root / "large/disk.img").open("wb") as file:
        file.truncate(2 << 30)
    return missed_count + await measure_limit("A 2 GB untracked file", root / "large")


def main():
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory).resolve()
        with patch.dict(os.environ, HOME=f"{root}/home", DEEPCTX_HOME=f"{root}/data", DEEPCTX_OFFLINE="1"):
            return asyncio.run(run_measurements(root))
