"""Records: the account of calls that have left the context. They are prose, so the model has no call to imitate."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepctx.session.call_summary import summarize_call
from deepctx.session.entries import AssistantMessage, FileAccess, Message, ToolCall, ToolResult
from deepctx.session.history import decode_arguments
from deepctx.util.text import pluralize, truncate_line

MAX_SUBJECT_CHARS = 80
MAX_OUTCOME_CHARS = 60
MAX_NAMED_READ_COUNT = 3
MAX_NAMED_COMMAND_COUNT = 4
MAX_LAST_COMMAND_CHARS = 40
# Unless these are named, the model takes a file that it moved, removed or reverted to be as it last saw it.
_FILE_CHANGING_COMMAND = re.compile(
    r"(?:^|[;&|]\s*)((?:mv|rm|cp|sed -i|git (?:mv|rm|checkout|switch|restore|reset|revert|stash|commit))\b.*)"
)
CHECK_COMMAND = re.compile(r"test|spec\b|check|lint|build|\b(?:make|tsc|mypy|ruff|cargo|tox|mvn|gradle)")
_OUTPUT_LIMIT = re.compile(r" 2>&1| ?\| ?(?:head|tail)(?: -n)?(?: -?\d+)?")
_VERBS = frozendict(read="read", edit="edited", write="wrote")


class _CompletedCall(NamedTuple):
    call: ToolCall
    result: ToolResult


def build_record(messages: Sequence[Message]) -> str:
    """Give each call a line with its id, subject and outcome, between the things that the model said."""
    lines = ["Pruned calls, by recall id:"]
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, ToolResult):
            if call := calls.get(message.call_id):
                lines.append(f"{message.id} {_describe_call(call, message)}")
        elif isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.calls}
            if narration := message.text.strip():
                lines.append(f"You said: {narration}")
    return "\n".join(lines)


def build_merged_record(messages: Sequence[Message], ids: Sequence[int], *, is_final: bool) -> str:
    """Describe the calls in one sentence, under the range of `ids`, which also has the messages that are left out.

    A final record has only what changed: no narration, and no names of files read or of other commands.
    """
    completed_calls = list(_iter_completed_calls(messages))
    accesses = [access for _, result in completed_calls for access in result.file_accesses]
    changed_paths = dict.fromkeys(access.path for access in accesses if access.action != "read")
    read_paths = dict.fromkeys(access.path for access in accesses if access.path not in changed_paths)
    commands = [completed for completed in completed_calls if completed.result.name == "bash"]
    other_counts = Counter(
        f"failed {result.name}" if result.failed else result.name
        for _, result in completed_calls
        if not result.file and result.name != "bash"
    )

    actions = []
    if changed_paths:
        actions.append(f"changed {', '.join(changed_paths)}")
    if len(read_paths) > (0 if is_final else MAX_NAMED_READ_COUNT):
        actions.append(f"read {pluralize(len(read_paths), 'file')}")
    elif read_paths:
        actions.append(f"read {', '.join(read_paths)}")
    if commands:
        actions.append(f"ran {_describe_commands(commands, names_last=not is_final)}")
    actions += [f"made {pluralize(count, f'{name} call')}" for name, count in other_counts.items()]
    record = f"In {ids[0]}-{ids[-1]} (see recall) you {'; '.join(actions) or 'made calls'}."

    narration = [message.text.strip() for message in messages if isinstance(message, AssistantMessage)]
    if not is_final and any(narration):
        return "\n".join([f"{record} You said:", *filter(None, narration)])
    return record


def _iter_completed_calls(messages: Sequence[Message]) -> Iterator[_CompletedCall]:
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.calls}
        elif isinstance(message, ToolResult) and message.call_id in calls:
            yield _CompletedCall(calls[message.call_id], message)


def _describe_call(call: ToolCall, result: ToolResult) -> str:
    if result.file:
        return "; ".join(map(_describe_access, result.file_accesses))
    if result.name == "bash":
        return f"ran {_quote_command(call, MAX_SUBJECT_CHARS)}: {_describe_exit(call, result)}"
    outcome = f"failed: {result.text}" if result.failed else result.brief or "done"
    return f"{describe_request(call)}: {truncate_line(outcome, MAX_OUTCOME_CHARS)}"


def describe_request(call: ToolCall, max_chars: int = MAX_SUBJECT_CHARS) -> str:
    """Return the tool's name and its main argument."""
    subject = truncate_line(summarize_call(call), max_chars)
    return f"{call.name} `{subject}`" if subject else call.name


def identify_call(call: ToolCall) -> str:
    """Return a key that is equal for a repeated call. Models vary how they cut a check's output from run to run."""
    subject = summarize_call(call)
    if call.name == "bash":
        subject = " ".join(str(decode_arguments(call).get("command")).split())
    if call.name == "bash" and CHECK_COMMAND.search(subject):
        subject = _OUTPUT_LIMIT.sub("", subject)
    return f"{call.name} {subject}"


def _describe_exit(call: ToolCall, result: ToolResult) -> str:
    """A test, build or linter sums up in its last line, which a pipe does not hide as it does the exit status."""
    if result.failed or "running" in result.brief:
        return result.brief or "failed"
    if CHECK_COMMAND.search(summarize_call(call)):
        return "exit 0, " + truncate_line(result.text.rstrip().rpartition("\n")[2].strip("= "), MAX_OUTCOME_CHARS)
    return f"exit 0, {result.brief}" if result.brief else "exit 0"


def _describe_access(access: FileAccess) -> str:
    if access.action != "read" and access.before and not access.after:
        return f"deleted {access.path}"
    description = f"{_VERBS[access.action]} {access.path}"
    if not access.hunks:
        return description
    last_line = max(hunk.line + max(hunk.added, 1) - 1 for hunk in access.hunks)
    return f"{description}:{access.hunks[0].line}-{last_line}"


def _describe_commands(commands: list[_CompletedCall], *, names_last: bool) -> str:
    """Count the commands, and name the latest ones that changed files."""
    earlier = commands[:-1] if names_last else commands
    if not earlier:
        return _describe_command(commands[-1])
    parts = [pluralize(len(commands), "command")]
    if changes := [command for command in earlier if _FILE_CHANGING_COMMAND.search(summarize_call(command.call))]:
        parts.append("including " + ", ".join(map(_describe_command, changes[-MAX_NAMED_COMMAND_COUNT:])))
    if names_last:
        parts.append(f"last {_describe_command(commands[-1])}")
    return ", ".join(parts)


def _describe_command(command: _CompletedCall) -> str:
    quoted = _quote_command(command.call, MAX_LAST_COMMAND_CHARS)
    if command.result.brief == "interrupted":
        return f"{quoted} (interrupted)"
    return f"{quoted} (failed)" if command.result.failed else quoted


def _quote_command(call: ToolCall, max_chars: int) -> str:
    """Shorten a command to `max_chars`, unless that would hide the part that changes files."""
    command = summarize_call(call)
    change = _FILE_CHANGING_COMMAND.search(command)
    if change is None or len(command) <= max_chars:
        return f"`{truncate_line(command, max_chars)}`"
    shown = f"… {change[1]}" if change.start() else command
    return f"`{truncate_line(shown, MAX_SUBJECT_CHARS)}`"
