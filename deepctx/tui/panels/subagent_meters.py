"""The side panel's section for running sub-agents."""

from collections.abc import Sequence

from deepctx.agent.events import SubagentStatus
from deepctx.tui.render.lines import Line, justify_line, render_heading
from deepctx.util.text import format_token_count

_BAR_CELLS = 8
_TOKEN_COLUMNS = 6


def render_subagent_meters(statuses: Sequence[SubagentStatus], width: int, row_count: int) -> list[Line]:
    """Return a heading, and a row with the title and the context's size for each of the first `row_count`."""
    heading = render_heading("Sub-agents", f"{len(statuses)} running", width)
    return [heading, *(_render_meter(status, width) for status in statuses[:row_count])]


def _render_meter(status: SubagentStatus, width: int) -> Line:
    marker, style = ("◆ ", "violet") if status.is_compacting else ("◐ ", "accent")
    used_cells = min(max(round(_BAR_CELLS * status.used_tokens / max(status.window, 1)), 1), _BAR_CELLS)
    meter = [
        ("━" * used_cells, style),
        ("─" * (_BAR_CELLS - used_cells), "faint"),
        (format_token_count(status.used_tokens).rjust(_TOKEN_COLUMNS), "muted"),
    ]
    return justify_line([(marker, style), (status.title, "")], meter, width)
