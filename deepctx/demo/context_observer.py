"""Infers prunings and compactions from successive requests, which are all that a model sees of the engine."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from deepctx.providers.base import Request
from deepctx.session.entries import AssistantMessage, Message, ToolResult, Usage, UserMessage
from deepctx.util.text import format_token_count, get_common_prefix_length

BYTES_PER_TOKEN = 4
COMPACTION_RATIO = 0.7  # in so small a window, the default leaves no space to work while a summary is written
_MESSAGE_OVERHEAD_TOKENS = 4
_SUMMARY_PREFIX = "There are earlier parts of the conversation."


class _Announcement(Struct, frozen=True):
    text: str
    key_hint: str = ""


class ContextObserver:
    """Counts the engine's rewrites of the context, and queues an announcement of each."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.compaction_threshold = int(window * COMPACTION_RATIO)
        self.used_tokens = 0
        self.pruning_count = 0
        self.compaction_count = 0
        self.is_compacting = False  # from the summary request until the summary is applied or cancelled
        self._previous_segments: list[str] = []
        self._previous_call_ids: list[str] = []
        self._seen_summaries: set[str] = set()
        self._is_writing_summary = False
        self._has_announced_summary = False
        self._announcements: list[_Announcement] = []

    def measure_usage(self, request: Request) -> Usage:
        """Count `request` as a server with a prefix cache would."""
        segments = _split_request(request)
        cached_count = get_common_prefix_length(segments, self._previous_segments)
        token_counts = [count_tokens(segment) for segment in segments]
        return Usage(input=sum(token_counts), cache_read=sum(token_counts[:cached_count]))

    def observe_request(self, request: Request) -> None:
        """Compare a turn's `request` with the previous one."""
        segments = _split_request(request)
        self.used_tokens = sum(map(count_tokens, segments))
        call_ids = [message.call_id for message in request.messages if isinstance(message, ToolResult)]
        # The environment message may come before the summary.
        summary = next((item.text for item in request.messages[:2] if item.text.startswith(_SUMMARY_PREFIX)), "")
        if self.is_compacting and summary and summary not in self._seen_summaries:
            self._record_compaction()
        elif self._has_lost_early_results(call_ids):
            self._record_pruning()
        if summary:
            self._seen_summaries.add(summary)
        self._previous_segments = segments
        self._previous_call_ids = call_ids
        self.is_compacting = self._is_writing_summary

    @contextmanager
    def track_summary(self) -> Iterator[None]:
        """Mark a summary as being written, and announce it if it is cancelled."""
        self.is_compacting = True
        self._is_writing_summary = True
        self._has_announced_summary = False
        try:
            yield
        except BaseException:
            self.is_compacting = False
            self._announcements.append(_Announcement("**The summary was cancelled**, and my context is unchanged."))
            raise
        finally:
            self._is_writing_summary = False

    def pop_announcements(self, *, with_key_hints: bool) -> list[str]:
        """Return and clear the queued announcements."""
        announcements = self._announcements
        self._announcements = []
        if self._is_writing_summary and not self._has_announced_summary:
            self._has_announced_summary = True
            used_ratio = self.used_tokens / self.window
            text = f"**The window is {used_ratio:.0%} full.** A summary is being written while I keep working."
            announcements.append(_Announcement(text, "**Esc** stops me; **Esc** again cancels it."))
        if with_key_hints:
            return [f"{announcement.text} {announcement.key_hint}".strip() for announcement in announcements]
        return [announcement.text for announcement in announcements]

    def _has_lost_early_results(self, call_ids: list[str]) -> bool:
        """Distinguish a pruning, which keeps the latest result, from a rewind, which removes it."""
        previous_ids = self._previous_call_ids
        return bool(previous_ids) and previous_ids[-1] in call_ids and not set(previous_ids) <= set(call_ids)

    def _record_pruning(self) -> None:
        self.pruning_count += 1
        if self.pruning_count == 1:
            text = "**Pruned.** My older reads have been condensed to a short record, with no model call."
            self._announcements.append(_Announcement(text, "**F2** shows what was removed, and restores it."))

    def _record_compaction(self) -> None:
        self.compaction_count += 1
        size = format_token_count(self.used_tokens)
        text = f"**Compacted.** I now hold {size} tokens: a summary, your words and my latest steps."
        self._announcements.append(_Announcement(text, "**F3** opens the checkpoint."))


def find_unanswered_message(request: Request) -> str | None:
    """Return the user's last message in `request`, if no reply follows it."""
    for message in reversed(request.messages):
        if isinstance(message, AssistantMessage):
            return None
        if isinstance(message, UserMessage) and not message.text.startswith(("<deepctx", _SUMMARY_PREFIX)):
            return message.text
    return None


def count_tokens(text: str) -> int:
    """Return the scripted model's token count for one message."""
    return len(text.encode()) // BYTES_PER_TOKEN + _MESSAGE_OVERHEAD_TOKENS


def serialize_message(message: Message) -> str:
    """Return the text of `message` together with its calls."""
    calls = message.calls if isinstance(message, AssistantMessage) else ()
    return message.text + "".join(call.name + call.arguments for call in calls)


def _split_request(request: Request) -> list[str]:
    tools = json.dumps([(tool.name, tool.description, tool.parameters) for tool in request.tools])
    return [request.system + tools, *map(serialize_message, request.messages)]
