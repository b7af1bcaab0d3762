"""The interface through which the modes and the mouse handler control the chat view."""

from typing import Protocol

from deepctx.session.entries import SubagentStart
from deepctx.tui.chat.viewport import Viewport


class ChatController(Protocol):
    """Implemented by `ChatView`."""

    viewport: Viewport

    def start_browsing(self, item_index: int | None = None) -> None:
        """Enter browse mode on an item, by default the last visible one."""

    def start_search(self, query: str = "") -> None:
        """Enter search mode."""

    def exit_mode(self) -> None:
        """Return the keyboard to the prompt."""

    def open_subagent(self, start: SubagentStart) -> None:
        """Show a sub-agent's transcript."""

    def copy_text(self, text: str, description: str = "") -> None:
        """Copy `text` to the clipboard and confirm it, naming it by `description` or by its size."""

    def flash_message(self, text: str, color: str = "success") -> None:
        """Show `text` briefly at the bottom of the chat."""

    def schedule_redraw(self) -> None:
        """Redraw in the next frame."""
