"""The completion menu."""

from typing import override

from rich.text import Text
from textual.strip import Strip
from textual.widgets import OptionList

from deepctx.tui.prompt.completion import Candidate
from deepctx.tui.render.lines import render_strip
from deepctx.tui.theme import get_palette

_MAX_VISIBLE_ROWS = 8
_RESERVED_SCREEN_ROWS = 8  # the header, the prompt and the footer stay visible on a short screen
_CURSOR = "  ▸ "


class CompletionMenu(OptionList, can_focus=False):
    """Lists the candidates above the prompt. It overlays the chat, so opening it moves nothing."""

    DEFAULT_CSS = """
    CompletionMenu {
        overlay: screen;
        position: absolute;
        width: 100%;
        max-height: 100vh;
        padding: 0;
        border: none;
        scrollbar-size-vertical: 1;
        text-wrap: nowrap;
        text-overflow: ellipsis;

        & > .option-list--option { padding: 0 0 0 4; }
        & > .option-list--option-highlighted { background: $highlight; text-style: none; }
    }
    """

    def show_candidates(self, candidates: list[Candidate]) -> None:
        """Replace the options and highlight the first one. An empty list hides the menu."""
        height = min(len(candidates), _MAX_VISIBLE_ROWS, max(self.app.size.height - _RESERVED_SCREEN_ROWS, 1))
        self.display = bool(candidates)
        self.styles.height = height
        self.styles.offset = (0, -height)
        self.set_options(self._render_label(candidate) for candidate in candidates)
        self.action_first()

    def _render_label(self, candidate: Candidate) -> Text:
        strip = render_strip(candidate.label, get_palette(self.app))
        return Text.assemble(*((segment.text, segment.style or "") for segment in strip))

    @override
    def render_line(self, y: int) -> Strip:
        """Mark the highlighted row with a cursor, which is also visible without colors."""
        strip = super().render_line(y)
        if y + self.scroll_offset.y != self.highlighted:
            return strip
        cursor = render_strip([(_CURSOR, "accent on highlight")], get_palette(self.app))
        return Strip.join([cursor, strip.crop(len(_CURSOR))])
