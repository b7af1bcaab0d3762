"""The review of a handoff's summary, before the new session starts."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from deepctx.agent.handoff import Handoff
from deepctx.session.entries import Compaction
from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.scrolling import DocumentView
from deepctx.tui.editor import edit_in_external_editor
from deepctx.tui.render.documents import Document, create_markdown_document, create_text_document, join_documents
from deepctx.util.formatting import format_token_change
from deepctx.util.text import pluralize, truncate_line

_MAX_GOAL_CHARS = 300


class HandoffDialog(Dialog[str]):
    """Has the summary written, and finishes with it as the user accepted it. Closing cancels the request."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [Binding("e", "edit_summary", "edit")]

    def __init__(self, handoff: Handoff) -> None:
        super().__init__("Hand off to a new session")
        self._handoff = handoff
        self._view = DocumentView(self._build_goal_document())
        self._summary = ""  # the last valid one
        self._editor_text = ""  # also an edit that was rejected, so that it is not lost
        self._is_editor_open = False

    @property
    def scroller(self) -> DocumentView:
        """The summary."""
        return self._view

    def compose_body(self) -> ComposeResult:
        """Yield the summary's view."""
        yield self._view

    def on_mount(self) -> None:
        """Request the summary."""
        self.show_status("Writing a summary for this goal…", "muted")
        self.start_task(self._write_summary())

    def get_hint_overrides(self) -> dict[str, str]:
        """Offer only Esc until there is a summary."""
        if not self._summary:
            return {"move_up": "", "select": "", "edit_summary": "", "back": "cancel"}
        return {"move_up": "scroll", "select": "start", "back": "cancel"}

    def intercept_key(self, event: events.Key) -> bool:
        """Ignore keys while the editor is open, since another task would cancel it."""
        return self._is_editor_open

    def action_select(self) -> None:
        """Accept the summary that is shown."""
        if self._summary:
            self.finish(self._summary)

    def action_edit_summary(self) -> None:
        """Edit the summary in the external editor."""
        if self._summary:
            self._is_editor_open = True
            self.start_task(self._edit_summary())

    async def _write_summary(self) -> None:
        self._show_summary(await self._handoff.write_summary())

    async def _edit_summary(self) -> None:
        try:
            summary = await edit_in_external_editor(self.app, self._editor_text)
        finally:
            self._is_editor_open = False
        if summary is not None:
            self._show_summary(summary)

    def _show_summary(self, summary: str) -> None:
        self._editor_text = summary.strip() or self._summary
        checkpoint = self._handoff.plan_checkpoint(summary)
        self._summary = checkpoint.summary
        contents = create_text_document((f"{_describe_contents(checkpoint)}\n", "muted"))
        self._view.set_document(
            join_documents(self._build_goal_document(), contents, create_markdown_document(checkpoint.summary))
        )
        self.clear_status()

    def _build_goal_document(self) -> Document:
        return create_text_document((f"Goal: {truncate_line(self._handoff.goal, _MAX_GOAL_CHARS)}", "bold"))


def _describe_contents(checkpoint: Compaction) -> str:
    parts = ["this summary"]
    if checkpoint.carryover and checkpoint.carryover.pins:
        parts.append(pluralize(len(checkpoint.carryover.pins), "pin"))
    if paths := dict.fromkeys(excerpt.path for excerpt in checkpoint.working_set if excerpt.path):
        parts.append(f"code from {', '.join(paths)}")
    sizes = f"{format_token_change(checkpoint.before, checkpoint.after)} tokens"
    return f"{sizes}: {'; '.join(parts)}"
