"""The `bash` tool."""

import asyncio
import codecs
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, override

from msgspec import Meta
from msgspec.structs import replace

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.requests import CommandRequest
from deepctx.process.environment import build_child_environment
from deepctx.process.jobs import Job, JobManager
from deepctx.process.output_buffer import OutputBuffer
from deepctx.sandbox.manager import SandboxManager
from deepctx.session.entries import INTERRUPTED_BRIEF, CommandOutput
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
from deepctx.tools.placeholders import reject_placeholders
from deepctx.util.errors import ToolError
from deepctx.util.text import pluralize
lazy from deepctx.sandbox.command import SandboxedCommand

DEFAULT_TIMEOUT_SECONDS = 120.0
MAX_TIMEOUT_SECONDS = 3600.0
MAX_COMMAND_BYTES = 120_000  # Linux limits one argument to 128 KB
MAX_LIVE_OUTPUT_BYTES = 8192
INTERRUPTED_FOOTER = "[interrupted before it finished]"
_LIVE_OUTPUT_INTERVAL_SECONDS = 0.05
_EXIT_GRACE_SECONDS = 0.25
_NON_INTERACTIVE_ENVIRONMENT = frozendict(
    dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], "true"),
    TERM="dumb",
    PAGER="cat",
    GIT_PAGER="cat",
    GIT_TERMINAL_PROMPT="0",
)


class CommandInterruptedError(asyncio.CancelledError):
    """The cancellation of a running command. `outcome` holds its output so far, with secrets masked."""

    def __init__(self, outcome: ToolOutcome) -> None:
        super().__init__()
        self.outcome = outcome


class BashArguments(ToolArguments):
    """A command line and its timeout. A timeout of 0 means the default."""

    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(ge=0, description="Seconds, default 120")] = DEFAULT_TIMEOUT_SECONDS
    sandbox: bool = True  # explained in the auto mode's note, so that the cached prefix is the same in every mode
    workdir: str = ""


