"""Running one hook's process, with a timeout and bounded output."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import override

from msgspec import Struct

from deepctx.process.groups import Watchdog, terminate_session
from deepctx.process.runner import find_bash
from deepctx.settings.schema import Hook

MAX_OUTPUT_BYTES = 1024 * 1024  # of each stream
_PIPE_CLOSE_TIMEOUT_SECONDS = 0.25  # a background child may keep the pipes open
_STDOUT_FD = 1
_STDERR_FD = 2


class HookExit(Struct, frozen=True):
    """How a hook's process ended."""

    status: int | None  # None after a timeout
    stdout: str = ""
    stderr: str = ""
    is_truncated: bool = False  # a stream exceeded MAX_OUTPUT_BYTES


class _OutputCollector(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.buffers = {_STDOUT_FD: bytearray(), _STDERR_FD: bytearray()}
        self.is_truncated = False
        self.exited: asyncio.Future[None] = asyncio.Future()
        self.closed: asyncio.Future[None] = asyncio.Future()

    @override
    def pipe_data_received(self, fd: int, data: bytes) -> None:
        free_bytes = MAX_OUTPUT_BYTES - len(self.buffers[fd])
        self.buffers[fd] += data[:free_bytes]
        if len(data) > free_bytes:
            self.is_truncated = True

    @override
    def process_exited(self) -> None:
        self.exited.set_result(None)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


async def run_hook_process(
    hook: Hook, stdin: bytes, cwd: Path, environment: Mapping[str, str], watchdog: Watchdog
) -> HookExit:
    """Run `hook` to its end. A timeout or cancellation terminates everything that it started."""
    transport, collector = await asyncio.get_running_loop().subprocess_exec(
        _OutputCollector, *_build_argv(hook), cwd=cwd, env=environment, start_new_session=True
    )
    pid = transport.get_pid()
    watchdog.watch(pid)
    try:
        stdin_pipe = transport.get_pipe_transport(0)
        assert isinstance(stdin_pipe, asyncio.WriteTransport)
        stdin_pipe.write(stdin)
        stdin_pipe.close()
        await asyncio.wait([collector.exited], timeout=hook.timeout)
        if not collector.exited.done():
            return HookExit(None)
        await asyncio.wait([collector.closed], timeout=_PIPE_CLOSE_TIMEOUT_SECONDS)
    finally:
        try:
            if not collector.exited.done():
                await terminate_session(pid)
                await asyncio.wait([collector.exited], timeout=_PIPE_CLOSE_TIMEOUT_SECONDS)
        finally:
            transport.close()
            watchdog.forget(pid)
    stdout, stderr = (buffer.decode(errors="replace") for buffer in collector.buffers.values())
    return HookExit(transport.get_returncode(), stdout, stderr, collector.is_truncated)


def _build_argv(hook: Hook) -> list[str]:
    if hook.args is None:
        return [find_bash(), "-c", "--", hook.command, "bash"]
    return [word.replace("${CLAUDE_PROJECT_DIR}", hook.directory) for word in (hook.command, *hook.args)]
