"""/pin, /unpin and /session pins."""

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import parse_ordinal
from deepctx.commands.result import CommandResult
from deepctx.util.text import truncate_line


async def add_pin(agent: Agent, argument: str) -> CommandResult:
    """Pin `argument`, or the user's last message if it is empty."""
    agent.editor.pin(argument)
    return CommandResult(f"Pinned: {truncate_line(agent.context.pins[-1].text, 200)}")


async def remove_pin(agent: Agent, argument: str) -> CommandResult:
    """Remove the pin numbered `argument`, or list the pins if it is empty."""
    if not argument:
        return await list_pins(agent, "")
    pins = agent.context.pins
    pin = pins[parse_ordinal(argument, len(pins), "pin") - 1]
    agent.editor.unpin(pin.id)
    return CommandResult(f"Unpinned: {truncate_line(pin.text, 200)}")


async def list_pins(agent: Agent, argument: str) -> CommandResult:
    """List the pins with the numbers that /unpin takes."""
    pins = agent.context.pins
    if not pins:
        return CommandResult("Nothing is pinned. /pin TEXT keeps a rule word for word through every compaction.")
    lines = [f"  {number}. {truncate_line(pin.text, 200)}" for number, pin in enumerate(pins, 1)]
    return CommandResult("\n".join([f"Pins ({len(pins)} total):", *lines, "/unpin N removes one."]))
