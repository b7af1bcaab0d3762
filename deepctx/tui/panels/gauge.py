"""The context gauge, rendered as a grid with a row for each category, or as a one-line meter."""

from deepctx.context.gauge import CATEGORY_LABELS, MESSAGE_CATEGORY_LABELS, ContextUsage
from deepctx.context.gauge_grid import CATEGORY_SYMBOLS, allocate_cells, select_zoom_tokens
from deepctx.tui.render.lines import Line, justify_line, measure_line
from deepctx.tui.render.rows import Span
from deepctx.util.text import format_token_count, truncate_line

# The fixed prefix is gray, so that the colors go to what the user can change.
CATEGORY_COLORS = {
    "system_prompt": "muted",
    "instructions": "pink",
    "system_tools": "faint",
    "mcp_tools": "text",
    "user": "warning",
    "assistant": "accent",
    "files": "teal",
    "commands": "orange",
    "other_tools": "success",
    "summary": "violet",
}

_OTHER_CELLS: dict[str, Span] = {
    "messages": (CATEGORY_SYMBOLS["messages"], "muted"),
    "draft": ("□", "text"),
    "free": ("·", "muted"),
    "buffer": ("░", "faint"),
}
_THRESHOLD_MARK: Span = ("┃", "violet")
_HARD_LIMIT_MARK: Span = ("║", "error")
_MIN_MAJOR_SHARE = 0.03  # of Messages
_MAX_GRID_ROWS = 3
_MIN_GRID_COLUMNS = 2
_MIN_BAR_COLUMNS = 4
_MIN_FULL_METER_COLUMNS = 64
_FULL_METER_TEXT_COLUMNS = 42  # everything but the bar and the two token counts
_SHORT_METER_TEXT_COLUMNS = 6


