"""A bar chart of the context's size over the session."""

from collections.abc import Sequence
from dataclasses import dataclass

from deepctx.context.usage import SizeSample
from deepctx.tui.render.lines import Line, justify_line
from deepctx.tui.render.rows import Span
from deepctx.util.text import format_token_count

_PARTIAL_BLOCKS = " ▁▂▃▄▅▆▇"  # by height in eighths of a cell
_EIGHTHS_PER_CELL = 8
_MARKS: dict[str, Span] = {"checkpoint": ("◆", "violet"), "pruning": ("▾", "teal")}  # by priority
_AXIS_COLUMNS = 6
_MAX_BAR_COLUMNS = 6
_MIN_COLUMNS_FOR_TITLE = 60


@dataclass(slots=True)
class _Column:
    tokens: int
    mark: str = ""


def render_size_plot(samples: Sequence[SizeSample], width: int, height: int) -> list[Line]:
    """Render a legend, `height` rows of bars, and an axis that marks the checkpoints and prunings."""
    plot_width = max(width - _AXIS_COLUMNS, 1)
    points = _list_points(samples)
    fit_points = _stretch_samples if len(points) <= plot_width else _merge_samples
    columns = fit_points(points, plot_width)
    peak_tokens = max((column.tokens for column in columns), default=0) or 1
    lines = [_render_legend(samples, width)]
    for row_index in reversed(range(height)):
        axis = f"{format_token_count(peak_tokens)} ┤" if row_index == height - 1 else "│"
        line = [(axis.rjust(_AXIS_COLUMNS), "muted")]
        for column in columns:
            bar_eighths = max(round(column.tokens / peak_tokens * height * _EIGHTHS_PER_CELL), 1)
            line.append(_render_cell(bar_eighths - row_index * _EIGHTHS_PER_CELL, column.mark))
        lines.append(line)
    marks = [_MARKS.get(column.mark, ("─", "faint")) for column in columns]
    padding = ("─" * (plot_width - len(columns)), "faint")
    return [*lines, [("0 └".rjust(_AXIS_COLUMNS), "muted"), *marks, padding]]


def _list_points(samples: Sequence[SizeSample]) -> list[_Column]:
    """Precede each rewrite with the size that it started from, which no request had."""
    points = []
    for sample in samples:
        if sample.mark:
            points.append(_Column(sample.tokens + sample.removed_tokens))
        points.append(_Column(sample.tokens, sample.mark))
    return points


def _render_legend(samples: Sequence[SizeSample], width: int) -> Line:
    legend: Line = []
    for name, symbol in _MARKS.items():
        count = len([sample for sample in samples if sample.mark == name])
        legend += [("  ", ""), symbol, (f" {name} ×{count:,}", "muted")]
    title = "Size over the session" if width >= _MIN_COLUMNS_FOR_TITLE else "Size"
    return justify_line([(title, "muted")], legend, width)


def _render_cell(eighths: int, mark: str) -> Span:
    color = _MARKS[mark][1] if mark else "selection"
    if eighths >= _EIGHTHS_PER_CELL:
        return "█", f"{color} on {color}"  # without the background, terminals with line spacing show stripes
    return _PARTIAL_BLOCKS[max(eighths, 0)], color


def _stretch_samples(samples: Sequence[_Column], max_width: int) -> list[_Column]:
    """Give each sample one or more columns, and its mark to the first of them."""
    width = min(max_width, len(samples) * _MAX_BAR_COLUMNS)
    columns: list[_Column] = []
    for position, sample in enumerate(samples, 1):
        end_index = position * width // len(samples)
        columns.append(_Column(sample.tokens, sample.mark))
        columns += [_Column(sample.tokens)] * (end_index - len(columns))
    return columns


def _merge_samples(samples: Sequence[_Column], width: int) -> list[_Column]:
    """Give each column the largest size and the highest-priority mark of its samples."""
    columns = []
    for index in range(width):
        bucket = samples[index * len(samples) // width : (index + 1) * len(samples) // width]
        bucket_marks = {sample.mark for sample in bucket}
        mark = next((name for name in _MARKS if name in bucket_marks), "")
        columns.append(_Column(max(sample.tokens for sample in bucket), mark))
    return columns
