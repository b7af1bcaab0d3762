"""/jobs."""

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import parse_integer, split_first_word
from deepctx.commands.result import CommandResult
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table, format_timestamp
from deepctx.util.text import truncate_line


async def manage_jobs(agent: Agent, argument: str) -> CommandResult:
    """List the commands that still run in the background, or stop one by its process id."""
    if not argument:
        return _list_jobs(agent)
    verb, remainder = split_first_word(argument)
    pid = parse_integer(remainder)
    if verb != "stop" or pid is None:
        raise UsageError("Usage: /jobs [stop PID]")
    await agent.runtime.jobs.stop(pid)
    return CommandResult(f"Stopped {pid}.")


def _list_jobs(agent: Agent) -> CommandResult:
    rows = [(job.pid, format_timestamp(job.start_time), truncate_line(job.command, 80)) for job in agent.runtime.jobs]
    if not rows:
        return CommandResult("Nothing runs in the background.")
    return CommandResult(format_table([("PID", "Started", "Command"), *rows]))
