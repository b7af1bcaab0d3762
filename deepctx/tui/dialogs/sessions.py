"""The session picker: resume, start, fork, rename or delete a session."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType

from deepctx.agent.agent import Agent
from deepctx.session.index import MAX_TITLE_CHARS, SessionInfo
from deepctx.session.session import rename_session
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.dialogs.text_input import TextInputDialog
from deepctx.tui.dialogs.widgets import Caption, TextField
from deepctx.tui.render.documents import create_text_document
from deepctx.tui.render.lines import Line, justify_line, render_heading
from deepctx.util.formatting import format_age, format_time_of_day
from deepctx.util.text import pluralize, truncate_line

_DIRECTORY_COLUMNS = 16
_MIN_COLUMNS_FOR_ID = 91
_SHORT_ID_CHARS = 8


@dataclass(frozen=True)
class NewSession:
    """The result that asks for an empty session."""


@dataclass(frozen=True)
class ResumeSession:
    """The result that asks to continue a stored session."""

    session_id: str


@dataclass(frozen=True)
class ForkSession:
    """The result that asks to continue in a copy of a session."""

    session_id: str


@dataclass(frozen=True)
class DeleteOpenSession:
    """The confirmed result that asks to delete the open session. The picker deletes any other one itself."""


type SessionAction = NewSession | ResumeSession | ForkSession | DeleteOpenSession


class SessionPicker(Picker[SessionInfo, SessionAction]):
    """Lists the sessions of the working directory, or of all directories, most recent first."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f4", "back"),
        Binding("enter", "select", "resume"),
        Binding("ctrl+n", "create_session", "new"),
        Binding("ctrl+f", "fork_session", "fork"),
        Binding("ctrl+r", "rename_session", "rename"),
        Binding("ctrl+d", "delete_session", "delete"),
        Binding("tab", "toggle_scope", "all directories"),
    ]

    def __init__(self, agent: Agent) -> None:
        super().__init__("Sessions", "Search by name, first message or id")
        self._agent = agent
        self._is_showing_all = False
        self._preview = Caption(self._render_preview)

    def compose_body(self) -> ComposeResult:
        """Yield the highlighted session's preview under the list."""
        yield from super().compose_body()
        yield self._preview

    def on_row_list_highlighted(self) -> None:
        """Follow the cursor with the preview."""
        self._preview.redraw()

    def on_mount(self) -> None:
        """Load the list."""
        self.start_loading(self._load_sessions())

    def get_search_text(self, item: SessionInfo) -> str:
        """Search the name, the first request, the id and, if it is shown, the directory."""
        directory = item.cwd if self._is_showing_all else ""
        return f"{item.name} {item.opening} {item.id} {directory}".lstrip()

    def render_item(self, item: SessionInfo, width: int) -> Line:
        """Render the title on the left and the figures on the right."""
        return justify_line(self._render_title(item), self._render_figures(item, width), width)

    def get_hint_overrides(self) -> dict[str, str]:
        """Hide the keys that need a session when none is listed."""
        overrides = {"move_up": ""}
        if not self.row_list.items:
            overrides |= dict.fromkeys(("select", "fork_session", "rename_session", "delete_session"), "")
        if self._is_showing_all:
            overrides["toggle_scope"] = "this directory"
        return overrides

    def select_item(self, item: SessionInfo) -> None:
        """Finish with the session, or just close if it is the open one."""
        self.finish(None if self._is_open_session(item) else ResumeSession(item.id))

    def action_toggle_scope(self) -> None:
        """Switch between this directory's sessions and all."""
        self._is_showing_all = not self._is_showing_all
        self.start_loading(self._load_sessions())

    def action_create_session(self) -> None:
        """Finish with a request for an empty session."""
        self.finish(NewSession())

    def action_fork_session(self) -> None:
        """Finish with a request to fork the highlighted session."""
        if item := self.row_list.highlighted_item:
            self.finish(ForkSession(item.id))

    def action_rename_session(self) -> None:
        """Ask for the highlighted session's new name."""
        if item := self.row_list.highlighted_item:
            self.start_task(self._rename_session(item))

    def action_delete_session(self) -> None:
        """Delete the highlighted session, after a confirmation."""
        if item := self.row_list.highlighted_item:
            self.start_task(self._delete_session(item))

    def _is_open_session(self, item: SessionInfo) -> bool:
        return item.id == self._agent.session.id

    def _render_preview(self, width: int) -> list[Line]:
        """Show where the session stands, which tells a fork from its parent."""
        item = self.row_list.highlighted_item
        if item is None:
            return [[], [], []]
        origin = f"forked from {item.forked_from[:_SHORT_ID_CHARS]} at" if item.forked_from else "started at"
        note = f"{item.id[:_SHORT_ID_CHARS]} · {origin} {format_time_of_day(item.created)}"
        return [
            render_heading("Last message", note, width),
            [("› ", "accent"), (item.last_request or "", "")],
            [(f"  {item.last_answer or 'No answer yet'}", "muted")],
        ]

    def _render_title(self, item: SessionInfo) -> Line:
        line: Line = []
        if self._is_showing_all:
            directory_name = truncate_line(Path(item.cwd).name, _DIRECTORY_COLUMNS)
            line.append((f"{directory_name:<{_DIRECTORY_COLUMNS}} ", "teal"))
        if item.forked_from:
            line.append(("(fork) ", "violet"))  # first, since a long title is cut at its end
        line.append((item.title, "bold" if item.name else ""))
        if item.name:
            line.append((f"  {item.opening}", "muted"))
        return line

    def _render_figures(self, item: SessionInfo, width: int) -> Line:
        line: Line = []
        if item.checkpoints:
            line.append((f" ◆ {item.checkpoints}", "violet"))
        line.append((f"{pluralize(item.requests, 'message'):>13}", "muted"))
        if self._is_open_session(item):
            line.append((f"{'open now':>12}", "success"))
        else:
            line.append((f"{format_age(item.updated, self._agent.runtime.clock.now()):>12}", "muted"))
        if width >= _MIN_COLUMNS_FOR_ID:
            line.append((f"  {item.id[:_SHORT_ID_CHARS]}", "muted"))
        return line

    async def _load_sessions(self, cursor_index: int | None = None) -> None:
        directory = None if self._is_showing_all else self._agent.cwd
        sessions = await asyncio.to_thread(self._agent.session.store.list_sessions, directory)
        scope = "all directories" if directory is None else directory.name or "/"
        self.set_title(f"{pluralize(len(sessions), 'session')} in {scope}")
        if cursor_index is None:
            # Skip the open session, which is rarely the one to resume.
            is_first_open = bool(sessions) and self._is_open_session(sessions[0])
            cursor_index = 1 if is_first_open and not self.search_field.value else 0
        empty_text = "None yet. A session is stored with its first message."
        self.set_items(sessions, empty_text=empty_text, cursor_index=cursor_index)

    async def _rename_session(self, item: SessionInfo) -> None:
        document = create_text_document((item.title, "muted"))
        dialog = TextInputDialog("Rename the session", document, TextField("A name", item.name))
        name = await show_dialog(self.app, dialog)
        if not name:
            return
        name = truncate_line(name, MAX_TITLE_CHARS)
        if self._is_open_session(item):
            self._agent.rename_session(name)
        else:
            await asyncio.to_thread(rename_session, item.id, name, self._agent.session.store)
        await self._load_sessions(self.row_list.cursor_index)

    async def _delete_session(self, item: SessionInfo) -> None:
        if not await ask_to_delete_session(self.app, f"{item.title}\n{pluralize(item.requests, 'message')}"):
            return
        if self._is_open_session(item):
            self.finish(DeleteOpenSession())
            return
        await asyncio.to_thread(self._agent.session.store.delete_session, item.id)
        await self._load_sessions(self.row_list.cursor_index)
        self.show_status("Deleted.")


async def ask_to_delete_session(app: App[Any], description: str) -> bool:
    """Return whether the user confirmed the deletion. The default answer is no."""
    warning = "Its log, checkpoints and saved output are deleted permanently. Your project's files stay as they are."
    document = create_text_document((f"{description}\n", "bold"), (warning, ""))
    options = [Option(False, "Keep it", shortcut="n"), Option(True, "Delete it", shortcut="y")]
    return bool(await show_dialog(app, ChoiceDialog("Delete this session?", document, options)))
