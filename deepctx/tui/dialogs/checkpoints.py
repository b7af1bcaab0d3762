"""The checkpoint browser: see what each compaction lost, search, pin a line, and edit, undo, fork or cancel."""

import asyncio
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from deepctx.agent.agent import Agent
from deepctx.agent.compactor import CompactionStatus
from deepctx.session.checkpoints import CAUSE_LABELS
from deepctx.session.entries import Compaction
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.browser import SearchableBrowser
from deepctx.tui.dialogs.checkpoint_documents import (
    build_changed_file_passages,
    build_checkpoint_passages,
    build_comparison_passages,
    split_markdown,
)
from deepctx.tui.dialogs.checkpoint_fork import ForkFromCheckpoint, ask_to_fork
from deepctx.tui.dialogs.choice import ask_confirmation
from deepctx.tui.dialogs.passages import PassageView
from deepctx.tui.dialogs.replaced_messages import JumpToEntry, ReplacedMessagesBrowser
from deepctx.tui.dialogs.widgets import Caption
from deepctx.tui.editor import edit_in_external_editor
from deepctx.tui.panels.size_plot import render_size_plot
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.errors import DeepctxError
from deepctx.util.formatting import format_time_of_day
from deepctx.util.markup import strip_tags
from deepctx.util.text import format_token_count, pluralize
from deepctx.workspace.file_changes import list_changed_paths

type CheckpointRow = Compaction | CompactionStatus

_MIN_COLUMNS_FOR_CAUSE = 72
_PLOT_ROWS = 3
_EMPTY_TEXT = "No checkpoints yet. Each compaction leaves one, and n starts one now."
_CHECKPOINT_ACTIONS = ("toggle_comparison", "show_messages", "fork", "toggle_pin", "jump_to_next")
_LATEST_CHECKPOINT_ACTIONS = ("edit_summary", "undo_compaction")


