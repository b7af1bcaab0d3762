"""Which tool calls need a scan of the project to learn what they changed."""

from deepctx.permissions.requests import CommandRequest, McpRequest, WriteRequest
from deepctx.tools.base import PreparedCall, ToolOutcome
from deepctx.workspace.change_tracker import ChangeTracker
lazy from deepctx.permissions.shell_parser import parse_script
lazy from deepctx.permissions.shell_policy import is_read_only_script

_MAX_CLASSIFIED_COMMAND_CHARS = 4000  # parsing a longer command would block the event loop, and costs as much as a scan


async def execute_tracked(prepared: PreparedCall, tracker: ChangeTracker, session_id: str) -> ToolOutcome:
    """Run an authorized call that may change files, so that the main session's undo covers it."""
    if label := _find_change_label(prepared):
        async with tracker.track(label, session_id):
            return await prepared.execute()
    if any(isinstance(check.request, WriteRequest) for check in prepared.permissions):
        async with tracker.track_edit():
            return await prepared.execute()
    await tracker.wait_until_logged()
    return await prepared.execute()


def _find_change_label(prepared: PreparedCall) -> str:
    """Return the name of a call that can change any file, or an empty string for a file tool or a read-only command."""
    for check in prepared.permissions:
        match check.request:
            case CommandRequest(command=command) if not _is_read_only_command(command):
                return command
            case McpRequest(server=server, tool=tool, is_read_only=False):
                return f"{server}: {tool}"
    return ""


def _is_read_only_command(command: str) -> bool:
    return len(command) <= _MAX_CLASSIFIED_COMMAND_CHARS and is_read_only_script(parse_script(command))