class GaugeRenderer:
    """Renders one reading at one width. Without color, each category has a symbol of its own."""

    def __init__(self, usage: ContextUsage, width: int, draft_tokens: int = 0, *, no_color: bool = False) -> None:
        self._usage = usage
        self._width = width
        self._draft_tokens = draft_tokens
        self._no_color = no_color

    def render_gauge(self, height: int) -> list[Line]:
        """Render the gauge as `/context` shows it. The grid has fewer rows if that fits it in `height`."""
        totals = self.render_totals()
        legend = [self.render_limits(), *self.render_category_rows()]
        spare_rows = height - len(totals) - len(self.render_grid(1)) - len(legend)
        return [*totals, *self.render_grid(min(max(spare_rows + 1, 1), _MAX_GRID_ROWS)), *legend]

    def render_totals(self) -> list[Line]:
        """Render the heading and the tokens in use."""
        heading = [("Context ", "bold"), (f"{truncate_line(self._usage.model, self._width)} ", "muted")]
        return [
            justify_line(heading, [], self._width, ("─", "faint")),
            justify_line([*self._render_counts(), (" tokens", "muted")], [self._render_percentage()], self._width),
        ]

    def render_grid(self, row_count: int) -> list[Line]:
        """Render the window. If little of it is used, render it as one row, and its start magnified below."""
        zoom_tokens = select_zoom_tokens(self._usage.used + self._draft_tokens, self._usage.window)
        if zoom_tokens is None:
            return self._render_window(self._width, row_count)
        caption = [("└ ", "faint"), (f"the first {format_token_count(zoom_tokens)}, magnified ", "muted")]
        cell_count = self._width * row_count
        categories = self._allocate_used_cells(zoom_tokens, cell_count)
        categories += ["free"] * (cell_count - len(categories))
        return [
            *self._render_window(self._width, 1),
            justify_line(caption, [], self._width, ("─", "faint")),
            *self._arrange_cells(categories, row_count),
        ]

    def render_category_rows(self, max_message_rows: int = len(MESSAGE_CATEGORY_LABELS)) -> list[Line]:
        """Render the rows that add up to the window, with the largest parts of Messages indented under it."""
        lines = []
        for category, label in CATEGORY_LABELS.items():
            tokens = self._usage.categories[category]
            if tokens or category != "instructions":
                lines.append(self._render_row(category, label, tokens))
            if category == "messages":
                lines += self._render_message_rows(max_message_rows)
        return lines

    def render_draft_row(self, *, is_too_large: bool) -> Line:
        """Render what sending the draft would add."""
        if is_too_large:
            return self._render_row("draft", "Draft, too large", self._draft_tokens, style="warning")
        return self._render_row("draft", "Draft", self._draft_tokens)

    def render_limits(self) -> Line:
        """Explain the two vertical lines of the grid."""
        threshold = self._usage.threshold
        threshold_text = " On request" if threshold is None else f" Compacts at {format_token_count(threshold)}"
        hard_limit_label = [_HARD_LIMIT_MARK, (f" Waits at {format_token_count(self._usage.hard_limit)}", "muted")]
        return justify_line([_THRESHOLD_MARK, (threshold_text, "muted")], hard_limit_label, self._width)

    def render_meter(self, *notes: Span) -> Line:
        """Render the gauge as one line, with the leading `notes` that fit. The bar's length ignores them."""
        percentage = self._render_percentage()
        if self._width < _MIN_FULL_METER_COLUMNS:
            return [*self._render_bar(self._width - _SHORT_METER_TEXT_COLUMNS), (" ", ""), percentage]
        bar = self._render_bar(self._width - 2 * len(f"{self._usage.window:,}") - _FULL_METER_TEXT_COLUMNS)
        left = [("Context ", "muted"), *bar, (" ", ""), percentage, ("  ", ""), *self._render_counts()]
        right: Line = []
        for text, style in notes:
            note = (f"  {text}", style)
            if measure_line([*left, *right, note]) < self._width:
                right.append(note)
        return justify_line(left, right, self._width)

    def render_message_legend(self) -> Line:
        """Name the meter's main colors in one line."""
        line: Line = []
        for category in self.list_major_categories():
            tokens = format_token_count(self._usage.message_categories[category])
            line += [self.get_cell(category), (f" {MESSAGE_CATEGORY_LABELS[category]} {tokens}  ", "muted")]
        return line

    def list_major_categories(self) -> list[str]:
        """Return the parts of Messages that are large enough to matter."""
        min_tokens = self._usage.categories["messages"] * _MIN_MAJOR_SHARE
        return [category for category, tokens in self._usage.message_categories.items() if tokens > min_tokens]

    def get_cell(self, category: str) -> Span:
        """Return the grid cell of `category`, which also marks its rows."""
        if category in _OTHER_CELLS:
            return _OTHER_CELLS[category]
        return CATEGORY_SYMBOLS[category] if self._no_color else "■", CATEGORY_COLORS[category]

    def _render_bar(self, width: int) -> Line:
        return self._render_window(max(width, _MIN_BAR_COLUMNS), 1)[0]

    def _render_window(self, width: int, row_count: int) -> list[Line]:
        usage = self._usage
        mark_count = 1 if usage.threshold is None else 2
        column_count = max(width - mark_count, _MIN_GRID_COLUMNS)

        def get_column(tokens: int) -> int:
            return min(round(tokens / usage.window * column_count), column_count - 1)

        hard_limit_column = get_column(usage.hard_limit)
        categories = self._allocate_used_cells(usage.window, column_count * row_count)
        categories += ["free"] * (hard_limit_column * row_count - len(categories))
        categories += ["buffer"] * (column_count * row_count - len(categories))
        lines = self._arrange_cells(categories, row_count)
        for line in lines:
            line.insert(hard_limit_column, _HARD_LIMIT_MARK)
            if usage.threshold is not None:
                line.insert(get_column(usage.threshold), _THRESHOLD_MARK)
        return lines

    def _arrange_cells(self, categories: list[str], row_count: int) -> list[Line]:
        """Fill column by column, so that the grid reads as a bar and each limit is a vertical line."""
        return [list(map(self.get_cell, categories[row_index::row_count])) for row_index in range(row_count)]

    def _allocate_used_cells(self, total_tokens: int, cell_count: int) -> list[str]:
        """Return the category of each used cell. A context that is not empty gets at least one."""
        token_counts = self._usage.used_categories | {"draft": self._draft_tokens}
        categories = allocate_cells(token_counts, total_tokens, cell_count)
        if self._usage.used and not categories:
            return [max(token_counts, key=lambda category: token_counts[category])]
        return categories

    def _render_message_rows(self, max_rows: int) -> list[Line]:
        token_counts = self._usage.message_categories
        largest = sorted(token_counts, key=lambda category: -token_counts[category])[:max_rows]
        return [
            self._render_row(category, label, token_counts[category], indent="  ")
            for category, label in MESSAGE_CATEGORY_LABELS.items()
            if token_counts[category] and category in largest
        ]

    def _render_row(self, category: str, label: str, tokens: int, *, indent: str = "", style: str = "") -> Line:
        if not tokens:
            style = "muted"
        sign = "+" if category == "draft" and tokens else ""
        figures = [(sign + format_token_count(tokens), style), (f"{tokens / self._usage.window:8.1%}", "muted")]
        symbol, color = self.get_cell(category)
        mark = (symbol, color if tokens else "faint")
        return justify_line([(indent, ""), mark, (f" {label}", style)], figures, self._width)

    def _render_counts(self) -> Line:
        """Show exact counts, since a window configured as "64K" has 65,536 tokens."""
        prefix = "~" if self._usage.estimated else ""
        return [(f"{prefix}{self._usage.used:,}", self._get_usage_style()), (f" / {self._usage.window:,}", "muted")]

    def _render_percentage(self) -> Span:
        return f"{self._usage.used / self._usage.window:4.0%}", self._get_usage_style()

    def _get_usage_style(self) -> str:
        usage = self._usage
        if usage.used >= usage.hard_limit:
            return "bold error"
        if usage.threshold is not None and usage.used >= usage.threshold:
            return "bold warning"
        return "bold"
