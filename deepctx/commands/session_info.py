"""The read-only subcommands of /session: info, files and plan."""

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.result import CommandResult
from deepctx.commands.usage import format_usage_summary
from deepctx.util.formatting import format_table, format_timestamp
from deepctx.util.text import truncate_line

_STATUS_MARKS = {"pending": "[ ]", "active": "[>]", "done": "[x]"}


async def show_info(agent: Agent, argument: str) -> CommandResult:
    """Show the session's identity, location and counts."""
    session = agent.session
    context = agent.context
    session_id = session.id if session.is_persisted else None
    directory = str(session.directory) if session.is_persisted else None
    data = {
        "type": "session_info",
        "id": session_id,
        "name": context.name,
        "cwd": str(session.cwd),
        "folder": directory,
        "model": agent.model.name,
        "mode": context.mode,
        "requests": len(context.requests),
        "checkpoints": len(context.checkpoints),
        "pins": len(context.pins),
    }
    values = {
        "Session": session_id or "none yet: it starts with your first message",
        "Name": context.name or None,
        "Project": session.cwd,
        "Stored in": directory,
        "Started": format_timestamp(context.requests[0].at) if context.requests else None,
        "Model": agent.model.name or None,
        "Mode": context.mode,
        "Your messages": len(context.requests),
        "Checkpoints": len(context.checkpoints),
        "Pins": len(context.pins),
        "Usage": format_usage_summary(agent),
    }
    rows = [(label, value) for label, value in values.items() if value is not None]
    return CommandResult(format_table(rows), data=data)


async def list_files(agent: Agent, argument: str) -> CommandResult:
    """List the files that the agent has read or changed."""
    file_actions = agent.context.file_actions
    rows = sorted((action, truncate_line(path, 300)) for path, action in file_actions.items())
    data = {"type": "files", "files": dict(file_actions)}
    return CommandResult(format_table(rows) or "No file has been read or changed yet.", data=data)


async def show_plan(agent: Agent, argument: str) -> CommandResult:
    """Show the model's current plan as a checklist."""
    plan = agent.context.plan
    text = "\n".join(f"{_STATUS_MARKS[item.status]} {truncate_line(item.text, 300)}" for item in plan)
    data = {"type": "plan", "items": [asdict(item) for item in plan]}
    return CommandResult(text or "There is no plan yet.", data=data)
