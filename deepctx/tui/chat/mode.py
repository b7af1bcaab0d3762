"""The base class of the modes in which the chat takes over the keyboard."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from deepctx.tui.chat.controller import ChatController
from deepctx.tui.chat.viewport import RowPosition
from deepctx.tui.render.lines import Line


class Highlight(NamedTuple):
    """A style for the characters of a row from `start` up to `end`."""

    start: int
    end: int
    style: str


class ChatMode(ABC):
    """Receives key presses in place of the prompt, and has a status bar in the chat's last row."""

    escape_hint: ClassVar[str]  # the footer's description of Esc

    def __init__(self, controller: ChatController) -> None:
        self._controller = controller
        self._viewport = controller.viewport

    @property
    @abstractmethod
    def current_item_index(self) -> int | None:
        """The item that is marked in the left edge."""

    @abstractmethod
    def process_key(self, key: str, text: str) -> bool:
        """Handle `key`, which types `text`, and return whether it was consumed."""

    @abstractmethod
    def render_status_bar(self, width: int) -> Line:
        """Return the mode's name, state and key hints."""

    def get_highlights(self, position: RowPosition) -> list[Highlight]:
        """Return the ranges to restyle in the row at `position`."""
        return []

    def handle_scroll(self) -> None:  # noqa: B027
        """React to the user scrolling the viewport."""

    def close(self) -> None:  # noqa: B027
        """Cancel any background work."""
