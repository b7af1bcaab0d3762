"""A line-based Markdown renderer. The cost of a streamed chunk depends only on what is new.

As in most chat programs, a line break in the source is a line break on the screen.
"""

import re
from collections.abc import Callable

from deepctx.tui.render.code_block import CODE_INDENT, CodeBlock, Fence
from deepctx.tui.render.inline import parse_inline, parse_partial_inline
from deepctx.tui.render.rows import TAB_SIZE, Frame, IncrementalLine, Row, Span, Spans, escape_text
from deepctx.tui.render.table import Table, is_table_start

type _InlineParser = Callable[[str, str], Spans]  # takes the text and the base style
type _LineRenderer = Callable[[str], list[Row]]

_HEADING = re.compile(r"(?P<hashes>#{1,6}) +")
_BLOCK_QUOTE = re.compile(r" {0,3}(?:> ?){1,4}")
_LIST_ITEM = re.compile(r"(?P<indent> *)(?P<marker>[-*+]|\d{1,9}[.)]) +(?:\[(?P<checkbox>[ xX])\] +)?")
_THEMATIC_BREAK = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_MAX_ACCENTED_HEADING_LEVEL = 2
_MAX_RECLASSIFIED_CHARS = 200  # the block type of a shorter partial line is determined again for each frame
_BLANK_ROW = Row()


def render_markdown(text: str, frame: Frame, style: str = "") -> list[Row]:
    """Render a complete document."""
    renderer = MarkdownRenderer(frame, style)
    renderer.feed(text + "\n")
    return renderer.render_rows(finished=True)


