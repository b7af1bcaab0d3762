"""Waiting for a condition, and the conditions on processes that tests wait for."""

import asyncio
import subprocess
import time
from contextlib import suppress
from pathlib import Path

TIMEOUT_SECONDS = 60  # only a hang takes this long


async def wait_until(condition):
    """Let the event loop run until `condition()` is truthy, and return its value."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (result := condition()):
            await asyncio.sleep(0.002)
    return result


def poll_until(condition):
    """Block until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.01)
    return result


def is_running(pid):
    """Return whether the process exists and is not a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def read_pid(path):
    """Return the process id in the file `path`, or None if it has not been written yet."""
    with suppress(OSError, ValueError):
        return int(Path(path).read_text())
    return None


async def wait_for_pid_file(path):
    """Return the process id in the file `path`, once it has been written."""
    return await wait_until(lambda: read_pid(path))