class CheckpointBrowser(SearchableBrowser[CheckpointRow, ForkFromCheckpoint | JumpToEntry]):
    """Lists a running compaction and the checkpoints, newest first. With `checkpoint_number` it opens on that one."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (30, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f3", "interrupt"),
        Binding("x", "cancel_compaction", "cancel the compaction"),
        Binding("p", "toggle_pin", "pin"),
        Binding("tab", "jump_to_next", "next part"),
        Binding("m", "show_messages", "messages"),
        Binding("c", "toggle_comparison", "compare"),
        Binding("f", "fork", "fork"),
        Binding("e", "edit_summary", "edit"),
        Binding("u", "undo_compaction", "undo"),
        Binding("n", "start_compaction", "compact now"),
    ]

    document_view: PassageView

    def __init__(self, agent: Agent, checkpoint_number: int | None = None) -> None:
        super().__init__("Checkpoints", "Search all summaries and what they carried")
        self.document_view = PassageView()
        self._agent = agent
        self._initial_number = checkpoint_number
        self._is_comparing = False
        self._is_editor_open = False
        self._rejected_edit = ""  # offered again the next time the editor opens
        self._list_inputs: object = None  # the list is rebuilt only when these change
        self._search_texts: dict[int, str] = {}  # case-folded, by checkpoint id
        self._shown_summary = ""  # of the running compaction
        self._plot = Caption(lambda width: render_size_plot(agent.context.size_samples, width, _PLOT_ROWS))

    @property
    def highlighted_checkpoint(self) -> Compaction | None:
        """The checkpoint under the cursor. A running compaction is none yet."""
        item = self.row_list.highlighted_item
        return item if isinstance(item, Compaction) else None

    def compose_body(self) -> ComposeResult:
        """Yield the list beside the size plot, above a document of the full width."""
        yield self.search_field
        yield Horizontal(self.row_list, self._plot, classes="overview")
        yield self.document_view

    def on_mount(self) -> None:
        """Load the list."""
        self.refresh_content()
        if self._initial_number is not None:
            self.action_select()

    def refresh_content(self) -> None:
        """Follow the checkpoints, the pins and a streaming summary."""
        super().refresh_content()
        agent = self._agent
        self.document_view.pinned_texts = {pin.text for pin in agent.context.pins}
        inputs = (agent.context.checkpoints.copy(), agent.compaction_status)
        if inputs != self._list_inputs:
            self._list_inputs = inputs
            self._search_texts.clear()
            self._rebuild_list(keep_cursor=True)
            self._plot.redraw()
        elif isinstance(self.row_list.highlighted_item, CompactionStatus):
            self._show_streamed_summary()

    def apply_query(self) -> None:
        """List the checkpoints that have every word, and go to the first match in the newest."""
        self._rebuild_list(keep_cursor=False)

    def render_item(self, item: CheckpointRow, width: int) -> Line:
        """Render the number, title, time, cause and the sizes before and after."""
        if isinstance(item, CompactionStatus):
            started = f"since {format_time_of_day(item.started_at)}"
            return justify_line([("◆ Compacting", "bold violet")], [(started, "muted")], width)
        details = [(f"{format_time_of_day(item.at)}  ", "muted")]
        if width >= _MIN_COLUMNS_FOR_CAUSE:
            details.append((f"{CAUSE_LABELS[item.cause]:<9}  ", "muted"))
        details.append((f"{format_token_count(item.before):>4} → {format_token_count(item.after):>4}", ""))
        return justify_line([(f"{item.number}. ", "bold violet"), (item.title, "")], details, width)

    def show_item(self, item: CheckpointRow | None) -> None:
        """Show the checkpoint, its difference from the previous one, or the summary that is being written."""
        self.workers.cancel_group(self, "changed files")
        if not isinstance(item, Compaction):
            self._shown_summary = ""
            self.document_view.set_passages([])
            if item is not None:
                self._show_streamed_summary()
            return
        previous = next((other for other in reversed(self._agent.context.checkpoints) if other.id < item.id), None)
        if self._is_comparing:
            self.document_view.set_passages(build_comparison_passages(item, previous))
            return
        passages = build_checkpoint_passages(item, previous, self._agent.session)
        self.document_view.set_passages(passages, self.search_terms)
        self.run_worker(asyncio.create_task(self._append_changed_files(item, previous)), group="changed files")

    def set_reading(self, is_reading: bool) -> None:
        """Show the line cursor while reading."""
        self.document_view.has_cursor = is_reading
        self.document_view.refresh()
        super().set_reading(is_reading)

    def get_browsing_hint_overrides(self) -> dict[str, str]:
        """Show only the actions that apply to the highlighted row."""
        overrides = super().get_browsing_hint_overrides()
        checkpoint = self.highlighted_checkpoint
        if self.is_reading:
            overrides |= dict.fromkeys(("toggle_comparison", "fork", "undo_compaction"), "") | {"move_up": "line"}
            if self.document_view.highlighted_text in self.document_view.pinned_texts:
                overrides["toggle_pin"] = "unpin"
        else:
            overrides["toggle_pin"] = ""
            if checkpoint:
                overrides["select"] = "read, pin"
        if self.search_terms:
            overrides["jump_to_next"] = "next match"
        if self._is_comparing:
            overrides |= {"toggle_comparison": "summary", "toggle_pin": "", "jump_to_next": ""}
        if checkpoint is None:
            overrides |= dict.fromkeys(_CHECKPOINT_ACTIONS, "")
        if not self._is_latest(checkpoint):
            overrides |= dict.fromkeys(_LATEST_CHECKPOINT_ACTIONS, "")
        if self._agent.compaction_status is None:
            overrides["cancel_compaction"] = ""
        if self.row_list.items:
            overrides["start_compaction"] = ""
        return overrides

    def intercept_key(self, event: events.Key) -> bool:
        """Ignore keys while the editor is open, since another task would cancel it."""
        return self._is_editor_open or super().intercept_key(event)

    def action_jump_to_next(self) -> None:
        """Go to the next search match, or else to the next part of the checkpoint."""
        self.document_view.jump_to_next()
        self.clear_status()

    def move_cursor(self, row_count: int) -> None:
        """Also update the hints, since the new line may be pinned."""
        super().move_cursor(row_count)
        self.clear_status()

    def action_toggle_pin(self) -> None:
        """Pin the line under the cursor, or unpin it. From the list, first show the cursor."""
        text = self.document_view.highlighted_text
        if not (text and self.highlighted_checkpoint):
            return
        if not self.is_reading:
            self.set_reading(True)
            self.show_status("Move to a line, and p pins it.", "muted")
            return
        editor = self._agent.editor
        with self.report_errors():
            if pin := next((pin for pin in self._agent.context.pins if pin.text == text), None):
                editor.unpin(pin.id)
                status = "Unpinned."
            else:
                editor.pin(text)
                status = "Pinned: the model gets it with its next request, and keeps it."
            self.refresh_content()
            self.document_view.refresh()
            self.show_status(status)

    def action_toggle_comparison(self) -> None:
        """Switch between the summary and its diff."""
        self._is_comparing = not self._is_comparing
        self.reload_document()

    def action_start_compaction(self) -> None:
        """Compact now, and show the summary as it streams."""
        with self.report_errors():
            self._agent.start_compaction()
            self.refresh_content()
            self.row_list.move_to(0)

    def action_cancel_compaction(self) -> None:
        """Cancel the running compaction without stopping the turn."""
        with self.report_errors():
            self._agent.cancel_compaction()
            self.refresh_content()
            self.show_status("Compaction cancelled.")

    def action_show_messages(self) -> None:
        """Open the messages that the highlighted checkpoint replaced."""
        if checkpoint := self.highlighted_checkpoint:
            self.start_task(self._show_messages(checkpoint))

    def action_fork(self) -> None:
        """Finish with a fork request, after a preview of the files."""
        if checkpoint := self.highlighted_checkpoint:
            self.start_task(self._confirm_fork(checkpoint))

    def action_edit_summary(self) -> None:
        """Edit the latest summary in the external editor."""
        if checkpoint := self._require_latest_checkpoint("edited"):
            self._is_editor_open = True
            self.start_task(self._edit_summary(checkpoint))

    def action_undo_compaction(self) -> None:
        """Undo the latest compaction, after a confirmation."""
        if checkpoint := self._require_latest_checkpoint("undone"):
            self.start_task(self._confirm_undo(checkpoint))

    def _rebuild_list(self, *, keep_cursor: bool) -> None:
        checkpoints = self._agent.context.checkpoints
        rows: list[CheckpointRow] = [item for item in reversed(checkpoints) if self._is_match(item)]
        title = "Checkpoints"
        if self.search_terms:
            title = f"{len(rows):,} of {pluralize(len(checkpoints), 'checkpoint')}"
        elif self._agent.compaction_status:
            rows.insert(0, self._agent.compaction_status)
        number = self._initial_number
        if self.row_list.items:
            number = self.highlighted_checkpoint.number if keep_cursor and self.highlighted_checkpoint else None
        indexes = (index for index, row in enumerate(rows) if isinstance(row, Compaction) and row.number == number)
        previous_item = self.row_list.highlighted_item
        self.set_title(title)
        self.set_class(not checkpoints, "-empty")
        self.row_list.empty_text = "Nothing matches." if checkpoints else _EMPTY_TEXT
        self.row_list.set_items(rows, next(indexes, 0))
        self.row_list.refresh(layout=True)
        if not keep_cursor or self.row_list.highlighted_item != previous_item:
            self.reload_document()

    def _is_match(self, checkpoint: Compaction) -> bool:
        if not self.search_terms:
            return True
        if checkpoint.id not in self._search_texts:
            text = f"{checkpoint.title}\n{checkpoint.summary}\n{strip_tags(checkpoint.carried)}"
            self._search_texts[checkpoint.id] = text.casefold()
        return all(term in self._search_texts[checkpoint.id] for term in self.search_terms)

    def _show_streamed_summary(self) -> None:
        summary = self._agent.streamed_summary or "Waiting for the summary…"
        if summary != self._shown_summary:
            self._shown_summary = summary
            self.document_view.show_end(split_markdown(summary))

    async def _append_changed_files(self, checkpoint: Compaction, previous: Compaction | None) -> None:
        after_id = previous.id if previous else 0
        with self.report_errors():
            paths = await asyncio.to_thread(list_changed_paths, self._agent.session, after_id, checkpoint.id)
            self.document_view.append_passages(build_changed_file_passages(paths, previous))

    def _is_latest(self, checkpoint: Compaction | None) -> bool:
        return checkpoint is not None and checkpoint in self._agent.context.checkpoints[-1:]

    def _require_latest_checkpoint(self, participle: str) -> Compaction | None:
        """Return the highlighted checkpoint if it is the latest, and otherwise explain the refusal."""
        checkpoint = self.highlighted_checkpoint
        if checkpoint is None or self._is_latest(checkpoint):
            return checkpoint
        message = f"Only the latest checkpoint can be {participle}. To continue from this one, fork it with f."
        self.show_status(message, "warning")
        return None

    async def _show_messages(self, checkpoint: Compaction) -> None:
        if jump := await show_dialog(self.app, ReplacedMessagesBrowser(self._agent, checkpoint)):
            self.finish(jump)

    async def _confirm_fork(self, checkpoint: Compaction) -> None:
        if fork := await ask_to_fork(self.app, self._agent, checkpoint):
            self.finish(fork)

    async def _confirm_undo(self, checkpoint: Compaction) -> None:
        growth = format_token_count(max(checkpoint.before - checkpoint.after, 0))
        text = f"The messages that it replaced return to the context, which grows by about {growth} tokens."
        if not await ask_confirmation(self.app, f"Undo checkpoint {checkpoint.number}?", text, "Undo"):
            return
        if self._agent.context.checkpoints[-1].id != checkpoint.id:
            raise DeepctxError("A newer checkpoint was made meanwhile, so nothing was undone.")
        self._agent.editor.undo_compaction()
        self.refresh_content()
        self.show_status("Undone. The messages are back in the context.")

    async def _edit_summary(self, checkpoint: Compaction) -> None:
        try:
            summary = await edit_in_external_editor(self.app, self._rejected_edit or checkpoint.summary)
        finally:
            self._is_editor_open = False
        self._rejected_edit = ""
        if summary is None or summary.strip() in ("", checkpoint.summary.strip()):
            self.show_status("The summary is unchanged.", "muted")
            return
        latest = self._agent.context.checkpoints[-1]
        if latest.id != checkpoint.id:
            reason = "A newer checkpoint was made meanwhile. Your text now follows its summary."
            self._reject_edit(f"{latest.summary}\n\n{summary}", reason)
            return
        try:
            self._agent.editor.revise_summary(summary)
        except DeepctxError as error:
            self._reject_edit(summary, str(error))
            return
        self.refresh_content()
        self.show_status("Saved. The model gets your wording from its next step on.")

    def _reject_edit(self, summary: str, reason: str) -> None:
        self._rejected_edit = summary
        self.refresh_content()
        self.row_list.move_to(1 if self._agent.compaction_status else 0)
        self.reload_document()
        self.show_status(f"{reason} Press e to continue editing.", "error")