class MarkdownRenderer:
    """Renders a document that arrives in chunks. The final rows do not depend on how it was chunked."""

    def __init__(self, frame: Frame, style: str = "") -> None:
        self.frame = frame
        self._style = style
        self._finished_rows: list[Row] = []
        self._open_block: CodeBlock | Table | None = None
        self._partial_line = ""
        self._partial_line_renderer: _LineRenderer | None = None
        self._previous_line = ""  # it may turn out to be the header of a table
        self._previous_line_start = 0  # index in `_finished_rows`
        self._is_in_list = False

    def feed(self, text: str) -> None:
        """Append the next chunk of the document."""
        lines = (self._partial_line + text).split("\n")
        self._partial_line = lines.pop()
        for line in lines:
            self._partial_line_renderer = None
            self._add_line(_escape_line(line))

    def render_rows(self, finished: bool = False) -> list[Row]:
        """Return the rows so far, without trailing blank ones. `finished` closes an open code block or table."""
        if finished:
            self._close_block()
        rows = self._finished_rows.copy()
        if self._open_block:
            rows += self._open_block.render_rows()
        rows += self._render_partial_line()
        while rows and rows[-1] == _BLANK_ROW:
            rows.pop()
        return rows

    def _add_line(self, line: str) -> None:
        match self._open_block:
            case CodeBlock(fence=fence) if fence.is_closed_by(line):
                self._close_block()
            case CodeBlock() as block:
                block.add_line(line)
            case Table() as table if "|" in line:
                table.add_line(line)
            case _:
                self._close_block()
                self._add_top_level_line(line)

    def _add_top_level_line(self, line: str) -> None:
        previous_line = self._previous_line
        self._previous_line = ""
        if not line.strip():
            self._add_blank_row()
        elif fence := Fence.parse_line(line):
            self._open_block = CodeBlock(fence, self.frame)
        elif is_table_start(previous_line, line):
            del self._finished_rows[self._previous_line_start :]
            self._open_block = Table(previous_line, line, self.frame)
        elif _THEMATIC_BREAK.fullmatch(line):
            self._finished_rows.append(Row((*self.frame.rest_margin, ("─" * self.frame.width, "faint"))))
        else:
            self._add_text_line(line)

    def _add_text_line(self, line: str) -> None:
        if _HEADING.match(line):
            self._add_blank_row()
        self._previous_line = line
        self._previous_line_start = len(self._finished_rows)
        render_line = self._create_text_renderer(line, parse_inline)
        self._finished_rows += render_line(line)
        continues_list = self._is_in_list and line.startswith(" ")
        self._is_in_list = continues_list or bool(_LIST_ITEM.match(line))

    def _add_blank_row(self) -> None:
        if self._finished_rows and self._finished_rows[-1] != _BLANK_ROW:
            self._finished_rows.append(_BLANK_ROW)

    def _close_block(self) -> None:
        match self._open_block:
            case CodeBlock() as block:
                self._finished_rows += block.render_closed_rows()
            case Table() as table:
                self._finished_rows += table.render_rows()
        self._open_block = None

    def _render_partial_line(self) -> list[Row]:
        line = _escape_line(self._partial_line)
        # Markers that have not yet become a fence, a list item or a table row would flicker.
        if not line.strip(" `~#-*+"):
            return []
        if not isinstance(self._open_block, CodeBlock) and line.lstrip().startswith(("|", "```")):
            return []
        if self._partial_line_renderer is None or len(line) < _MAX_RECLASSIFIED_CHARS:
            self._partial_line_renderer = self._create_partial_line_renderer(line)
        return self._partial_line_renderer(line)

    def _create_partial_line_renderer(self, line: str) -> _LineRenderer:
        block = self._open_block
        if not isinstance(block, CodeBlock):
            return self._create_text_renderer(line, parse_partial_inline)
        code_line = IncrementalLine(block.frame, _parse_plain)
        return lambda text: code_line.render_rows(block.fence.dedent_line(text))

    def _create_text_renderer(self, line: str, parse: _InlineParser) -> _LineRenderer:
        """Classify `line` by its prefix, and return a renderer for it and for any longer line that starts with it."""
        frame = self.frame
        style = self._style
        start = 0
        if quote := _BLOCK_QUOTE.match(line):
            frame = frame.add_margin((("▎ " * quote[0].count(">"), "faint"),))
            style = f"{style} italic muted"
            start = quote.end()

        content_start = len(line) - len(line[start:].lstrip(" "))
        indent = content_start - start
        if indent:
            frame = frame.add_margin(((" " * min(indent, frame.width // 3), ""),))

        if indent >= CODE_INDENT and not self._is_in_list:
            parse = _parse_plain
        elif heading := _HEADING.match(line, start):
            is_accented = len(heading["hashes"]) <= _MAX_ACCENTED_HEADING_LEVEL
            style = f"bold accent {style}" if is_accented else f"bold {style}"
            content_start = heading.end()
        elif list_item := _LIST_ITEM.match(line, start):
            frame = _add_bullet(frame, _get_bullet(list_item))
            content_start = list_item.end()

        text_line = IncrementalLine(frame, lambda text: parse(text, style))
        return lambda text: text_line.render_rows(text[content_start:])


def _parse_plain(text: str, style: str = "") -> Spans:
    return ((text, style),)


def _escape_line(line: str) -> str:
    return escape_text(line.rstrip()).expandtabs(TAB_SIZE)


def _get_bullet(list_item: re.Match[str]) -> Span:
    if list_item["checkbox"] == " ":
        return "☐ ", "muted"
    if list_item["checkbox"]:
        return "✓ ", "success"
    if list_item["marker"][0].isdigit():
        return f"{list_item['marker']} ", "accent"
    if list_item["indent"]:
        return "◦ ", "accent"
    return "• ", "accent"


def _add_bullet(frame: Frame, bullet: Span) -> Frame:
    """Put `bullet` before the first row, and indent the continuation rows by its width."""
    bullet_text, _ = bullet
    padding = (" " * len(bullet_text), "")
    return frame._replace(first_margin=(*frame.first_margin, bullet), rest_margin=(*frame.rest_margin, padding))
