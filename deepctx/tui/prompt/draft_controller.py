"""Changes to the draft that concern the editor, the completion menu and the history together."""

from collections.abc import Callable

from deepctx.tui.prompt.completer import Completer
from deepctx.tui.prompt.editor import PromptEditor
from deepctx.tui.prompt.history import HistoryCursor, PromptHistory
from deepctx.workspace.mentions import format_mention


class DraftController:
    """Keeps the three consistent, so that a replaced draft is never lost. `on_edited` is called after each change."""

    def __init__(
        self, editor: PromptEditor, completer: Completer, history: PromptHistory, on_edited: Callable[[], None]
    ) -> None:
        self._editor = editor
        self._completer = completer
        self._history = history
        self._history_cursor = HistoryCursor(history)
        self._on_edited = on_edited

    @property
    def text(self) -> str:
        """The draft, also while a history search occupies the editor."""
        return self._editor.codec.decode_text(self._encoded_text)

    @property
    def token_count(self) -> int:
        """The estimated size of the draft."""
        return self._editor.codec.count_tokens(self._encoded_text)

    @property
    def active_history_cursor(self) -> HistoryCursor | None:
        """The position in the history, while the draft is an unedited entry with the cursor still at its end."""
        if self._editor.cursor_at_end_of_text and self._history_cursor.is_current_entry(self.text):
            return self._history_cursor
        return None

    @property
    def _encoded_text(self) -> str:
        search = self._completer.history_search
        return search.saved_text if search else self._editor.text

    def set_text(self, text: str) -> None:
        """Replace the draft, and add the previous one to the history."""
        self._completer.close_menu()
        self._add_to_history()
        self.overwrite_text(text)

    def overwrite_text(self, text: str) -> None:
        """Replace the draft with another version of it. Only undo restores the previous one."""
        self._editor.set_draft(text)
        self._completer.close_menu()
        self._on_edited()

    def prepend_text(self, text: str) -> None:
        """Put `text` before the draft, as a paragraph of its own."""
        self._completer.close_menu()
        self._editor.prepend_text(text)
        self._completer.close_menu()
        self._on_edited()

    def paste_text(self, text: str) -> None:
        """Insert `text` at the cursor without opening the menu."""
        self._editor.paste_text(text)
        self._finish_paste()

    def delete_left(self) -> None:
        """Delete the character before the cursor without opening the menu."""
        self._editor.action_delete_left()
        self._finish_paste()

    def insert_mentions(self, paths: list[str]) -> None:
        """Insert an `@` mention of each of `paths` at the cursor."""
        self._completer.close_menu()
        mentions = "".join(f"{format_mention(path)} " for path in paths)
        previous_character = self._editor.text[: self._editor.cursor_index][-1:]
        if previous_character.strip():
            mentions = f" {mentions}"
        self._editor.type_text(mentions)
        self._finish_paste()

    def accept_candidate(self) -> None:
        """Insert the menu's highlighted candidate."""
        previous_text = self.text
        is_history_search = self._completer.history_search is not None
        self._completer.accept_candidate()
        if is_history_search and previous_text.lower() not in self.text.lower():
            self._history.add_entry(previous_text)  # it was more than a query, and has been replaced

    def start_history_search(self) -> None:
        """Use the editor for a query over the history."""
        self._completer.start_history_search(self._history.load_entries())

    def show_older_entry(self) -> None:
        """Move one entry back in the history, if there is one."""
        if (entry := self._history_cursor.move_to_older(self.text)) is not None:
            self.overwrite_text(entry)

    def show_newer_entry(self) -> None:
        """Move one entry forward in the history, or back to the draft."""
        if (entry := self._history_cursor.move_to_newer(self.text)) is not None:
            self.overwrite_text(entry)

    def autosave_text(self) -> None:
        """Save the draft for the next run. While a history entry is shown, that is the draft that it displaced."""
        cursor = self.active_history_cursor
        self._history.save_draft(cursor.saved_draft if cursor else self.text)

    def archive_text(self) -> None:
        """Add the draft to the history, and delete its autosaved copy."""
        self._add_to_history()
        self._history.save_draft("")

    def _add_to_history(self) -> None:
        """Add the draft, after the one that was displaced when the user began to step through the history."""
        self._history.add_entry(self._history_cursor.saved_draft)
        self._history.add_entry(self.text.rstrip())
        self._history_cursor.reset_position()

    def _finish_paste(self) -> None:
        """Pasted text narrows a history search, but does not open the menu."""
        if self._completer.history_search:
            self._completer.update_candidates()
        else:
            self._completer.close_menu()
        self._on_edited()
