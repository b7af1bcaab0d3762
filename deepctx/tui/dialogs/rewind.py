"""The rewind picker: choose an earlier request, and preview the effect on the files."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from deepctx.session.entries import UserMessage
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.render.documents import Document, create_text_document
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.formatting import format_time_of_day
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.file_restore import RestoreStep

_MAX_SEARCHED_CHARS = 2000
_MAX_PREVIEW_CHARS = 200
_ACTION_STYLES = {"restore": "success", "delete": "error", "skip": "warning"}


@dataclass(frozen=True)
class NumberedRequest:
    """A user message with its position in the session, counted from 1."""

    number: int
    message: UserMessage
    is_compacted: bool


@dataclass(frozen=True)
class RewindChoice:
    """The result: return to just before this request, with or without the files."""

    request_number: int
    restore_files: bool


class RewindPicker(Picker[NumberedRequest, RewindChoice]):
    """Lists `requests`, newest first. With `request_id` it opens that request's preview at once."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "select", "preview")]

    def __init__(
        self,
        requests: Sequence[NumberedRequest],
        plan_restore: Callable[[int], Awaitable[list[RestoreStep]]],
        request_id: int | None = None,
    ) -> None:
        super().__init__("Rewind to before a message", "Search your messages")
        self._requests = requests[::-1]
        self._plan_restore = plan_restore
        self._initial_request_id = request_id
        self._is_planning = False

    def on_mount(self) -> None:
        """Load the list."""
        self.set_items(self._requests, empty_text="There are no messages yet.")
        for index, request in enumerate(self._requests):
            if request.message.id == self._initial_request_id:
                self.row_list.move_to(index)
                self.select_item(request)

    def get_search_text(self, item: NumberedRequest) -> str:
        """Search the start of the message."""
        return item.message.text[:_MAX_SEARCHED_CHARS]

    def find_matches(self, query: str) -> list[NumberedRequest]:
        """Put first the request whose number was typed, so that digits highlight a row as they do in a choice."""
        numbered = [request for request in self._requests if str(request.number) == query.strip()]
        return numbered + [request for request in super().find_matches(query) if request not in numbered]

    def render_item(self, item: NumberedRequest, width: int) -> Line:
        """Render the number, the text, whether it was compacted, and the time."""
        number_width = len(str(len(self._requests)))
        left = [(f"{item.number:>{number_width}}  ", "muted"), (truncate_line(item.message.text, width), "")]
        right = [(f"  {format_time_of_day(item.message.at)}", "muted")]
        if item.is_compacted:
            right.insert(0, (" compacted", "violet"))
        return justify_line(left, right, width)

    def intercept_key(self, event: events.Key) -> bool:
        """While the preview is loading, ignore keys typed ahead for it, which would select another request here."""
        if self._is_planning:
            return event.key != "escape"
        return super().intercept_key(event)

    def select_item(self, item: NumberedRequest) -> None:
        """Show the preview, and finish if it is confirmed."""
        self._is_planning = True
        self.start_task(self._show_preview(item))

    async def _show_preview(self, request: NumberedRequest) -> None:
        try:
            steps = await self._plan_restore(request.message.id)
        finally:
            self._is_planning = False
        document = build_preview_document(request.message, len(self._requests) - request.number, steps)
        options = _build_preview_options(request.number, steps)
        dialog = ChoiceDialog("Rewind to before this message?", document, options, escape_label="back")
        if choice := await show_dialog(self.app, dialog):
            self.finish(choice)


def build_preview_document(message: UserMessage, later_count: int, steps: list[RestoreStep]) -> Document:
    """Describe a return to before `message`. The files that stay as they are come first."""
    subject = f"It and the {pluralize(later_count, 'later message')} leave" if later_count else "It leaves"
    paragraphs = [
        (f"› {truncate_line(message.text, _MAX_PREVIEW_CHARS)}", "bold"),
        (f"{subject} the conversation, and its text returns to the prompt.\n", ""),
        ("Reverting the agent's changes would:" if steps else "The agent has changed no file since then.", ""),
    ]
    sorted_steps = sorted(steps, key=lambda step: (step.action != "skip", step.command))
    for command, group in groupby(sorted_steps, key=lambda step: step.command):
        if command:
            paragraphs.append((f"  Changed during $ {command}", "muted"))
        for step in group:
            reason = f" ({step.reason})" if step.reason else ""
            description = truncate_line(step.path, _MAX_PREVIEW_CHARS) + reason
            paragraphs.append((f"  {step.action:<8} {description}", _ACTION_STYLES[step.action]))
    paragraphs.append(("\nWhat commands did to ignored files, to git or outside the project stays.", "muted"))
    return create_text_document(*paragraphs)


def _build_preview_options(request_number: int, steps: list[RestoreStep]) -> list[Option[RewindChoice]]:
    conversation_only = RewindChoice(request_number, restore_files=False)
    file_count = len([step for step in steps if step.action != "skip"])
    if not file_count:
        return [Option(conversation_only, "Rewind")]
    with_files = RewindChoice(request_number, restore_files=True)
    return [
        Option(conversation_only, "Rewind the conversation only"),
        Option(with_files, f"Rewind, and restore {pluralize(file_count, 'file')}"),
    ]
