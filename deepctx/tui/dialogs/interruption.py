"""A choice that opens unrequested, possibly while the user is typing in the prompt."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import ClassVar, Protocol

from textual import events

from deepctx.tui.dialogs.choice import ChoiceDialog, Option
from deepctx.tui.prompt.editor import NEWLINE_KEYS
from deepctx.tui.render.documents import Document

_MAX_DRAFT_PREVIEW_CHARS = 34


class DraftEditor(Protocol):
    """The prompt behind the dialog, which receives the text that the user continues to type."""

    @property
    def text(self) -> str:
        """The current draft."""

    @property
    def escape_hint(self) -> str | None:
        """What Esc would close, if a search or a completion list is open."""

    def paste_text(self, text: str) -> None:
        """Insert `text` at the cursor."""

    def delete_left(self) -> None:
        """Delete the character before the cursor."""


class InterruptingDialog[Value](ChoiceDialog[Value]):
    """A choice that input meant for the prompt cannot answer.

    Typed text goes to the draft and hides the cursor until Down is pressed. While the cursor is visible, an option's
    key highlights it as in any choice; that key is added to the draft after all if it turns out to start a sentence.
    """

    ENTER_GUARD_SECONDS: ClassVar[float] = 0.3

    def __init__(
        self, title: str, document: Document, options: Sequence[Option[Value]], draft: DraftEditor, *, escape_label: str
    ) -> None:
        super().__init__(title, document, options, escape_label=escape_label)
        self._draft = draft
        self._option_keys = ""  # typed to highlight an option, and not yet added to the draft
        self._enter_guard_deadline = math.inf

    @property
    def _is_cursor_hidden(self) -> bool:
        return self.option_list.highlighted is None

    def get_hint_overrides(self) -> dict[str, str]:
        """Hide Enter while it does nothing."""
        overrides = super().get_hint_overrides()
        if self._is_cursor_hidden:
            overrides |= {"move_up": "", "select": "", "move_down": "choose"}
        return overrides

    def on_mount(self) -> None:
        """Start the Enter guard, and hide the cursor if Enter already had a meaning in the prompt."""
        self._enter_guard_deadline = monotonic() + self.ENTER_GUARD_SECONDS
        if self._draft.text or self._draft.escape_hint:
            self._hide_cursor()

    def intercept_key(self, event: events.Key) -> bool:
        """Separate the keys that answer from those that continue the draft."""
        if self.focused:
            return False
        if event.key == "enter":
            return self._reject_enter(event.time)
        if event.key in ("down", "tab") and self._is_cursor_hidden:
            self.option_list.highlighted = 0
            self.clear_status()
        elif event.key == "backspace":
            self._delete_character()
        elif event.key in NEWLINE_KEYS:
            self._append_to_draft("\n")
        elif event.character and event.is_printable:
            if self._is_option_key(event.character) and super().intercept_key(event):
                self._option_keys += event.character
            else:
                self.receive_character(event.character)
        else:
            return False
        return True

    def receive_character(self, character: str) -> None:
        """Add a typed character that highlights no option to the draft."""
        self._append_to_draft(character)

    def take_option_keys(self) -> str:
        """Return and forget the keys that highlighted an option, which have turned out to start a text."""
        option_keys = self._option_keys
        self._option_keys = ""
        return option_keys

    def on_paste(self, event: events.Paste) -> None:
        """Add pasted text to the draft."""
        self._append_to_draft(event.text)

    def move_cursor(self, row_count: int) -> None:
        """Move the cursor. An option key typed before this was evidently no start of a sentence."""
        self._option_keys = ""
        super().move_cursor(row_count)

    def _is_option_key(self, character: str) -> bool:
        """Whether `character` may highlight an option. Digits may follow digits, but two letters make a word."""
        if self._is_cursor_hidden:
            return False
        return not self._option_keys or (self._option_keys + character).isdigit()

    def _reject_enter(self, pressed_at: float) -> bool:
        if self._is_cursor_hidden:
            self._hide_cursor()
            return True
        if pressed_at < self._enter_guard_deadline:
            self._enter_guard_deadline = pressed_at + self.ENTER_GUARD_SECONDS  # so that key repeat never answers
            self.show_status("That Enter came as this opened, so it was not counted. Press it again.", "warning")
            return True
        return False

    def _delete_character(self) -> None:
        if self._option_keys:
            self._option_keys = ""
        else:
            self._draft.delete_left()
        self._hide_cursor()

    def _append_to_draft(self, text: str) -> None:
        self._draft.paste_text(self.take_option_keys() + text)
        self._hide_cursor()

    def _hide_cursor(self) -> None:
        self.option_list.highlighted = None
        message = "Press ↓ to answer."
        if preview := self._draft.text:
            if len(preview) > _MAX_DRAFT_PREVIEW_CHARS:
                preview = "…" + preview[-_MAX_DRAFT_PREVIEW_CHARS:]
            message += f" Your draft is kept: {preview}"
        self.show_status(message, "warning")
