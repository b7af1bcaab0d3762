"""A bounded list of recent messages, classified by what the model did. It is cheap enough to build on resume."""

import re
from collections import Counter, deque
from collections.abc import Iterable
from itertools import takewhile
from typing import Literal, NamedTuple

from deepctx.session.entries import AssistantMessage, Compaction, Message, ToolCall, ToolResult, UserMessage

ActivityKind = Literal["request", "attachment", "reply", "answer", "read", "search", "change", "output"]

MAX_TOTAL_CHARS = 1_500_000
MAX_ATTACHMENT_CHARS = 200_000  # a larger one is data, and would evict the other messages
MESSAGE_OVERHEAD_CHARS = 200  # bounds the count when messages are short
_SEARCH_TOOLS = ("grep", "glob")
_STATUS_TOOLS = ("plan", "skill", "edit", "write", "apply_patch")
_COMMAND_START = r'"command": ?"(?:cd [^&;"]+&& )?'  # in the JSON arguments, which are not decoded here
_READ_COMMAND = re.compile(rf"{_COMMAND_START}(?:cat|nl|head|sed -n|(?:git|gh pr) (?:diff|show))\b(?! *[<>])")
_SEARCH_COMMAND = re.compile(rf"{_COMMAND_START}(?:grep|rg|git grep|find)\b")


class Activity(NamedTuple):
    """One message, or one of its files. A "read" is a result that matters for its content, such as a file or page."""

    id: int
    step: int
    kind: ActivityKind
    path: str  # of the file that was read or changed, if any
    char_count: int
    call: ToolCall | None = None  # of a result that is not a file access


class ActivityLog:
    """The messages that retention considers, oldest first."""

    def __init__(self) -> None:
        self.activities: deque[Activity] = deque()
        self.dropped_ids: set[int] = set()
        self.refetched_ids: set[int] = set()
        self._char_count = 0

    def add_message(self, message: Message, step: int, call: ToolCall | None = None) -> None:
        """Append `message`, with its `call` if it is a result, and forget the oldest beyond the size limit."""
        char_count = len(message.text) + MESSAGE_OVERHEAD_CHARS
        kind: ActivityKind = "request"
        paths = [""]
        if isinstance(message, AssistantMessage):
            kind = "answer" if message.stop == "end" and not message.calls else "reply"
            char_count += sum(len(call.arguments) for call in message.calls)
        elif isinstance(message, ToolResult) and call:
            kind = _classify_result(message, call)
            paths = [access.path for access in message.file_accesses] or paths
        for path in paths:
            self._append_activity(Activity(message.id, step, kind, path, char_count, None if path else call))

    def add_attachments(self, message: UserMessage, step: int) -> None:
        """Count the files attached to `message` as seen, so that their lines can outlast a compaction."""
        char_counts: Counter[str] = Counter()
        for attachment in message.attachments:
            char_counts[attachment.path] += len(attachment.text)
        for path, char_count in char_counts.items():
            if char_count <= MAX_ATTACHMENT_CHARS:
                self._append_activity(Activity(message.id, step, "attachment", path, char_count))

    def add_handoff(self, compaction: Compaction, step: int) -> None:
        """Count the code that a handoff brought from the parent session as read."""
        for excerpt in compaction.working_set:
            self._append_activity(Activity(compaction.id, step, "read", excerpt.path, len(excerpt.text)))

    def find_fetch_ids(self, first_id: int) -> set[int]:
        """Return the ids of the reads and searches from `first_id` on."""
        recent = takewhile(lambda activity: activity.id >= first_id, reversed(self.activities))
        return {activity.id for activity in recent if activity.kind in ("read", "search")}

    def mark_dropped(self, ids: Iterable[int]) -> None:
        """Keep the content of messages that the user dropped from coming back."""
        self.dropped_ids.update(ids)

    def mark_restored(self, entry_id: int) -> None:
        """Revert `mark_dropped`."""
        self.dropped_ids.discard(entry_id)

    def mark_refetched(self, result_id: int) -> None:
        """Have the result's content retained longer."""
        self.refetched_ids.add(result_id)

    def _append_activity(self, activity: Activity) -> None:
        self.activities.append(activity)
        self._char_count += activity.char_count
        while self._char_count > MAX_TOTAL_CHARS and len(self.activities) > 1:
            self._char_count -= self.activities.popleft().char_count


def _classify_result(result: ToolResult, call: ToolCall) -> ActivityKind:
    if result.file:
        return "read" if result.file.action == "read" else "change"
    if result.failed:
        return "output"
    if result.name == "bash":
        if _READ_COMMAND.search(call.arguments):
            return "read"
        return "search" if _SEARCH_COMMAND.search(call.arguments) else "output"
    if result.name in _SEARCH_TOOLS:
        return "search"
    return "output" if result.name in _STATUS_TOOLS else "read"
