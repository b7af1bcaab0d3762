"""/checkpoints and /session checkpoints."""

from typing import Any

from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import parse_integer
from deepctx.commands.result import CommandResult, OpenCheckpoints
from deepctx.session.checkpoints import format_checkpoint_heading
from deepctx.session.entries import Compaction
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_timestamp
from deepctx.util.text import truncate_line

_JSON_FIELDS = ("id", "number", "title", "at", "cause", "method", "before", "after")


async def show_checkpoints(agent: Agent, argument: str) -> CommandResult:
    """List the checkpoints, newest first, or show the one numbered `argument`."""
    if not argument:
        return _list_checkpoints(agent.context.checkpoints[::-1])
    checkpoint = _find_checkpoint(agent.context.checkpoints, argument)
    text = f"{format_checkpoint_heading(checkpoint, format_timestamp(checkpoint.at))}\n\n{checkpoint.summary}"
    return CommandResult(text, markdown=True, data=build_checkpoint_event(checkpoint))


async def browse_checkpoints(agent: Agent, argument: str) -> CommandResult:
    """Do as `show_checkpoints`, but open the browser on screen."""
    number = _find_checkpoint(agent.context.checkpoints, argument).number if argument else None
    return replace(await show_checkpoints(agent, argument), action=OpenCheckpoints(number))


def build_checkpoint_event(checkpoint: Compaction) -> dict[str, Any]:
    """Return the `checkpoint` JSON event."""
    return {"type": "checkpoint", **_get_json_fields(checkpoint), "summary": checkpoint.summary}


def _list_checkpoints(checkpoints: list[Compaction]) -> CommandResult:
    lines = [f"Checkpoint History ({len(checkpoints)} total):"]
    lines += [f"  {checkpoint.number}. {truncate_line(checkpoint.title, 200)}" for checkpoint in checkpoints]
    data = {"type": "checkpoints", "checkpoints": [_get_json_fields(checkpoint) for checkpoint in checkpoints]}
    return CommandResult("\n".join(lines), data=data)


def _find_checkpoint(checkpoints: list[Compaction], text: str) -> Compaction:
    """Search by number rather than by index, since an undo or a rewind leaves gaps."""
    if not checkpoints:
        raise UsageError("There are no checkpoints yet. Each compaction leaves one.")
    number = parse_integer(text.removeprefix("#"))
    for checkpoint in checkpoints:
        if checkpoint.number == number:
            return checkpoint
    raise UsageError(
        f"There is no checkpoint {truncate_line(text, 40)}. "
        f"The latest is {checkpoints[-1].number}: /session checkpoints lists them."
    )


def _get_json_fields(checkpoint: Compaction) -> dict[str, Any]:
    return {name: getattr(checkpoint, name) for name in _JSON_FIELDS}
