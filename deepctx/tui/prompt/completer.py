"""Completion state: what is being completed, its candidates, and the history search."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from textual.widget import Widget
from textual.widgets.text_area import Selection

from deepctx.tui.prompt.completion import (
    Candidate,
    CommandLister,
    CompletionTarget,
    find_completion_target,
    list_command_candidates,
    list_file_candidates,
    list_history_candidates,
    list_resource_candidates,
)
from deepctx.tui.prompt.editor import PromptEditor
from deepctx.tui.prompt.file_index import FileIndex
lazy from deepctx.tui.prompt.menu import CompletionMenu

_FILE_SEARCH_TIMEOUT_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class HistorySearch:
    """An open Ctrl+R search. The editor holds the query, and this holds the editor's previous state."""

    entries: list[str]
    saved_text: str  # encoded
    saved_selection: Selection


class Completer:
    """Keeps the completion menu in sync with `editor`. The menu is mounted in `container` on first use."""

    def __init__(
        self,
        editor: PromptEditor,
        container: Widget,
        cwd: Path,
        list_commands: CommandLister,
        list_resource_names: Callable[[], list[str]],
    ) -> None:
        self._list_resource_names = list_resource_names
        self._list_commands = list_commands
        self.file_index = FileIndex(cwd)
        self.candidates: list[Candidate] = []
        self.history_search: HistorySearch | None = None
        self.has_moved = False  # the user has moved the highlight since the candidates changed
        self._editor = editor
        self._container = container
        self._target: CompletionTarget | None = None
        self._file_search: asyncio.Task[None] | None = None

    @cached_property
    def _menu(self) -> CompletionMenu:
        menu = CompletionMenu()
        self._container.mount(menu, before=0)
        return menu

    @property
    def is_open(self) -> bool:
        """Whether Esc would close the menu or the history search."""
        return bool(self.candidates or self.history_search)

    @property
    def highlighted_candidate(self) -> Candidate | None:
        """The candidate that Tab would accept."""
        if not self.candidates:
            return None
        return self.candidates[self._menu.highlighted or 0]

    def move_highlight(self, *, up: bool) -> None:
        """Highlight the previous or the next candidate, wrapping around at the ends."""
        if not self.candidates:
            return
        self.has_moved = True
        if up:
            self._menu.action_cursor_up()
        else:
            self._menu.action_cursor_down()

    def update_candidates(self) -> None:
        """Recompute the candidates if the text at the cursor has changed."""
        previous = self._target
        target = self._find_target()
        if target == previous:
            return
        self.cancel_file_search()
        self._target = target
        if target is None:
            self._set_candidates([])
        elif self.history_search:
            self._set_candidates(list_history_candidates(self.history_search.entries, target.query))
        elif target.kind == "command":
            self._set_candidates(list_command_candidates(self._list_commands(), target.query))
        else:
            if previous is None or (previous.kind, previous.start) != (target.kind, target.start):
                self.file_index.refresh_index()
            self._file_search = asyncio.create_task(self._search_files(target.query))

    async def wait_for_candidates(self) -> None:
        """Wait for a running file search, so that the effect of Tab and Enter does not depend on typing speed."""
        if self._file_search:
            _, pending = await asyncio.wait([self._file_search], timeout=_FILE_SEARCH_TIMEOUT_SECONDS)
            if pending:
                self._set_candidates([])

    def start_history_search(self, entries: list[str]) -> None:
        """Search `entries`. The draft is the initial query, and is selected so that typing replaces it."""
        editor = self._editor
        self.history_search = HistorySearch(entries, editor.text, editor.selection)
        editor.select_all()
        self.update_candidates()

    def accept_candidate(self) -> None:
        """Insert the highlighted candidate, if there is one. This ends a history search."""
        editor = self._editor
        candidate = self.highlighted_candidate
        if self.history_search:
            self.close_menu()
            if candidate:
                editor.set_draft(candidate.text)
                self.close_menu()
        elif candidate and self._target:
            editor.replace_range(self._target.start, self._target.end, editor.codec.encode_text(candidate.text))

    def close_menu(self) -> None:
        """Hide the menu until the text at the cursor changes. A history search ends, and the draft is restored."""
        self.cancel_file_search()
        if search := self.history_search:
            self.history_search = None
            if self._editor.text != search.saved_text:
                self._editor.replace_range(0, len(self._editor.text), search.saved_text)
            self._editor.selection = search.saved_selection
        self._target = self._find_target()
        self._set_candidates([])

    def cancel_file_search(self) -> None:
        """Stop the running file search, if any. The menu keeps its candidates."""
        if self._file_search:
            self._file_search.cancel()
        self._file_search = None

    def _find_target(self) -> CompletionTarget | None:
        editor = self._editor
        if self.history_search:
            return CompletionTarget("history", 0, len(editor.text), editor.draft)
        return find_completion_target(editor.text, editor.cursor_index)

    async def _search_files(self, query: str) -> None:
        paths = await self.file_index.find_matches(self._editor.codec.decode_text(query))
        resources = list_resource_candidates(self._list_resource_names(), query)
        candidates = list_file_candidates(paths, query) + resources
        self._set_candidates(sorted(candidates, key=lambda candidate: candidate.is_fuzzy) if resources else candidates)

    def _set_candidates(self, candidates: list[Candidate]) -> None:
        if candidates != self.candidates:
            self.candidates = candidates
            self.has_moved = False
            self._menu.show_candidates(candidates)
