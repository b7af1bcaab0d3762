"""/agents: the agent definitions, and this session's sub-agents."""

from pathlib import Path

from deepctx.agent.agent import Agent
from deepctx.commands.result import CommandResult, OpenSubagent
from deepctx.resources.agent_definitions import AgentDefinition
from deepctx.session.entries import SubagentStart
from deepctx.session.export import export_markdown
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import truncate_line

_MAX_DESCRIPTION_CHARS = 80


async def show_subagents(agent: Agent, argument: str) -> CommandResult:
    """List the definitions and the sub-agents so far, or open the transcript with the number or id `argument`."""
    starts = list(agent.session.iter_entries(SubagentStart))
    if argument:
        start = _find_subagent(starts, argument)
        chunks = export_markdown(agent.subagents.open_session(start))
        return CommandResult(start.title, action=OpenSubagent(start), chunks=chunks)
    sections = [format_table([_format_definition(each, agent.cwd) for each in agent.runtime.resources.agents])]
    if starts:
        rows = [(str(number), start.name, start.title) for number, start in enumerate(starts, 1)]
        sections.append(f"In this session (/agents NUMBER shows a transcript):\n{format_table(rows)}")
    return CommandResult("\n\n".join(sections))


def _find_subagent(starts: list[SubagentStart], argument: str) -> SubagentStart:
    for number, start in enumerate(starts, 1):
        if argument in (str(number), start.session):
            return start
    raise UsageError(f"This session has no sub-agent {truncate_line(argument, 60)}. /agents lists them.")


def _format_definition(definition: AgentDefinition, cwd: Path) -> tuple[str, str, str]:
    description = truncate_line(definition.description, _MAX_DESCRIPTION_CHARS)
    return definition.name, description, str(definition.path or "built in").removeprefix(f"{cwd}/")
