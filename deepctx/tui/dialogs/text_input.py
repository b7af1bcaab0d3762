"""A dialog that asks for one line of text."""

from collections.abc import Awaitable, Callable

from textual.app import ComposeResult

from deepctx.tui.dialogs.base import Dialog
from deepctx.tui.dialogs.scrolling import DocumentView
from deepctx.tui.dialogs.widgets import TextField
from deepctx.tui.render.documents import Document


class TextInputDialog(Dialog[str]):
    """Finishes with the stripped text. If `validate` raises DeepctxError, it shows the error and stays open."""

    def __init__(
        self,
        title: str,
        document: Document,
        field: TextField,
        *,
        allow_empty: bool = False,
        validate: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__(title)
        self._document = document
        self._field = field
        self._allow_empty = allow_empty
        self._validate = validate

    def compose_body(self) -> ComposeResult:
        """Yield the explanation and the field."""
        yield DocumentView(self._document)
        yield self._field

    def get_hint_overrides(self) -> dict[str, str]:
        """Hide the arrow keys, since there is no list."""
        return {"move_up": "", "select": "confirm", "back": "back"}

    def action_select(self) -> None:
        """Validate the text, and finish if it passes."""
        text = self._field.value.strip()
        if text or self._allow_empty:
            self.start_task(self._submit_text(text))

    async def _submit_text(self, text: str) -> None:
        if self._validate:
            self.show_status("Checking…", "muted")
            await self._validate(text)
        self.finish(text)
