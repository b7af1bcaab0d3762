"""The process of a stdio server, as a transport for the SDK.

The SDK's own transport buffers a line of any length, takes seconds to terminate a hung server, and does not report
that a server has exited.
"""

import json
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream as ReceiveStream
from anyio.streams.memory import MemoryObjectSendStream as SendStream
lazy from mcp.shared.message import SessionMessage
lazy from mcp.types import jsonrpc_message_adapter

from deepctx.mcp.launch_context import LaunchContext
from deepctx.process.groups import TERMINATION_GRACE_SECONDS, terminate_session, wait_for_session_exit
from deepctx.providers.json_values import encode_json
from deepctx.settings.schema import McpServer
from deepctx.util.errors import DeepctxError
from deepctx.util.text import strip_ansi

MAX_MESSAGE_BYTES = 32 << 20
OVERSIZED_MESSAGE_REASON = f"It sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB"
_MAX_STDERR_BYTES = 4096
_MAX_STDERR_TAIL_CHARS = 300

type IncomingMessage = SessionMessage | Exception


class StdioTransport:
    """Runs a server in its own session, and exchanges newline-delimited JSON-RPC messages with it."""

    def __init__(self, config: McpServer, launch_context: LaunchContext) -> None:
        self.exit_reason = ""
        self._config = config
        self._launch_context = launch_context
        self._process: Process | None = None
        self._stderr = b""
        self._stderr_closed = anyio.Event()

    async def start(self) -> Process:
        """Return the process, starting it if need be. This does not load the SDK, so the two can overlap."""
        if self._process is not None:
            return self._process
        with anyio.CancelScope(shield=True):
            process = await self._start_process()
        self._process = process
        self._launch_context.watchdog.watch(process.pid)
        return process

    async def stop(self) -> None:
        """Terminate the process, if there is one, and all that it started."""
        process = self._process
        if process is None:
            return
        self._process = None
        with anyio.move_on_after(3 * TERMINATION_GRACE_SECONDS, shield=True):
            await _stop_process(process)
        self._launch_context.watchdog.forget(process.pid)

    @asynccontextmanager
    async def connect(
        self, on_exit: Callable[[str], None]
    ) -> AsyncIterator[tuple[ReceiveStream[IncomingMessage], SendStream[SessionMessage]]]:
        """Yield the two streams that the SDK expects, then stop. `on_exit` gets the reason if the server exits."""
        self.exit_reason = ""
        self._stderr = b""
        self._stderr_closed = anyio.Event()
        process = await self.start()
        to_client, from_server = anyio.create_memory_object_stream[IncomingMessage]()
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()
        try:
            with to_client, from_server, to_server, from_client:
                async with anyio.create_task_group() as task_group:
                    task_group.start_soon(self._read_messages, process, to_client, on_exit)
                    task_group.start_soon(self._read_stderr, process)
                    task_group.start_soon(_write_messages, process, from_client)
                    yield from_server, to_server
                    task_group.cancel_scope.cancel()
        finally:
            await self.stop()

    def get_stderr_tail(self) -> str:
        """Return the end of the server's error output, redacted and on one line."""
        text = self._launch_context.redactor.redact(strip_ansi(self._stderr.decode(errors="replace")))
        return " ".join(text.split())[-_MAX_STDERR_TAIL_CHARS:]

    async def _start_process(self) -> Process:
        config = self._config
        # A server gets a model provider's key only if its own `env` sets it.
        environment = self._launch_context.build_environment() | config.env
        if "/" not in config.command and not shutil.which(config.command, path=environment.get("PATH")):
            hint = " Give its arguments in args." if " " in config.command else ""
            raise DeepctxError(f"The program {config.command} was not found.{hint}")
        command = [config.command, *config.args]
        try:
            return await anyio.open_process(command, cwd=config.cwd or None, env=environment, start_new_session=True)
        except OSError as error:
            raise DeepctxError(f"It cannot start. {error.strerror}: {error.filename}") from None

    async def _read_messages(
        self, process: Process, to_client: SendStream[IncomingMessage], on_exit: Callable[[str], None]
    ) -> None:
        assert process.stdout
        stdout = BufferedByteReceiveStream(process.stdout)
        try:
            while True:
                message = _parse_message(await stdout.receive_until(b"\n", MAX_MESSAGE_BYTES))
                if message is not None:
                    await to_client.send(message)
        except anyio.DelimiterNotFound:
            self.exit_reason = OVERSIZED_MESSAGE_REASON
        except anyio.IncompleteRead:
            self.exit_reason = "It exited"
            with anyio.move_on_after(TERMINATION_GRACE_SECONDS):
                await self._stderr_closed.wait()
        except anyio.BrokenResourceError:  # the client has disconnected
            return
        to_client.close()
        on_exit(self.exit_reason)

    async def _read_stderr(self, process: Process) -> None:
        assert process.stderr
        async for chunk in process.stderr:
            self._stderr = (self._stderr + chunk)[-_MAX_STDERR_BYTES:]
        self._stderr_closed.set()


async def _write_messages(process: Process, from_client: ReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for outgoing in from_client:
        line = outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # the reader reports an exit
            await process.stdin.send(line)


def _parse_message(line: bytes) -> SessionMessage | None:
    """Return None for a line that is not JSON-RPC, such as a banner. Invalid bytes and lone surrogates are replaced."""
    try:
        sanitized = encode_json(json.loads(line.decode(errors="replace")))
        return SessionMessage(jsonrpc_message_adapter.validate_json(sanitized, by_name=False))
    except ValueError, RecursionError:
        return None


async def _stop_process(process: Process) -> None:
    """Close stdin, which asks a server to exit, and signal whatever is left after the grace period."""
    assert process.stdin
    with suppress(anyio.BrokenResourceError, OSError):
        await process.stdin.aclose()
    await wait_for_session_exit(process.pid, TERMINATION_GRACE_SECONDS)
    await terminate_session(process.pid)
    await process.aclose()
