"""Fenced code blocks in Markdown."""

import re
from dataclasses import dataclass
from typing import Self

from deepctx.tui.render.highlight import highlight_line, highlight_lines
from deepctx.tui.render.rows import Frame, Row, clip_text, measure_spans, wrap_spans

CODE_INDENT = 4  # CommonMark reads a line that is indented this much as code
_OPENING_FENCE = re.compile(r"(?P<indent> *)(?P<delimiter>`{3,}(?=[^`]*$)|~{3,}) *(?P<language>[\w+#.-]*)")


@dataclass(frozen=True, slots=True)
class Fence:
    """The opening line of a code block."""

    indent: int
    delimiter: str
    language: str

    @classmethod
    def parse_line(cls, line: str) -> Self | None:
        """Return the fence that `line` opens, if any."""
        match = _OPENING_FENCE.match(line)
        if not match:
            return None
        return cls(len(match["indent"]), match["delimiter"], match["language"].lower())

    def is_closed_by(self, line: str) -> bool:
        """Return whether `line` is a run of the fence's character, at least as long as the opening one."""
        if len(line) - len(line.lstrip()) >= self.indent + CODE_INDENT:
            return False
        delimiter = line.strip()
        return delimiter.startswith(self.delimiter) and not delimiter.strip(self.delimiter[0])

    def dedent_line(self, line: str) -> str:
        """Remove the fence's own indentation from a line of the block."""
        return line[: self.indent].lstrip() + line[self.indent :]


class CodeBlock:
    """Renders a code block. Lines are highlighted one by one as they arrive, and together when the block ends."""

    def __init__(self, fence: Fence, frame: Frame) -> None:
        self.fence = fence
        indent = (" " * min(fence.indent, frame.width // 4), "")
        first_margin = (*frame.first_margin, indent, (" ", "on surface"))
        rest_margin = (*frame.rest_margin, indent, ("↳", "muted on surface"))  # a wrapped line must not read as two
        self.frame = Frame(frame.width - 1, first_margin, rest_margin, "on surface")
        self._lines: list[str] = []
        self._rows: list[Row] = []
        self._rendered_line_count = 0

    def add_line(self, line: str) -> None:
        """Append a line of code."""
        self._lines.append(self.fence.dedent_line(line))

    def render_rows(self) -> list[Row]:
        """Return the rows of the open block. Only new lines are rendered."""
        for line in self._lines[self._rendered_line_count :]:
            self._rows += wrap_spans(highlight_line(line, self.fence.language), self.frame)
        self._rendered_line_count = len(self._lines)
        return [self._render_border(self.fence.language), *self._rows]

    def render_closed_rows(self) -> list[Row]:
        """Return the rows of the complete block, with multiline strings and comments highlighted correctly."""
        rows = [self._render_border(self.fence.language)]
        for spans in highlight_lines(tuple(self._lines), self.fence.language):
            rows += wrap_spans(spans, self.frame)
        rows.append(self._render_border(""))
        return rows

    def _render_border(self, label: str) -> Row:
        width = self.frame.width - measure_spans(self.frame.rest_margin)
        label_span = (clip_text(label, width).rjust(width), "muted on surface")
        return Row((*self.frame.first_margin, label_span), (), self.frame.fill)


def extract_code_blocks(text: str) -> list[str]:
    """Return the source of each fenced block in the Markdown `text`, with its tabs intact."""
    blocks: list[list[str]] = []
    fence = None
    for line in text.split("\n"):
        if fence is None:
            fence = Fence.parse_line(line)
            if fence:
                blocks.append([])
        elif fence.is_closed_by(line):
            fence = None
        else:
            blocks[-1].append(fence.dedent_line(line))
    return ["\n".join(lines) for lines in blocks]
