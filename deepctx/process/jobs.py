"""Running commands, and the processes that they leave in the background."""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from deepctx.process.groups import Watchdog, find_process_groups, terminate_session
from deepctx.process.output_buffer import OutputBuffer
from deepctx.process.runner import CommandRunner, LocalCommandRunner
from deepctx.util.errors import UsageError

_BACKGROUND_POLL_SECONDS = 1.0
_REAP_TIMEOUT_SECONDS = 0.5
_READ_CHUNK_BYTES = 64 * 1024
_MAX_PIPE_CHUNKS = 16  # a pipe holds at most 1 MB


class Job:
    """A started command. Copies its standard output and error from one pipe to `output_buffer` as they arrive."""

    def __init__(
        self, command: str, process: asyncio.subprocess.Process, pipe_fd: int, output_buffer: OutputBuffer
    ) -> None:
        self.command = command
        self.process = process
        self.pid = process.pid  # also the id of its session and its process group
        self.visible_group_id = process.pid  # as later commands see it: a sandbox has its own process ids
        self.start_time = time.time()
        self.output_buffer = output_buffer
        self._pipe_fd: int | None = pipe_fd
        os.set_blocking(pipe_fd, False)
        asyncio.get_running_loop().add_reader(pipe_fd, self._read_chunk)

    def set_visible_group_id(self, group_id: int) -> None:
        """Record the id of the job's process group inside its sandbox."""
        self.visible_group_id = group_id

    def drain_pipe(self) -> None:
        """Read what the pipe holds now. Does not wait for end of file, which a background child may delay forever."""
        for _ in range(_MAX_PIPE_CHUNKS):
            if not self._read_chunk():
                break

    def close(self) -> None:
        """Read the remaining output, then close the pipe and the buffer."""
        self.drain_pipe()
        self._close_pipe()
        self.output_buffer.close()

    def _read_chunk(self) -> bool:
        """Return whether any output was read."""
        if self._pipe_fd is None:
            return False
        try:
            chunk = os.read(self._pipe_fd, _READ_CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self._close_pipe()
            return False
        self.output_buffer.write(chunk)
        return True

    def _close_pipe(self) -> None:
        if self._pipe_fd is not None:
            asyncio.get_running_loop().remove_reader(self._pipe_fd)
            os.close(self._pipe_fd)
            self._pipe_fd = None


class JobManager:
    """Owns every job until its last process has exited. Iteration and `len` cover only the background jobs."""

    def __init__(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._jobs: dict[int, Job] = {}
        self._background_monitors: dict[int, asyncio.Task[None]] = {}

    def __iter__(self) -> Iterator[Job]:
        return iter([self._jobs[pid] for pid in self._background_monitors])

    def __len__(self) -> int:
        return len(self._background_monitors)

    async def start(
        self,
        command: str,
        cwd: Path,
        environment: Mapping[str, str],
        output_buffer: OutputBuffer,
        runner: CommandRunner | None = None,
    ) -> Job:
        """Start `command`. The caller must then call `release` once its process has exited, or else `stop`."""
        runner = runner or LocalCommandRunner()
        read_fd, write_fd = os.pipe()
        try:
            process = await runner.spawn(command, cwd=cwd, environment=environment, output_fd=write_fd)
        except BaseException:
            os.close(read_fd)
            raise
        finally:
            os.close(write_fd)
        job = Job(command, process, read_fd, output_buffer)
        self._jobs[job.pid] = job
        self._watchdog.watch(job.pid)
        return job

    def release(self, job: Job) -> bool:
        """Close a job whose shell has exited, unless it left processes running. Return whether it did."""
        job.drain_pipe()
        if not find_process_groups(job.pid):
            self._remove_job(job)
            return False
        job.output_buffer.detach_listener()
        job.output_buffer.spill_to_file()
        self._background_monitors[job.pid] = asyncio.create_task(self._monitor_background_job(job))
        return True

    async def stop(self, pid: int) -> None:
        """Terminate all processes of the job `pid`. Raise UsageError if there is no such job."""
        job = self._jobs.get(pid)
        if job is None:
            raise UsageError(f"No background job has the number {pid}.")
        try:
            await terminate_session(pid)
            with suppress(TimeoutError):  # a process in uninterruptible sleep, or another user's, may survive
                await asyncio.wait_for(job.process.wait(), _REAP_TIMEOUT_SECONDS)
        finally:
            self._remove_job(job)

    async def close(self) -> None:
        """Terminate all jobs, foreground and background."""
        await asyncio.gather(*map(self.stop, list(self._jobs)), return_exceptions=True)

    async def _monitor_background_job(self, job: Job) -> None:
        # Remove a finished job promptly, before the system can reuse its pid.
        while group_ids := find_process_groups(job.pid):
            self._watchdog.watch(job.pid, group_ids)
            await asyncio.sleep(_BACKGROUND_POLL_SECONDS)
        self._remove_job(job)

    def _remove_job(self, job: Job) -> None:
        if self._jobs.pop(job.pid, None):
            job.close()
            self._watchdog.forget(job.pid)
        if monitor := self._background_monitors.pop(job.pid, None):
            monitor.cancel()
