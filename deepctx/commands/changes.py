"""/diff, /rewind, /undo and /redo."""

import asyncio
import os

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.agent.errors import AgentBusyError
from deepctx.commands.arguments import extract_flag, parse_ordinal, strip_quotes
from deepctx.commands.result import CommandResult, ConfirmUndo, OpenReview, OpenRewind, RestoreDraft
from deepctx.session.entries import TurnChanges, UserMessage
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.formatting import format_code_block, format_line_counts, format_table, format_timestamp
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.change_history import CHANGED_BY_OTHERS
from deepctx.workspace.file_changes import FileChange, list_file_changes
from deepctx.workspace.file_restore import RestoreStep, preview_redo, preview_restore

_PAST_TENSES = frozendict(restore="restored", delete="deleted", skip="skipped")


async def show_diff(agent: Agent, argument: str) -> CommandResult:
    """Show the agent's changes in this session, or with `--turn` in the last turn, under a path if one is given."""
    path_argument, is_turn_only = extract_flag(argument, "--turn")
    path = strip_quotes(path_argument)
    changes = await load_file_changes(agent, find_last_turn(agent).id if is_turn_only else 0, path)
    data = {"type": "diff", "files": [asdict(change) for change in changes]}
    if not changes:
        scope = f" in {truncate_line(path_argument, 200)}" if path else ""
        return CommandResult(f"The agent has changed nothing{scope}.", data=data)
    heading = f"{pluralize(len(changes), 'file')} changed, {format_total_line_counts(changes)}"
    patch = format_code_block("".join(map(format_patch, changes)), "diff")
    return CommandResult(f"{heading}\n\n{patch}", markdown=True, data=data, action=OpenReview(path, is_turn_only))


async def rewind_session(agent: Agent, argument: str) -> CommandResult:
    """List the requests, preview a rewind to one, or with `--yes` or `--files` perform it."""
    requests = agent.context.requests
    if requests and not argument:
        return _list_requests(requests)
    remainder, restores_files = extract_flag(argument, "--files")
    remainder, is_confirmed = extract_flag(remainder, "--yes")
    if requests and len(remainder.split()) != 1:
        raise UsageError("Usage: /rewind [N [--yes | --files]]")
    number = parse_ordinal(remainder, len(requests), "message")
    request = requests[number - 1]
    destination = f"before message {number}: {truncate_line(request.text, 80)}"
    steps = await asyncio.to_thread(preview_restore, agent.session, request.id)

    if not is_confirmed and not restores_files:
        lines = [
            f"This reverts {pluralize(len(requests) - number + 1, 'message')} and returns to {destination}",
            f"/rewind {number} --yes does that, and leaves your files as they are.",
        ]
        if steps:
            lines += [f"/rewind {number} --files does this as well:", *format_restore_steps(steps, is_done=False)]
        return CommandResult("\n".join(lines), action=OpenRewind(request.id))

    rewind_id = agent.editor.rewind(request.id)
    lines = [f"Returned to {destination}"]
    if restores_files:
        lines += format_restore_steps(await agent.files.restore_files(steps, request.id, rewind_id), is_done=True)
    elif steps:
        lines.append("Your files are as they were before the rewind.")
    return CommandResult("\n".join(lines), action=RestoreDraft(request.text))


async def undo_turn(agent: Agent, argument: str) -> CommandResult:
    """Preview reverting the last turn's conversation and files, or with `--yes` do it."""
    if argument not in ("", "--yes"):
        raise UsageError("Usage: /undo [--yes]")
    if agent.is_busy:
        raise AgentBusyError
    request = find_last_turn(agent)
    title = truncate_line(request.text, 80)
    steps = await asyncio.to_thread(preview_restore, agent.session, request.id)
    if not argument:
        lines = [f"/undo --yes reverts the last turn: {title}", *format_restore_steps(steps, is_done=False)]
        return CommandResult("\n".join(lines), action=ConfirmUndo(request, steps))
    rewind_id = agent.editor.rewind(request.id)
    steps = await agent.files.restore_files(steps, request.id, rewind_id)
    lines = [f"Undid: {title}", *format_restore_steps(steps, is_done=True), "/redo reverses this."]
    return CommandResult("\n".join(lines), action=RestoreDraft(request.text))


async def redo_turn(agent: Agent, argument: str) -> CommandResult:
    """Reverse the latest `/undo` or `/rewind`, and the file changes that were part of it."""
    rewind = agent.editor.undo_rewind()
    preview = await asyncio.to_thread(preview_redo, agent.session, rewind.id)
    steps = await agent.files.apply_preview(preview)
    text = next((request.text for request in agent.context.requests if request.id == rewind.target), "")
    lines = [f"Redid: {truncate_line(text, 80)}", *format_restore_steps(steps, is_done=True)]
    return CommandResult("\n".join(lines))


def find_last_turn(agent: Agent) -> UserMessage:
    """Return the request that began the last turn. A message queued during a turn that changed files is part of it."""
    requests = agent.context.requests
    if not requests:
        raise DeepctxError("There is no turn yet.")
    first_id = requests[-1].id
    for turn in agent.session.iter_entries(TurnChanges):
        if turn.id > requests[-1].id and turn.id not in agent.context.reverted:
            first_id = min(first_id, turn.since)
    return next(request for request in requests if request.id >= first_id)


async def load_file_changes(agent: Agent, after_id: int, path: str) -> list[FileChange]:
    """Return the net changes after `after_id`, under `path` unless that is empty."""
    await asyncio.to_thread(agent.session.redactor.refresh)
    changes = await asyncio.to_thread(list_file_changes, agent.session, after_id)
    if not path:
        return changes
    root = agent.cwd.resolve()
    selected_paths = {os.path.normpath(root / path), os.path.realpath(root / path)}  # a symlink, or its target
    return [change for change in changes if any(map((root / change.path).is_relative_to, selected_paths))]


def format_total_line_counts(changes: list[FileChange]) -> str:
    """Return the sums of the added and removed lines, as in "+58 −1"."""
    return format_line_counts(sum(change.added for change in changes), sum(change.removed for change in changes))


def format_patch(change: FileChange) -> str:
    """Return the diff, after a comment line with its note if it has one."""
    name = truncate_line(change.path, 300)
    if change.note == CHANGED_BY_OTHERS:
        return f"# {name} was {change.note}; these are the agent's own edits\n{change.diff}"
    if change.note:
        return f"# {name} changed ({change.note})\n"
    return change.diff


def format_restore_steps(steps: list[RestoreStep], *, is_done: bool) -> list[str]:
    """Return an indented line for each step."""
    lines = []
    for step in steps:
        verb = _PAST_TENSES[step.action] if is_done else step.action
        description = f"{step.path} ({step.reason})" if step.reason else step.path
        lines.append(f"  {verb} {truncate_line(description, 400)}")
    return lines


def _list_requests(requests: list[UserMessage]) -> CommandResult:
    rows = [
        (f"{number}.", format_timestamp(request.at), truncate_line(request.text, 80))
        for number, request in enumerate(requests, 1)
    ]
    table = format_table(rows, right_aligned=(0,))
    return CommandResult(f"{table}\n/rewind N shows what returning to before one would do.", action=OpenRewind())
