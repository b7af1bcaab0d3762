"""The review screen: the files that the agent changed, each with its diff."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType

from deepctx.commands.changes import format_patch, format_total_line_counts
from deepctx.tui.dialogs.browser import Browser
from deepctx.tui.dialogs.choice import ask_confirmation
from deepctx.tui.render.documents import Document, create_diff_document, create_text_document, join_documents
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.file_changes import FileChange
from deepctx.workspace.file_restore import RestoreStep

_MAX_PATH_CHARS = 400


@dataclass(frozen=True)
class ReviewActions:
    """The screen's operations. Each takes whether the scope is the last turn, rather than the whole session."""

    load_changes: Callable[[bool], Awaitable[list[FileChange]]]
    preview_revert: Callable[[str, bool], Awaitable[RestoreStep]]
    apply_revert: Callable[[RestoreStep, bool], Awaitable[RestoreStep]]


class ReviewBrowser(Browser[FileChange, None]):
    """Lists the changed files of the session or of the last turn, and reverts one at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "toggle_scope", "last turn"),
        Binding("r", "revert", "revert file"),
    ]

    def __init__(self, actions: ReviewActions, *, is_turn_only: bool) -> None:
        super().__init__("Changes", empty_text="Comparing…")
        self._actions = actions
        self._is_turn_only = is_turn_only

    def on_mount(self) -> None:
        """Load the list."""
        self.start_task(self._load_changes(self._is_turn_only))

    def render_item(self, item: FileChange, width: int) -> Line:
        """Render git's status letter, the end of the path, and the line counts."""
        counts: Line = []
        if item.added:
            counts.append((f" +{item.added:,}", "success"))
        if item.removed:
            counts.append((f" −{item.removed:,}", "error"))
        path_width = max(width - sum(len(text) for text, _ in counts) - 2, 2)
        path = truncate_line(item.path, _MAX_PATH_CHARS)
        if len(path) > path_width:
            path = "…" + path[1 - path_width :]
        return justify_line([_render_status(item), (path, "")], counts, width)

    def build_document(self, item: FileChange) -> Document:
        """Return the path and the diff."""
        heading = create_text_document((truncate_line(item.path, _MAX_PATH_CHARS), "bold"))
        return join_documents(heading, create_diff_document(format_patch(item)))

    def get_hint_overrides(self) -> dict[str, str]:
        """Name the other scope, and offer a revert only if there is a file."""
        overrides = super().get_hint_overrides()
        if self._is_turn_only:
            overrides["toggle_scope"] = "whole session"
        if not self.row_list.items:
            overrides["revert"] = ""
        return overrides

    def action_toggle_scope(self) -> None:
        """Switch between the whole session and the last turn."""
        self.start_task(self._load_changes(not self._is_turn_only))

    def action_revert(self) -> None:
        """Revert the highlighted file to the start of the scope, after a confirmation."""
        if change := self.row_list.highlighted_item:
            self.run_worker(self._revert_file(change.path))  # not exclusive: a second key must not cancel the write

    async def _load_changes(self, is_turn_only: bool) -> None:
        changes = await self._actions.load_changes(is_turn_only)
        self._is_turn_only = is_turn_only
        totals = f"{pluralize(len(changes), 'file')}, {format_total_line_counts(changes)}"
        self.set_title(f"Changes in {self._describe_scope()} · {totals}")
        self.row_list.empty_text = "The agent has changed nothing."
        self.row_list.set_items(sorted(changes, key=lambda change: change.path))
        self.reload_document()

    async def _revert_file(self, path: str) -> None:
        try:
            step = _require_applicable(await self._actions.preview_revert(path, self._is_turn_only))
            outcome = "be deleted" if step.action == "delete" else "be restored"
            text = f"{path} will {outcome}, as it was before {self._describe_scope()}."
            if not await ask_confirmation(self.app, "Revert this file?", text, "Revert"):
                return
            _require_applicable(await self._actions.apply_revert(step, self._is_turn_only))
            await self._load_changes(self._is_turn_only)
            self.show_status(f"Reverted {path}")
        except DeepctxError as error:
            self.show_status(str(error), "error")

    def _describe_scope(self) -> str:
        return "the last turn" if self._is_turn_only else "this session"


def _render_status(change: FileChange) -> tuple[str, str]:
    if change.note:
        return ("! ", "warning")
    if change.created:
        return ("A ", "success")
    if change.deleted:
        return ("D ", "error")
    return ("M ", "accent")


def _require_applicable(step: RestoreStep) -> RestoreStep:
    if step.action == "skip":
        raise DeepctxError(f"Cannot revert {step.path}: {step.reason}.")
    return step
