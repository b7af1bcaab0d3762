"""Documents for the dialogs. A document is a function that renders its rows, lazily, for a given frame."""

from collections.abc import Callable, Iterable, Iterator

from deepctx.tui.render.diff import parse_diff, render_diff
from deepctx.tui.render.markdown import render_markdown
from deepctx.tui.render.rows import Frame, Row, Span, wrap_text

type Document = Callable[[Frame], Iterable[Row]]

_DIFF_BATCH_LINES = 300


def create_text_document(*paragraphs: Span) -> Document:
    """Return a document of plain text. It is wrapped line by line, so only what is displayed costs time."""

    def render_rows(frame: Frame) -> Iterator[Row]:
        for text, style in paragraphs:
            for line in text.split("\n"):
                yield from _wrap_keeping_indent(line, style, frame)

    return render_rows


def create_markdown_document(text: str) -> Document:
    """Return a document that renders `text` as Markdown, all at once."""
    return lambda frame: render_markdown(text, frame)


def create_diff_document(unified: str) -> Document:
    """Return a document that renders the `unified` diff in batches of lines."""
    lines, language = parse_diff(unified)

    def render_rows(frame: Frame) -> Iterator[Row]:
        for start in range(0, len(lines), _DIFF_BATCH_LINES):
            yield from render_diff(lines[start : start + _DIFF_BATCH_LINES], language, frame)

    return render_rows


def join_documents(*documents: Document) -> Document:
    """Return a document that renders `documents` one after another."""
    return lambda frame: (row for document in documents for row in document(frame))


def _wrap_keeping_indent(line: str, style: str, frame: Frame) -> list[Row]:
    indent = min(len(line) - len(line.lstrip(" ")), frame.width // 3)
    indented_frame = frame.add_margin(((" " * indent, ""),))
    return wrap_text(line[indent:].removesuffix("\r"), indented_frame, style)