class BashTool(Tool[BashArguments]):
    """Runs a command as a job of `jobs`."""

    name = "bash"
    description = (
        "Run a command in a new shell in the project directory, with no terminal or input. Start servers with &."
    )
    arguments_type = BashArguments
    paginates_output = True

    def __init__(self, jobs: JobManager, sandbox: SandboxManager) -> None:
        self._jobs = jobs
        self._sandbox = sandbox

    @override
    async def prepare(self, arguments: BashArguments, context: ToolContext) -> PreparedCall:
        command = arguments.command
        reject_placeholders(context.settings, command)
        if "\0" in command:
            raise ToolError("Invalid command: it contains a NUL character.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"Invalid command: it exceeds {MAX_COMMAND_BYTES:,} bytes. Write a script and run it.")
        command = _prepend_directory_change(command, arguments.workdir, context)
        timeout_seconds = min(arguments.timeout or DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
        sandboxed = await self._sandbox.prepare_command(context.policy, command, is_sandbox_requested=arguments.sandbox)
        leaves_sandbox = context.policy.mode == "auto" and sandboxed is None
        title = "Run this command outside the sandbox?" if leaves_sandbox else "Run this command?"
        check = PermissionCheck(CommandRequest(command, sandboxed is not None), ApprovalRequest(title, command))
        return PreparedCall(partial(run_command, self._jobs, command, timeout_seconds, context, sandboxed), (check,))


def _prepend_directory_change(command: str, workdir: str, context: ToolContext) -> str:
    """Make `workdir` part of the command, so that permission checks and the user see what really runs."""
    directory = context.workspace.resolve_path(workdir)
    if directory.path == context.workspace.cwd:
        return command
    if not directory.path.is_dir():
        raise ToolError(f"Invalid workdir: {directory.name} is not a directory.")
    target = f"./{directory.name}" if directory.is_inside_project else directory.name  # `./` disables CDPATH
    if not os.access(directory.path, os.X_OK):
        raise ToolError(f"Invalid workdir: permission to enter {directory.name} is denied.")
    # After `&&`, a first command that ends with `&` would take the `cd` into its own subshell.
    separator = ";" if re.search(r"(?<![&>|])&(?![&>])", command) else " &&"
    return f"cd {shlex.quote(target)}{separator} {command}"


async def run_command(
    jobs: JobManager,
    command: str,
    timeout_seconds: float | None,
    context: ToolContext,
    sandboxed: SandboxedCommand | None = None,
) -> ToolOutcome:
    """Run `command` with no permission check. A timeout or cancellation terminates everything that it started.

    Cancellation while it runs propagates as `CommandInterruptedError`.
    """
    cwd = context.workspace.resolve_path(".").path  # raises if the project directory is gone
    environment = {**build_child_environment([context.settings.api_key]), **_NON_INTERACTIVE_ENVIRONMENT}
    await asyncio.to_thread(context.session.redactor.refresh_git_history, command)
    live_output = _LiveOutputThrottle(context.on_output)
    limit_bytes = min(context.settings.large_output_threshold_bytes, context.budget_bytes)
    output_buffer = OutputBuffer(context.session, limit_bytes, command=command, on_output=live_output.add)
    job = await jobs.start(command, cwd, environment, output_buffer, sandboxed)

    exit_status = None
    is_in_background = False
    is_interrupted = False
    try:
        exit_status = await _wait_for_exit(job, timeout_seconds)
    except asyncio.CancelledError:
        is_interrupted = True  # raised again below, once the output is complete
    finally:
        if exit_status is None:
            await jobs.stop(job.pid)
        else:
            is_in_background = jobs.release(job)
        live_output.flush()
        if sandboxed:
            await sandboxed.block_new_control_files()

    if is_interrupted:
        await asyncio.to_thread(context.session.redactor.refresh)  # the command may have created a secrets file
        outcome = await _build_outcome(output_buffer, INTERRUPTED_FOOTER, INTERRUPTED_BRIEF, context, failed=True)
        raise CommandInterruptedError(replace(outcome, text=context.redact(outcome.text)))

    brief = _summarize_exit(exit_status, output_buffer)
    footer = ""
    if exit_status is None:
        footer = f"[ended after {timeout_seconds:g} s; give a longer timeout, or run it with &]"
    elif exit_status != 0:
        footer = f"[{brief}]"
    if is_in_background:
        brief += ", job running"
        if sandboxed:
            job.set_visible_group_id(await sandboxed.find_group_id(job.pid))
        footer += _describe_background_job(job)
    if sandboxed:
        footer += sandboxed.describe_restrictions(output_buffer.get_tail(), has_failed=exit_status != 0)
    return await _build_outcome(output_buffer, footer, brief, context, failed=exit_status != 0)


async def _build_outcome(
    output_buffer: OutputBuffer, footer: str, brief: str, context: ToolContext, *, failed: bool
) -> ToolOutcome:
    preview = await asyncio.to_thread(output_buffer.build_preview, context.budget_bytes - len(f"\n{footer}".encode()))
    preview = preview.removesuffix("\n")
    text = "\n".join(filter(None, [preview, footer])) or "[no output]"
    file_name = output_buffer.path.name if output_buffer.path else ""
    output = CommandOutput(output_buffer.line_count, file_name, trailer=text.removeprefix(preview))
    return ToolOutcome(text, brief, failed=failed, output=output)


async def _wait_for_exit(job: Job, timeout_seconds: float | None) -> int | None:
    """Return the exit status, or None at the timeout."""
    # If deepctx was suspended past the timeout, the timer fires before an exit is noticed, so wait once more.
    for seconds in (timeout_seconds, _EXIT_GRACE_SECONDS):
        with suppress(TimeoutError):
            return await asyncio.wait_for(job.process.wait(), seconds)
    return None


def _summarize_exit(exit_status: int | None, output_buffer: OutputBuffer) -> str:
    if exit_status is None:
        return "timed out"
    if exit_status > 0:
        return f"exit {exit_status}"
    if exit_status < 0:
        return f"signal {-exit_status}"
    if output_buffer.byte_count == 0:
        return "done"
    return pluralize(output_buffer.line_count, "line")


def _describe_background_job(job: Job) -> str:
    path = job.output_buffer.path
    destination = f"output goes to {path}" if path else "its output cannot be saved"
    location = "" if job.visible_group_id == job.pid else " in the sandbox"
    return f"[still running in the background; {destination}; end it with kill -- -{job.visible_group_id}{location}]"


class _LiveOutputThrottle:
    """Passes the newest output to `on_output` at a bounded rate and size, however fast it arrives."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = b""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, data: bytes) -> None:
        self._pending = (self._pending + data[-MAX_LIVE_OUTPUT_BYTES:])[-MAX_LIVE_OUTPUT_BYTES:]
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LIVE_OUTPUT_INTERVAL_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        self._timer = None
        text = self._decoder.decode(self._pending)
        self._pending = b""
        self._on_output(text)
