"""The base class of the chat's items, and the rendering helpers that they share."""

from collections.abc import Iterator
from typing import ClassVar, Protocol

from rich.cells import cell_len

from deepctx.agent.metrics import ContextMetrics
from deepctx.session.entries import Entry, SubagentStart
from deepctx.session.session import Session
from deepctx.tui.render.rows import Frame, Row, Span, Spans, clip_text, measure_spans, wrap_text
from deepctx.util.text import format_token_count, pluralize, truncate_line

DETAIL_MARGIN: Spans = (("  │ ", "faint"),)
EMPTY_SPAN: Span = ("", "")
MAX_RENDERED_CHARS = 1_000_000  # of one text; copying is not limited
_ESTIMATED_ITEM_ROWS = 4
_MIN_NAME_WIDTH = 6
_TOKEN_COLUMN_WIDTH = 10


class AgentView(Protocol):
    """What the chat reads of an agent. A finished sub-agent has only this."""

    @property
    def session(self) -> Session:
        """The log that the items refer to."""

    @property
    def metrics(self) -> ContextMetrics:
        """Estimates the token counts in headlines."""


class ChatItem:
    """One element of the chat. It keeps only the id of its log entry, and reads the entry again to render it.

    An item is rendered in pages, and only the visible pages are held in memory. Page 0 is the item itself. An expanded
    command has one more page for each part of its saved output.
    """

    __slots__ = ("entry_id", "first_page_height", "is_expanded", "is_hidden", "page_count")
    is_compact: ClassVar[bool] = False  # two compact neighbors have no blank row between them
    is_expandable: ClassVar[bool] = False

    def __init__(self, entry_id: int | None = None) -> None:
        self.entry_id = entry_id  # None if the item is not in the log, or not yet
        self.is_expanded = False
        self.is_hidden = False  # a hidden item stays in the list, so that indexes remain valid
        # The viewport maintains these two. The height is an estimate until the item has been rendered.
        self.page_count = 1
        self.first_page_height = 1 if self.is_compact else _ESTIMATED_ITEM_ROWS

    @property
    def subagent(self) -> SubagentStart | None:
        """The sub-agent whose transcript this item opens, if any."""
        return None

    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        """Render page 0."""
        raise NotImplementedError

    def get_source_text(self, agent: AgentView) -> str:
        """Return the text that copying the item puts on the clipboard."""
        raise NotImplementedError

    def count_expanded_pages(self, agent: AgentView) -> int:
        """Return the number of pages that the item has when it is expanded."""
        return 1

    def render_page(self, agent: AgentView, width: int, page_index: int) -> list[Row]:
        """Render a page after the first."""
        return []

    def iter_search_texts(self, agent: AgentView) -> Iterator[tuple[int, str]]:
        """Yield the index and the searchable text of each page of the expanded item, last page first."""
        yield 0, self.get_source_text(agent)


def read_entry[E: Entry](agent: AgentView, entry_id: int | None, entry_type: type[E]) -> E:
    """Read the logged entry `entry_id`, which the caller knows to be an `entry_type`."""
    assert entry_id is not None
    entry = agent.session.read_entry(entry_id)
    assert isinstance(entry, entry_type)
    return entry


def create_detail_frame(width: int) -> Frame:
    """Return the frame for the content below a headline, which has a bar down its left side."""
    return Frame(width, DETAIL_MARGIN, DETAIL_MARGIN)


def create_input_frame(width: int, marker: str, color: str) -> Frame:
    """Return the highlighted frame for text that the user typed."""
    return Frame(width, ((f"{marker} ", f"bold {color} on highlight"),), (("  ", "on highlight"),), "on highlight")


def format_token_cost(token_count: int, style: str = "muted") -> Span:
    """Return the last column of a headline."""
    return f"{format_token_count(token_count)} tok", style


def render_headline(width: int, *, marker: Span, name: Span, subject: Span, status: Span, cost: Span) -> Row:
    """Return one row with `marker`, `name` and `subject` on the left, and `status` and `cost` on the right."""
    name_text, name_style = name
    subject_text, subject_style = subject
    status_text, status_style = status
    cost_text, cost_style = cost

    name_text = clip_text(truncate_line(name_text, width), width // 2)
    name_text = name_text.ljust(_MIN_NAME_WIDTH) if len(name_text) < _MIN_NAME_WIDTH else f"{name_text}  "
    label = (name_text, name_style)
    right = (
        (truncate_line(status_text, width // 3), status_style),
        (" " * (_TOKEN_COLUMN_WIDTH - len(cost_text)), ""),
        (cost_text, cost_style),
    )
    subject_width = width - measure_spans((marker, label, *right))
    subject_text = clip_text(truncate_line(subject_text, width), subject_width - 2)
    padding = (" " * (subject_width - cell_len(subject_text)), "")
    return Row((marker,), (label, (subject_text, subject_style), padding, *right))


def render_overflow_row(description: str, frame: Frame) -> Row:
    """Return the row that stands for hidden content, such as "… 12 more lines"."""
    return Row((*frame.rest_margin, (f"… {description}", f"muted {frame.fill}")), (), frame.fill)


def render_text(text: str, frame: Frame, style: str = "") -> list[Row]:
    """Wrap the first `MAX_RENDERED_CHARS` of `text`, and count the rest in a last row."""
    rows = wrap_text(text[:MAX_RENDERED_CHARS].strip("\n"), frame, style)
    if len(text) > MAX_RENDERED_CHARS:
        rows.append(render_overflow_row(pluralize(len(text) - MAX_RENDERED_CHARS, "more character"), frame))
    return rows


def fill_margins(rows: list[Row], margin: Spans) -> list[Row]:
    """Give `margin` to Markdown's blank rows, which have none and would interrupt a bar down the side."""
    return [row if row.margin else Row(margin) for row in rows]
