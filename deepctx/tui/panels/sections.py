"""The lists under the gauge, which share the height that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from deepctx.agent.agent import Agent
from deepctx.agent.metrics import LargestItem
from deepctx.context.state import Context
from deepctx.tui.chat.tool_items import PLAN_STATUS_MARKS
from deepctx.tui.panels.gauge import GaugeRenderer
from deepctx.tui.panels.subagent_meters import render_subagent_meters
from deepctx.tui.render.inline import parse_inline
from deepctx.tui.render.lines import Line, elide_directories, justify_line, render_heading, wrap_paragraph
from deepctx.util.formatting import format_token_delta
from deepctx.util.text import format_token_count, pluralize, truncate_line
lazy from deepctx.context.dropped_points import find_dropped_points

_MAX_LIST_ROWS = 5
_MIN_LARGE_ITEM_TOKENS = 500  # dropping a smaller item is not worth a cache miss
_ITEM_MARGIN_COLUMNS = 7  # the mark and the size
_PREFERRED_ROWS = 3
_SPACED_OVERHEAD_ROWS = 2  # a blank line and a heading
_PLAN_STYLES = {"done": "muted", "active": "bold", "pending": ""}


@dataclass(frozen=True)
class _Section:
    """`render(width, row_count)` returns a heading and `row_count` rows."""

    render: Callable[[int, int], list[Line]]
    max_rows: int  # 0 hides the section


class SectionList:
    """The sections that have something to show. When the height is short, the last ones are dropped first."""

    def __init__(self, agent: Agent, gauge: GaugeRenderer) -> None:
        self._sections = [section for section in _list_sections(agent, gauge) if section.max_rows]

    @property
    def preferred_height(self) -> int:
        """The height at which every section is worth reading."""
        return sum(min(section.max_rows, _PREFERRED_ROWS) + _SPACED_OVERHEAD_ROWS for section in self._sections)

    def render_lines(self, width: int, height: int) -> list[Line]:
        """Render as much of each section as fits. Blank lines are dropped before any section is."""
        is_spaced = len(self._sections) * (_SPACED_OVERHEAD_ROWS + 1) <= height
        row_counts = _allocate_rows(self._sections, height, _SPACED_OVERHEAD_ROWS if is_spaced else 1)
        lines: list[Line] = []
        for section, row_count in zip(self._sections, row_counts, strict=True):
            if is_spaced:
                lines.append([])
            if row_count:
                lines += section.render(width, row_count)
        return lines


def _list_sections(agent: Agent, gauge: GaugeRenderer) -> list[_Section]:
    context = agent.context
    largest_items = [item for item in agent.metrics.list_largest_items() if item.tokens >= _MIN_LARGE_ITEM_TOKENS]
    summary = agent.streamed_summary
    subagents = agent.subagents.list_running()
    has_unfinished_plan = any(item.status != "done" for item in context.plan)
    return [
        _Section(partial(render_subagent_meters, subagents), len(subagents)),
        _Section(partial(_render_streamed_summary, summary), _MAX_LIST_ROWS if summary else 0),
        _Section(partial(_render_largest_items, largest_items, gauge), len(largest_items)),
        _Section(partial(_render_checkpoints, context), min(len(context.checkpoints), _MAX_LIST_ROWS)),
        _Section(partial(_render_plan, context), len(context.plan) if has_unfinished_plan else 0),
        _Section(partial(_render_changed_files, context), min(len(context.turn_changed_paths), _MAX_LIST_ROWS)),
        _Section(partial(_render_pins, context), min(len(context.pins), _MAX_LIST_ROWS)),
    ]


def _allocate_rows(sections: list[_Section], height: int, overhead_rows: int) -> list[int]:
    """Return each section's row count, shortening the last of the longest sections until all fit in `height`."""
    row_counts = [min(section.max_rows, max(height, 0)) for section in sections]
    while any(row_counts) and sum(count + overhead_rows for count in row_counts if count) > height:
        row_counts[max(reversed(range(len(row_counts))), key=row_counts.__getitem__)] -= 1
    return row_counts


def _render_streamed_summary(summary: str, width: int, row_count: int) -> list[Line]:
    """Show the last rows of the text, padded so that the sections below do not move."""
    last_lines = [line.lstrip("# ") for line in summary.split("\n") if line.strip()][-row_count:]
    rows = wrap_paragraph("\n".join(last_lines), "muted", width)[-row_count:]
    padding: list[Line] = [[]] * (row_count - len(rows))
    return [render_heading("Summary so far", "F3", width), *rows, *padding]


def _render_largest_items(items: list[LargestItem], gauge: GaugeRenderer, width: int, row_count: int) -> list[Line]:
    lines = [render_heading("Largest", "F2", width)]
    for item in items[:row_count]:
        text = elide_directories(item.label, width - _ITEM_MARGIN_COLUMNS)
        label = [gauge.get_cell(item.category), (f" {text}", "")]
        lines.append(justify_line(label, [(format_token_count(item.tokens), "muted")], width))
    return lines


def _render_checkpoints(context: Context, width: int, row_count: int) -> list[Line]:
    checkpoints = context.checkpoints
    note = "F3"
    if len(checkpoints) > 1 and (points := find_dropped_points(checkpoints[-2].summary, checkpoints[-1].summary)):
        note = f"{pluralize(len(points), 'point')} dropped · F3"
    lines = [render_heading("Checkpoints", note, width)]
    for checkpoint in reversed(checkpoints[-row_count:]):
        title = [(f"{checkpoint.number}. ", "violet"), (checkpoint.title, "")]
        lines.append(justify_line(title, [(format_token_delta(checkpoint.before, checkpoint.after), "muted")], width))
    return lines


def _render_changed_files(context: Context, width: int, row_count: int) -> list[Line]:
    paths = context.turn_changed_paths
    rows = [[("± ", "teal"), (elide_directories(path, width - 2), "")] for path in islice(reversed(paths), row_count)]
    return [render_heading("Changed this turn", _format_row_count(row_count, len(paths)), width), *rows]


def _render_pins(context: Context, width: int, row_count: int) -> list[Line]:
    rows = [[("• ", "warning"), *parse_inline(truncate_line(pin.text, 2 * width))] for pin in context.pins[-row_count:]]
    return [render_heading("Pins", _format_row_count(row_count, len(context.pins)), width), *rows]


def _render_plan(context: Context, width: int, row_count: int) -> list[Line]:
    """Show the first unfinished item, and the one before it if there is space."""
    plan = context.plan
    unfinished_indexes = [index for index, item in enumerate(plan) if item.status != "done"]
    start = unfinished_indexes[0]
    if row_count > 2:
        start -= 1
    start = max(min(start, len(plan) - row_count), 0)
    lines = [render_heading("Plan", f"{len(plan) - len(unfinished_indexes)} of {len(plan)} done", width)]
    for item in plan[start : start + row_count]:
        lines.append([PLAN_STATUS_MARKS[item.status], (item.text, _PLAN_STYLES[item.status])])
    return lines


def _format_row_count(row_count: int, total_count: int) -> str:
    return str(total_count) if total_count <= row_count else f"{row_count} of {total_count}"
