"""The user's manual changes to the context: undo, rewind, edit the summary, pin, drop and restore."""

from collections.abc import Callable

from deepctx.agent.compactor import Compactor
from deepctx.agent.errors import AgentBusyError
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.items import Item, create_item, render_item
from deepctx.context.pruning.truncation import plan_drop, plan_file_drop
from deepctx.context.summary_validation import clean_edited_summary, extract_title
from deepctx.session import entries
from deepctx.session.history import list_active_rewinds
from deepctx.util.errors import DeepctxError
from deepctx.util.markup import wrap_block
from deepctx.util.text import sanitize_text

MAX_PINS_SHARE = 0.5  # of Budget.post_compaction_tokens
_CONVERSATION_ENTRY_TYPES = (
    entries.Message | entries.Pruning | entries.Restore | entries.Compaction | entries.CompactionUndo
)


class ContextEditor:
    """Validates each change and records it. A change to the history discards any compaction in progress."""

    def __init__(
        self, recorder: SessionRecorder, models: ModelManager, compactor: Compactor, is_busy: Callable[[], bool]
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._compactor = compactor
        self._is_busy = is_busy

    def undo_compaction(self) -> None:
        """Revert the latest compaction. The agent must be idle."""
        self._require_idle()
        checkpoint = self._get_latest_checkpoint()
        if checkpoint.parent:
            raise DeepctxError(f"A handoff cannot be undone. /resume {checkpoint.parent} returns to its session.")
        self._compactor.discard()
        self._recorder.record(entries.CompactionUndo(target=checkpoint.id))
        budget = self._models.get_budget()
        if budget.used_tokens >= budget.hard_limit:
            warning = "The context no longer fits the window, so the next request will compact it again."
            self._recorder.record_notice(warning, "warning")

    def revise_summary(self, markdown: str) -> None:
        """Replace the text of the latest checkpoint's summary."""
        checkpoint = self._get_latest_checkpoint()
        summary = clean_edited_summary(self._models.get_budget(), markdown)
        if summary == checkpoint.summary:
            return
        self._compactor.discard()
        revision = entries.SummaryRevision(target=checkpoint.id, title=extract_title(summary), summary=summary)
        revision = self._recorder.record(revision)
        self._recorder.session.write_checkpoint(checkpoint.number, revision.title, revision.summary)

    def rewind(self, request_id: int) -> int:
        """Return to just before the user message `request_id`, and return the rewind's id. The agent must be idle."""
        self._require_idle()
        if all(request.id != request_id for request in self._recorder.context.requests):
            raise DeepctxError(f"There is no request {request_id} to return to.")
        self._compactor.discard()
        return self._recorder.record(entries.Rewind(target=request_id)).id

    def undo_rewind(self) -> entries.Rewind:
        """Reverse the latest rewind that is in effect, and return it. The conversation must not have continued."""
        self._require_idle()
        session = self._recorder.session
        rewinds = list_active_rewinds(session)
        if not rewinds:
            raise DeepctxError("There is nothing to redo.")
        later_ids = range(rewinds[-1].id, session.last_id + 1)
        later_entries = (session.read_entry(entry_id) for entry_id in later_ids if entry_id in session)
        if any(isinstance(entry, _CONVERSATION_ENTRY_TYPES) for entry in later_entries):
            raise DeepctxError("There is nothing to redo: the conversation has changed since the last undo.")
        self._compactor.discard()
        self._recorder.record(entries.RewindUndo(target=rewinds[-1].id))
        return rewinds[-1]

    def pin(self, text: str = "", target: int = 0) -> None:
        """Pin `text`, else the message `target`, else the user's last message."""
        context = self._recorder.context
        text = text.strip()
        if not text:
            if not (target or context.requests):
                raise DeepctxError("There is no message to pin yet. To pin a rule: /pin TEXT")
            target = target or context.requests[-1].id
            text = self._copy_message(target)
        text = sanitize_text(text)
        if any(pin.text == text and pin.target == target for pin in context.pins):
            raise DeepctxError("That is pinned already.")
        budget = self._models.get_budget()
        tokens = budget.count_tokens(text) + sum(budget.count_tokens(pin.text) for pin in context.pins)
        max_tokens = int(budget.post_compaction_tokens * MAX_PINS_SHARE)
        if tokens > max_tokens:
            raise DeepctxError(f"The pins would take {tokens:,} tokens; the limit for this window is {max_tokens:,}.")
        self._recorder.record(entries.Pin(text=text, target=target))

    def unpin(self, pin_id: int) -> None:
        """Remove the pin whose entry id is `pin_id`."""
        self._recorder.record(entries.Unpin(target=pin_id))

    def drop(self, item_id: int) -> None:
        """Remove an item from the context; it stays in the log."""
        item = self._get_item(item_id)
        if item.id in self._recorder.context.pinned_ids:
            raise DeepctxError("That is pinned. Unpin it first.")
        if item.is_state_note:
            raise DeepctxError("That note announces a pin or the mode. Unpin it, or change the mode.")
        if item.kind in ("summary", "record"):
            raise DeepctxError(f"A {item.kind} cannot be dropped.")
        pruning = plan_drop(item, self._models.get_budget())
        self._compactor.discard()  # its summary would still describe the dropped item
        self._recorder.record(pruning)

    def drop_working_set_file(self, path: str) -> None:
        """Remove the lines of one file from every working set."""
        for item in self._recorder.context.items:
            if item.kind == "working-set" and any(excerpt.path == path for excerpt in item.excerpts):
                self._compactor.discard()
                self._recorder.record(plan_file_drop(item, path, self._models.get_budget()))

    def restore(self, item_id: int) -> None:
        """Put a pruned or dropped item back in full."""
        if not self._get_item(item_id).is_pruned:
            raise DeepctxError(f"Item {item_id} is already in the context in full.")
        self._recorder.record(entries.Restore(target=item_id))

    def _copy_message(self, entry_id: int) -> str:
        entry = self._recorder.session.read_entry(entry_id)
        if isinstance(entry, entries.ToolResult):  # pinning it must not turn tool output into the user's instruction
            return wrap_block("data", entry.text, tool=entry.name)
        if not isinstance(entry, entries.Message | entries.Note):
            raise DeepctxError("Only a message or a result can be pinned.")
        return render_item(create_item(entry))

    def _get_item(self, item_id: int) -> Item:
        item = self._recorder.context.history.get_item(item_id)
        if item is None:
            raise DeepctxError(f"There is no item {item_id} in the context.")
        return item

    def _get_latest_checkpoint(self) -> entries.Compaction:
        checkpoints = self._recorder.context.checkpoints
        if not checkpoints:
            raise DeepctxError("There is no checkpoint yet.")
        return checkpoints[-1]

    def _require_idle(self) -> None:
        if self._is_busy():
            raise AgentBusyError
