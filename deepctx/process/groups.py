"""Finds and terminates the process groups of a POSIX session, which is everything that one command started."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TERMINATION_GRACE_SECONDS = 0.3  # between SIGTERM and SIGKILL
_EXIT_POLL_SECONDS = 0.01
_PROC_DIRECTORY = Path("/proc")
# Each input line replaces the list of groups. End of input means that deepctx has exited.
_WATCHDOG_SCRIPT = """
while read -r line; do groups=$line; done
[ -z "$groups" ] || { kill -s TERM -- $groups; sleep 1; kill -s KILL -- $groups; }
"""


def find_process_groups(session_id: int) -> set[int]:
    """Return the ids of the session's groups that have a live process. `timeout` and `set -m` create extra groups.

    Without /proc, as on macOS, only the session leader's group is found.
    """
    if not (_PROC_DIRECTORY / "self/stat").exists():
        return {session_id} if _signal_group(session_id, 0) else set()
    group_ids = set()
    for name in os.listdir(_PROC_DIRECTORY):  # noqa: PTH208 (a Path for each process is slow)
        if not name.isdigit():
            continue
        with suppress(OSError):  # the process has exited since the listing
            if os.getsid(int(name)) == session_id:
                fields_after_name = (_PROC_DIRECTORY / name / "stat").read_bytes().rpartition(b")")[2]
                state, _parent_id, group_id = fields_after_name.split()[:3]
                if state != b"Z":
                    group_ids.add(int(group_id))
    return group_ids


async def wait_for_session_exit(session_id: int, timeout_seconds: float) -> bool:
    """Return True once the session has no live process, or False after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while find_process_groups(session_id):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_EXIT_POLL_SECONDS)
    return True


async def terminate_session(session_id: int) -> None:
    """Send SIGTERM to the session's groups, then SIGKILL after the grace period or on cancellation."""
    try:
        for group_id in find_process_groups(session_id):
            _signal_group(group_id, signal.SIGTERM)
        await wait_for_session_exit(session_id, TERMINATION_GRACE_SECONDS)
    finally:
        for group_id in find_process_groups(session_id):
            _signal_group(group_id, signal.SIGKILL)


def _signal_group(group_id: int, signal_number: int) -> bool:
    try:
        os.killpg(group_id, signal_number)
    except OSError:
        return False
    return True


class Watchdog:
    """A helper process that terminates the watched groups when deepctx exits, even by SIGKILL."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._groups_by_session: dict[int, set[int]] = {}

    def watch(self, session_id: int, group_ids: Iterable[int] = ()) -> None:
        """Watch the session leader's group and `group_ids`, replacing the earlier list for this session."""
        self._groups_by_session[session_id] = {session_id, *group_ids}
        self._send_group_list()

    def forget(self, session_id: int) -> None:
        """Stop watching a session that has ended, so that a process that reuses its id is never signalled."""
        if self._groups_by_session.pop(session_id, None):
            self._send_group_list()

    def close(self) -> None:
        """Terminate the groups that are still watched, and wait for the helper process to exit."""
        if self._process:
            self._process.communicate()
            self._process = None

    def _send_group_list(self) -> None:
        arguments = [f"-{group_id}" for group_ids in self._groups_by_session.values() for group_id in group_ids]
        with suppress(OSError):  # commands still run, and a normal exit still terminates them
            if self._process is None:
                self._process = _start_watchdog_process()
            assert self._process.stdin
            self._process.stdin.write(f"{' '.join(arguments)}\n".encode())


def _start_watchdog_process() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    )
