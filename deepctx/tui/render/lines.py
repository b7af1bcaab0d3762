"""Layout helpers for single lines of styled text, and the widget that displays such lines.

Nothing here parses markup, and `render_strip` escapes control characters, so any span may hold untrusted text.
"""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import override

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from deepctx.tui.render.paint import resolve_style
from deepctx.tui.render.rows import Frame, Span, escape_text, wrap_text
from deepctx.tui.theme import Palette, get_palette

type Line = list[Span]
type KeyHint = tuple[str, str]  # a key and its description

_WHITESPACE_TO_SPACES = str.maketrans("\n\t", "  ")
_LEADING_DIRECTORY = re.compile(r"(?<!\S)(?:…/)?[^\s…/]*/")


def _escape_single_line(text: str) -> str:
    if text.isprintable():
        return text
    return escape_text(text).translate(_WHITESPACE_TO_SPACES)


def measure_line(line: Line) -> int:
    """Return the number of cells that `line` takes once it is escaped."""
    return sum(cell_len(_escape_single_line(text)) for text, _ in line)


def fit_line(line: Line, width: int) -> Line:
    """Shorten `line` to `width` cells, ending it with an ellipsis if anything was removed."""
    if measure_line(line) <= width:
        return line
    if width <= 0:
        return []
    truncated: Line = []
    remaining_width = width - 1
    for text, style in line:
        escaped = _escape_single_line(text)
        if cell_len(escaped) > remaining_width:
            truncated.append((set_cell_size(escaped, remaining_width) + "…", style))
            break
        truncated.append((text, style))
        remaining_width -= cell_len(escaped)
    return truncated


def justify_line(left: Line, right: Line, width: int, fill: Span = (" ", "")) -> Line:
    """Put `left` and `right` at the two ends of `width` cells. `left` is truncated if both do not fit."""
    left_width = width - measure_line(right)
    min_gap = 1 if right else 0
    left = fit_line(left, left_width - min_gap)
    fill_character, fill_style = fill
    gap = fill_character * (left_width - measure_line(left))
    return [*left, (gap, fill_style), *right]


def elide_directories(text: str, width: int) -> str:
    """Remove leading directories until `text` fits, since cutting its end would remove the file name."""
    while len(text) > width and (match := _LEADING_DIRECTORY.search(text)):
        text = f"{text[: match.start()]}…/{text[match.end() :]}"
    return text


def wrap_paragraph(text: str, style: str, width: int) -> list[Line]:
    """Wrap `text` without margins."""
    return [list(row.spans) for row in wrap_text(text, Frame(width, (), ()), style)]


def render_heading(title: str, note: str, width: int) -> Line:
    """Return a horizontal rule with `title` on the left and `note`, if any, on the right."""
    right = [(f" {note}", "muted")] if note else []
    return justify_line([(f"{title} ", "bold")], right, width, ("─", "faint"))


def render_hints(hints: Iterable[KeyHint], width: int) -> list[Line]:
    """Lay out `hints` in order on as few lines as possible. There is always at least one line."""
    lines: list[Line] = [[]]
    for key, description in hints:
        hint = [(key, "text"), (f" {description}", "muted")]
        extended_line = [*lines[-1], ("  ", ""), *hint]
        if not lines[-1]:
            lines[-1] = hint
        elif measure_line(extended_line) <= width:
            lines[-1] = extended_line
        else:
            lines.append(hint)
    return lines


def render_strip(line: Line, colors: Palette) -> Strip:
    """Convert `line` to a Textual strip, with control characters escaped."""
    return Strip([Segment(_escape_single_line(text), resolve_style(style, colors)) for text, style in line if text])


class Panel(Widget):
    """Displays the lines that `draw` returns. Its size does not depend on them, so a redraw causes no layout."""

    ALLOW_SELECT = False
    _lines: list[Line] | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the current content. Lines that are too wide are truncated."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Call `draw` and repaint the rows that changed."""
        if not self.size:
            return
        old_lines = self._lines or []
        self._lines = self.draw(*self.size)
        changed_rows = [y for y, (old, new) in enumerate(zip_longest(old_lines, self._lines)) if old != new]
        if changed_rows:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed_rows))

    def on_resize(self) -> None:
        """Draw the content for the new size."""
        self.redraw()

    @override
    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self.draw(*self.size)
        width = self.size.width
        line = self._lines[y] if y < len(self._lines) else []
        strip = render_strip(fit_line(line, width), get_palette(self.app))
        return strip.adjust_cell_length(width).apply_style(self.rich_style)
