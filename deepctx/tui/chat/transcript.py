"""The list of chat items, built from log entries and from agent events that are not logged."""

from collections.abc import Callable, Iterable

from deepctx.agent.events import (
    USER_CALL_ID,
    EntryLogged,
    Event,
    ReplyProgress,
    SubagentEvent,
    ToolOutput,
    ToolStarted,
    TurnEnded,
)
from deepctx.providers.base import ReasoningDelta, RetryScheduled, TextDelta
from deepctx.session import entries
from deepctx.session.history import decode_arguments, format_turn_changes
from deepctx.tui.chat.base_item import ChatItem
from deepctx.tui.chat.items import (
    CheckpointItem,
    NoticeItem,
    ReasoningItem,
    ReplyItem,
    StreamedItem,
    UserMessageItem,
    WelcomeItem,
)
from deepctx.tui.chat.subagent_row import SubagentProgress
from deepctx.tui.chat.tool_items import PruningMark, RunningItem, ShellCommandItem, ToolCallItem
from deepctx.util.formatting import format_token_change
from deepctx.util.text import truncate_line

_PRUNING_DESCRIPTIONS = {
    "images": "Removed old images",
    "dropped": "Dropped from the context",
    "too-large": "Shortened to fit",
}
_MAX_REASON_CHARS = 200
_RECENT_NOTICE_COUNT = 3  # a turn's error is not repeated if one of this many last items already shows it


