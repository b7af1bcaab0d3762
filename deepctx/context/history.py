"""The conversation as the model sees it, built from the log one entry at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from deepctx.context.breakpoints import find_cache_breakpoints
from deepctx.context.items import Item, create_item, create_summary_item
from deepctx.context.rewrites import apply_compaction, apply_pruning, mark_rewritten_replies
from deepctx.context.tracking.activity import ActivityLog
from deepctx.session.entries import (
    INTERRUPTED_BRIEF,
    AnyEntry,
    AssistantMessage,
    Compaction,
    Message,
    Note,
    PlanItem,
    Pruning,
    SummaryRevision,
    ToolCall,
    ToolResult,
    UserMessage,
)
from deepctx.util.errors import DeepctxError
from deepctx.util.markup import wrap_block
from deepctx.util.text import get_common_prefix_length
lazy from deepctx.context.tracking.observations import ObservationCache

INTERRUPTED = "Interrupted before it returned. It may or may not have taken effect, and it was not run again."
LOST_REQUEST = "The first request was lost to damage in the log."


class History:
    """The current items, and the facts about the conversation that outlive them.

    `items` is only appended to. A rewrite assigns a new list, so the old one remains a valid snapshot.
    """

    def __init__(self, read_entry: Callable[[int], AnyEntry]) -> None:
        self.read_entry = read_entry
        self.items: list[Item] = []
        self.open_calls: dict[str, ToolCall] = {}  # by call id: calls of the last reply that have no result yet
        self.step = 0
        self.requests: list[UserMessage] = []  # without images or the text of attachments
        self.shortened_requests: dict[int, str] = {}  # by id: the text of one that was dropped, cut or lost its images
        self.last_answer_id = 0
        self.checkpoints: list[Compaction] = []
        self.plan: tuple[PlanItem, ...] = ()
        self.skill_result_ids: dict[str, int] = {}  # by skill name
        self.instruction_notes: dict[str, Note] = {}  # by path: the scoped instructions in the context, oldest first
        self.file_actions: dict[str, Literal["read", "changed"]] = {}  # by path, most recent last
        self.deleted_paths: set[str] = set()  # the changed paths that no longer exist
        self.known_digests: dict[str, str] = {}  # by path, most recent last: the version that the model knows of
        self.outdated_note_ids: dict[str, int] = {}  # by path: the last note that reported a change on disk
        self.turn_changed_paths: dict[str, None] = {}  # an ordered set
        self.last_file_change_id = 0
        self.activity = ActivityLog()
        self.surviving_breakpoints: tuple[int, ...] | None = None  # of the last request, if a rewrite followed it
        self._items_by_id: dict[int, Item] | None = None
        self._paired_count = 0  # leading items that check_pairing has already verified

    @property
    def last_compacted_id(self) -> int:
        """The last entry that a summary stands for, or 0 before the first compaction."""
        return self.checkpoints[-1].replaced[1] if self.checkpoints else 0

    @cached_property
    def observations(self) -> ObservationCache:
        """The parsed form of `activity`, which a session that never prunes does not need."""
        return ObservationCache(self.activity, self.read_entry)

    def get_item(self, item_id: int) -> Item | None:
        """Look up an item. A compaction's id gives its working set if it has one, else its summary."""
        if self._items_by_id is None:
            self._items_by_id = {item.id: item for item in self.items if not item.is_placeholder}
        return self._items_by_id.get(item_id)

    def is_in_view(self, entry_id: int) -> bool:
        """Return whether the entry is in the context, unshortened."""
        item = self.get_item(entry_id)
        return item is not None and not item.is_pruned

    def get_cached_breakpoints(self) -> tuple[int, ...]:
        """Return the prefix lengths of `items` that the last request marked for the cache."""
        if self.surviving_breakpoints is None:
            return find_cache_breakpoints(self.items)
        return self.surviving_breakpoints

    def check_pairing(self, item_count: int) -> None:
        """Assert that every call in `items[:item_count]` has exactly one result. Each item is checked once."""
        if item_count < self._paired_count:
            assert self.items[item_count].kind != "result", "the request ends between a call and its result"
            return
        pending_ids: set[str] = set()
        for item in self.items[self._paired_count : item_count]:
            if isinstance(item.message, ToolResult):
                assert item.message.call_id in pending_ids, f"result {item.id} has no call"
                pending_ids.remove(item.message.call_id)
            else:
                assert not pending_ids, f"calls {pending_ids} have no result"
                pending_ids = {call.id for call in item.calls}
        assert not pending_ids, f"calls {pending_ids} have no result"
        self._paired_count = item_count

    def add(self, entry: Message | Note) -> None:
        """Append the entry's item, and repair any gap that log damage left before it."""
        if isinstance(entry, ToolResult):
            self._add_result(entry)
            return
        self._close_lost_calls()
        if isinstance(entry, AssistantMessage):
            self._add_reply(entry)
            return
        if isinstance(entry, Note) and entry.kind == "instructions":
            self.instruction_notes.pop(entry.path, None)
            self.instruction_notes[entry.path] = entry
        if isinstance(entry, Note) and entry.digests:
            self.known_digests.update(entry.digests)
            self.outdated_note_ids.update(dict.fromkeys(entry.digests, entry.id))
        if isinstance(entry, UserMessage):
            self.turn_changed_paths = {}
            for attachment in entry.attachments:
                self._set_known_digest(attachment.path, attachment.digest)
            attachments = tuple(replace(attachment, text="") for attachment in entry.attachments)
            self.requests.append(replace(entry, attachments=attachments, images=()))
            self.activity.add_message(entry, self.step)
            self.activity.add_attachments(entry, self.step)
        self._append_item(create_item(entry, self.step))

    def mark_file_changed(self, path: str, entry_id: int, *, is_deleted: bool) -> None:
        """Note that the entry `entry_id` logs a change of `path`."""
        self.file_actions.pop(path, None)
        self.file_actions[path] = "changed"
        if is_deleted:
            self.deleted_paths.add(path)
        else:
            self.deleted_paths.discard(path)
        self.turn_changed_paths[path] = None
        self.last_file_change_id = entry_id

    def prune(self, pruning: Pruning) -> None:
        """Apply a logged pruning."""
        self._replace_items(apply_pruning(self.items, pruning))
        if pruning.cause in ("dropped", "too-large", "images"):
            self.shortened_requests |= {trim.id: trim.text for trim in pruning.trims}
        if pruning.cause == "dropped":
            self.activity.mark_dropped(trim.id for trim in pruning.trims)

    def compact(self, compaction: Compaction) -> None:
        """Apply a logged compaction and keep it as a checkpoint."""
        carried_paths = {file.path for file in compaction.carryover.instructions} if compaction.carryover else set()
        self.instruction_notes = {
            path: note
            for path, note in self.instruction_notes.items()
            if path in carried_paths or note.id > compaction.replaced[1]
        }
        self.checkpoints.append(replace(compaction, working_set=(), evidence="", trims=()))
        self._replace_items(apply_compaction(self.items, compaction))
        if compaction.cause == "handoff":
            self.activity.add_handoff(compaction, self.step)

    def revise_summary(self, revision: SummaryRevision) -> None:
        """Replace the latest checkpoint's summary. A revision of any other checkpoint has no effect."""
        if not self.checkpoints or self.checkpoints[-1].id != revision.target:
            return
        self.checkpoints[-1] = replace(self.checkpoints[-1], title=revision.title, summary=revision.summary)
        self._replace_items([create_summary_item(self.checkpoints[-1]), *self.items[1:]])

    def restore(self, item_id: int) -> None:
        """Replace a pruned item with the logged messages that it came from."""
        item = self.get_item(item_id)
        if item is None or not item.is_pruned:
            return
        try:
            entries = [self.read_entry(entry_id) for entry_id in item.covered_ids or (item.id,)]
        except DeepctxError:  # one of them is damaged
            return
        originals = []
        for entry in entries:
            assert isinstance(entry, Message | Note)
            originals.append(replace(create_item(entry, item.step), is_restored=True))
            self.shortened_requests.pop(entry.id, None)
            self.activity.mark_restored(entry.id)
        index = self.items.index(item)
        self._replace_items([*self.items[:index], *originals, *self.items[index + 1 :]])

    def invalidate_reasoning(self) -> None:
        """Mark every reply as rewritten, after a change that precedes all messages."""
        self._set_items(mark_rewritten_replies(self.items, 0))

    def _add_reply(self, reply: AssistantMessage) -> None:
        if not reply.rewritten:
            self.surviving_breakpoints = None
        if not (reply.calls or reply.text.strip()):
            return  # providers reject an empty message
        if not self.items:  # some providers reject a conversation that the user does not open
            message = UserMessage(text=wrap_block("deepctx", LOST_REQUEST))
            self._append_item(Item(id=reply.id, kind="note", message=message, last_entry_id=0, is_placeholder=True))
        self.step += 1
        self.open_calls = {call.id: call for call in reply.calls}
        if reply.stop == "end" and not reply.calls:
            self.last_answer_id = reply.id
        self.activity.add_message(reply, self.step)
        self._append_item(create_item(reply, self.step))

    def _add_result(self, result: ToolResult) -> None:
        call = self.open_calls.pop(result.call_id, None)
        if call is None:
            return  # its call was lost to log damage
        if result.plan is not None:
            self.plan = result.plan
        if result.skill:
            self.skill_result_ids[result.skill] = result.id
        for access in result.file_accesses:
            self.file_actions[access.path] = self.file_actions.pop(access.path, "read")
            # An edit shows only its own lines, so it does not reveal another change that preceded it.
            if access.action != "edit" or self.known_digests.get(access.path, access.before) == access.before:
                self._set_known_digest(access.path, access.after)
            if access.action != "read":
                self.mark_file_changed(access.path, result.id, is_deleted=bool(access.before and not access.after))
        self.activity.add_message(result, self.step, call)
        self._append_item(create_item(result, self.step))

    def _set_known_digest(self, path: str, digest: str) -> None:
        self.known_digests.pop(path, None)
        if digest:
            self.known_digests[path] = digest

    def _close_lost_calls(self) -> None:
        """Add a placeholder for each result lost to log damage, so that requests stay valid."""
        for call in self.open_calls.values():
            reply = next(item for item in reversed(self.items) if item.calls)
            placeholder = Item(
                id=reply.id,
                kind="result",
                message=create_interrupted_result(call),
                last_entry_id=self.items[-1].last_entry_id,
                step=self.step,
                is_placeholder=True,
            )
            self._append_item(placeholder)
        self.open_calls = {}

    def _append_item(self, item: Item) -> None:
        self.items.append(item)
        if self._items_by_id is not None and not item.is_placeholder:
            self._items_by_id[item.id] = item

    def _replace_items(self, items: list[Item]) -> None:
        unchanged_count = get_common_prefix_length(self.items, items)
        self.surviving_breakpoints = tuple(
            length for length in self.get_cached_breakpoints() if length <= unchanged_count
        )
        self._set_items(mark_rewritten_replies(items, unchanged_count))

    def _set_items(self, items: list[Item]) -> None:
        self.items = items
        self._items_by_id = None
        self._paired_count = 0


def create_interrupted_result(call: ToolCall, text: str = INTERRUPTED) -> ToolResult:
    """Create the failed result of a call that never returned."""
    return ToolResult(call_id=call.id, name=call.name, text=text, failed=True, brief=INTERRUPTED_BRIEF)
