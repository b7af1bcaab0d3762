"""/handoff."""

from deepctx.agent.agent import Agent
from deepctx.commands.result import CommandResult, ReviewHandoff
from deepctx.util.errors import UsageError


async def hand_off_session(agent: Agent, argument: str) -> CommandResult:
    """Work on the goal `argument` in a new session. The screen shows the summary first; `-p` starts at once."""
    if not argument:
        raise UsageError("Usage: /handoff GOAL. For example: /handoff add tests for the parser")
    if not agent.runtime.is_headless:
        return CommandResult(action=ReviewHandoff(argument))
    parent_id = agent.session.id
    handoff = agent.create_handoff(argument)
    summary = await handoff.write_summary()
    await agent.complete_handoff(handoff, summary)
    return CommandResult(data={"type": "handoff", "id": agent.session.id, "parent": parent_id, "summary": summary})