class Transcript:
    """Owns `items`, which only grows, except at a rewind."""

    def __init__(
        self, on_item_changed: Callable[[ChatItem], None], logged_entries: Iterable[entries.AnyEntry] = ()
    ) -> None:
        """Start with `logged_entries`. `on_item_changed` is called for each item that is added or changed later."""
        self._welcome = WelcomeItem()
        self.items: list[ChatItem] = [self._welcome]
        self._streams: dict[type[StreamedItem], StreamedItem] = {}
        self._pending_calls: dict[str, RunningItem] = {}  # by call id
        self._finished_calls: dict[int, ToolCallItem] = {}  # by result id
        self._checkpoints: dict[int, CheckpointItem] = {}  # by compaction id
        self._on_item_changed: Callable[[ChatItem], None] = lambda item: None
        for entry in logged_entries:
            self._apply_entry(entry)
        self._on_item_changed = on_item_changed

    def add_item(self, item: ChatItem) -> None:
        """Append `item` to the chat."""
        self.items.append(item)
        self._on_item_changed(item)

    def handle_event(self, event: Event) -> None:
        """Apply an agent event. Events that have no effect on the chat are ignored."""
        match event:
            case ReplyProgress(TextDelta(text=text)):
                self._append_streamed_text(ReplyItem, text)
            case ReplyProgress(ReasoningDelta(text=text)):
                self._append_streamed_text(ReasoningItem, text)
            case ReplyProgress(RetryScheduled(reason=reason)) if self._streams:
                self._discard_streams()
                reason = truncate_line(reason, _MAX_REASON_CHARS)
                self.add_item(NoticeItem(f"The reply failed and is being retried: {reason}"))
            case ReplyProgress(RetryScheduled(reason=reason, seconds=0)):  # too brief for the status line to show
                self.add_item(NoticeItem(reason))
            case ToolStarted(call=call):
                self._start_call(call)
            case ToolOutput(call_id=call_id, text=text):
                self._append_call_output(call_id, text)
            case EntryLogged(entry=entry):
                self._apply_entry(entry)
            case SubagentEvent():
                self._update_subagent(event)
            case TurnEnded():
                self._end_turn(event)

    def find_item_index(self, entry_id: int) -> int:
        """Return the index of the item that displays an entry, else of the next item, else of the last one."""
        if call_item := self._finished_calls.get(entry_id):
            return self.items.index(call_item)
        return min(self._find_first_index_from(entry_id), len(self.items) - 1)

    def _find_first_index_from(self, entry_id: int) -> int:
        for index, item in enumerate(self.items):
            if item.entry_id is not None and item.entry_id >= entry_id:
                return index
        return len(self.items)

    def _apply_entry(self, entry: entries.AnyEntry) -> None:
        match entry:
            case entries.ToolResult():
                self._finish_call(entry)
            case entries.AssistantMessage():
                self._finish_reply(entry)
            case entries.SubagentStart():
                self._start_subagent(entry)
            case entries.UserMessage():
                self._hide_item(self._welcome)
                self.add_item(UserMessageItem(entry.id))
            case entries.Note(kind="shell"):
                self._finish_shell_command(entry)
            case entries.Notice():
                self.add_item(NoticeItem(entry.text, entry.level, entry.id))
            case entries.TurnChanges():
                self.add_item(NoticeItem(format_turn_changes(entry), "info", entry.id))
            case entries.Pruning():
                self._apply_pruning(entry)
            case entries.Restore(target=target):
                self._clear_pruning_marks(lambda mark: mark.replacement_id == target)
            case entries.Compaction():
                self._checkpoints[entry.id] = CheckpointItem(entry.id)
                self.add_item(self._checkpoints[entry.id])
            case entries.CompactionUndo(target=target) if target in self._checkpoints:
                self._checkpoints[target].is_undone = True
                self._on_item_changed(self._checkpoints[target])
            case entries.SummaryRevision(target=target) if target in self._checkpoints:
                self._checkpoints[target].revision_id = entry.id
                self._on_item_changed(self._checkpoints[target])
            case entries.Rewind(target=target):
                self._rewind_to(target)

    def _hide_item(self, item: ChatItem) -> None:
        item.is_hidden = True
        self._on_item_changed(item)

    def _append_streamed_text(self, item_type: type[StreamedItem], text: str) -> None:
        if item_type not in self._streams:
            if not text.strip():
                return
            self._streams[item_type] = item_type()
            self.add_item(self._streams[item_type])
        item = self._streams[item_type]
        item.append_chunk(text)
        self._on_item_changed(item)

    def _discard_streams(self) -> None:
        for item in self._streams.values():
            self._hide_item(item)
        self._streams.clear()

    def _finish_reply(self, message: entries.AssistantMessage) -> None:
        for item_type, text in ((ReasoningItem, message.reasoning), (ReplyItem, message.text)):
            if not text or text.isspace():
                continue
            if item := self._streams.pop(item_type, None):
                item.finish_streaming(message.id)
                self._on_item_changed(item)
            else:
                self.add_item(item_type(message.id))
        self._discard_streams()
        for call_index, call in enumerate(message.calls):
            self._pending_calls[call.id] = ToolCallItem(message.id, call_index)
            self.add_item(self._pending_calls[call.id])

    def _start_call(self, call: entries.ToolCall) -> None:
        if call.id not in self._pending_calls:  # no reply made this call, so it is the user's `!` command
            self._hide_item(self._welcome)
            self._pending_calls[call.id] = ShellCommandItem(str(decode_arguments(call)["command"]))
            self.add_item(self._pending_calls[call.id])
        self._append_call_output(call.id, "")

    def _append_call_output(self, call_id: str, text: str) -> None:
        if item := self._pending_calls.get(call_id):
            item.append_output(text)
            self._on_item_changed(item)

    def _start_subagent(self, start: entries.SubagentStart) -> None:
        item = self._pending_calls.get(start.call_id)
        if isinstance(item, ToolCallItem):
            item.subagent_progress = SubagentProgress(start)
            self._on_item_changed(item)

    def _update_subagent(self, event: SubagentEvent) -> None:
        item = self._pending_calls.get(event.status.call_id)
        if isinstance(item, ToolCallItem) and item.subagent_progress and item.subagent_progress.apply_event(event):
            self._on_item_changed(item)

    def _finish_call(self, result: entries.ToolResult) -> None:
        item = self._pending_calls.pop(result.call_id, None)
        if isinstance(item, ToolCallItem):
            item.finish_call(result.id)
            self._finished_calls[result.id] = item
            self._on_item_changed(item)

    def _finish_shell_command(self, note: entries.Note) -> None:
        item = self._pop_running_shell_command(note.command)
        if item is None:  # the note comes from the log
            self._hide_item(self._welcome)
            item = ShellCommandItem(note.command)
            self.add_item(item)
        item.finish_command(note)
        self._on_item_changed(item)

    def _pop_running_shell_command(self, command: str) -> ShellCommandItem | None:
        """Prefer the item that runs `command`. None does if the log has masked a secret in it."""
        items = {call_id: item for call_id, item in self._pending_calls.items() if isinstance(item, ShellCommandItem)}
        if not items:
            return None
        call_id = min(items, key=lambda call_id: items[call_id].command != command)
        del self._pending_calls[call_id]
        return items[call_id]

    def _apply_pruning(self, pruning: entries.Pruning) -> None:
        replacement_ids = {trim.id: trim.id for trim in pruning.trims}
        for fold in pruning.folds:
            replacement_ids.update(dict.fromkeys(fold.ids, fold.ids[0]))
        for result_id, replacement_id in replacement_ids.items():
            if item := self._finished_calls.get(result_id):
                first_pruning_id = item.pruning_mark.pruning_id if item.pruning_mark else pruning.id
                item.pruning_mark = PruningMark(first_pruning_id, replacement_id)
                self._on_item_changed(item)
        description = _PRUNING_DESCRIPTIONS.get(pruning.cause, "Pruned old tool output")
        sizes = format_token_change(pruning.before, pruning.after)
        self.add_item(NoticeItem(f"{description} · {sizes}", "info", pruning.id))

    def _clear_pruning_marks(self, is_restored: Callable[[PruningMark], bool]) -> None:
        for item in self._finished_calls.values():
            if item.pruning_mark and is_restored(item.pruning_mark):
                item.pruning_mark = None
                self._on_item_changed(item)

    def _rewind_to(self, entry_id: int) -> None:
        del self.items[self._find_first_index_from(entry_id) :]
        self._welcome.is_hidden = any(item.entry_id is not None for item in self.items)
        self._finished_calls = {
            result_id: item for result_id, item in self._finished_calls.items() if result_id < entry_id
        }
        self._clear_pruning_marks(lambda mark: mark.pruning_id > entry_id)

    def _end_turn(self, event: TurnEnded) -> None:
        """Text that was streamed but never logged stays on the screen, since it may be the only copy."""
        self._streams.clear()
        self._pending_calls = {
            call_id: item for call_id, item in self._pending_calls.items() if call_id.startswith(f"{USER_CALL_ID}-")
        }
        recent_notices = [item.text for item in self.items[-_RECENT_NOTICE_COUNT:] if isinstance(item, NoticeItem)]
        if event.error and event.error not in recent_notices:
            self.add_item(NoticeItem(event.error, "error"))
        elif event.outcome == "interrupted":
            self.add_item(NoticeItem("Stopped"))
