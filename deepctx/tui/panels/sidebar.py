"""The side panel, with the gauge above a list of sections, and the one-line meter that replaces it."""

from textual.geometry import Size
from textual.timer import Timer

from deepctx.agent.agent import Agent
from deepctx.context.forecast import RequestForecast
from deepctx.tui.panels.draft_size import DraftSize
from deepctx.tui.panels.forecast import (
    CACHE_EXPIRED,
    MAX_FORECAST_STEPS,
    render_compaction_forecast,
    render_removed_tokens,
    render_request_forecast,
)
from deepctx.tui.panels.gauge import GaugeRenderer
from deepctx.tui.panels.sections import SectionList
from deepctx.tui.render.lines import Line, Panel, justify_line
from deepctx.tui.render.rows import Span
from deepctx.util.formatting import format_short_cost
from deepctx.util.text import format_token_count, pluralize

_MIN_AUTO_EXPAND_SIZE = Size(100, 20)
_MIN_EXPAND_COLUMNS = 72
_MIN_WIDE_TERMINAL_COLUMNS = 150
_SIDEBAR_COLUMNS = 39
_WIDE_SIDEBAR_COLUMNS = 47
_MIN_ROWS_FOR_SPACING = 32
_MIN_ROWS_FOR_TALL_GRID = 44
_MIN_ROWS_FOR_GRID = 26


def compute_sidebar_width(terminal_size: Size, is_expanded: bool | None) -> int:
    """Return the side panel's width, or 0 if it is collapsed. If `is_expanded` is None, the size decides."""
    width, height = terminal_size
    if is_expanded is None:
        is_expanded = width >= _MIN_AUTO_EXPAND_SIZE.width and height >= _MIN_AUTO_EXPAND_SIZE.height
    if not is_expanded or width < _MIN_EXPAND_COLUMNS:
        return 0
    return _WIDE_SIDEBAR_COLUMNS if width >= _MIN_WIDE_TERMINAL_COLUMNS else _SIDEBAR_COLUMNS


class GaugePanel(Panel):
    """A view of the context's usage. A click on it opens the inspector."""

    def __init__(self, agent: Agent, draft: DraftSize) -> None:
        super().__init__()
        self._agent = agent
        self._draft = draft
        self._cache_expiry_timer: Timer | None = None

    async def on_click(self) -> None:
        """Open the inspector."""
        await self.run_action("screen.open_dialog('inspector')")

    def _create_renderer(self, width: int) -> GaugeRenderer:
        usage = self._agent.get_context_usage()
        return GaugeRenderer(usage, width, self._draft.token_count, no_color=self.app.no_color)

    def _forecast_request(self) -> RequestForecast:
        """Also schedule one redraw for when the cache expires, so that an idle screen needs no polling."""
        forecast = self._agent.metrics.forecast_request(self._draft.token_count, self._agent.runtime.clock.now())
        seconds_left = forecast.cache_seconds_left
        if self._cache_expiry_timer is None and seconds_left is not None and seconds_left >= 0:
            self._cache_expiry_timer = self.set_timer(seconds_left + 1, self._redraw_at_cache_expiry)
        return forecast

    def _redraw_at_cache_expiry(self) -> None:
        self._cache_expiry_timer = None
        self.redraw()


class ContextMeter(GaugePanel):
    """The gauge as one line under the prompt."""

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the single line."""
        return [self._create_renderer(width).render_meter(*self._list_notes())]

    def _list_notes(self) -> list[Span]:
        """Return the most urgent first, since few fit."""
        notes: list[Span] = []
        draft_tokens = self._draft.token_count
        if draft_tokens:
            style = "warning" if self._agent.metrics.is_message_too_large(draft_tokens) else "text"
            notes.append((f"□ +{format_token_count(draft_tokens)}", style))
        request = self._forecast_request()
        if request.is_cache_expired:
            notes.append(CACHE_EXPIRED)
        step_count = self._agent.metrics.forecast_compaction(draft_tokens)
        if step_count and step_count <= MAX_FORECAST_STEPS and not self._agent.compaction_status:
            notes.append((f"◇ ~{pluralize(step_count, 'step')}", "violet"))
        if request.cost:
            notes.append((f"› {format_short_cost(request.cost)}", "muted"))
        if checkpoints := self._agent.context.checkpoints:
            notes.append((f"◆ {len(checkpoints)}", "violet"))
        return notes


class Sidebar(GaugePanel):
    """The full gauge and the forecast, then as much of each section as the height allows."""

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the gauge and the sections."""
        gauge = self._create_renderer(width)
        spacing: list[Line] = [[]] if height >= _MIN_ROWS_FOR_SPACING else []
        lines = [*gauge.render_totals(), *gauge.render_grid(_get_grid_row_count(height)), gauge.render_limits()]
        lines += spacing
        is_too_large = self._agent.metrics.is_message_too_large(self._draft.token_count)
        forecast_rows = [gauge.render_draft_row(is_too_large=is_too_large), *spacing, *self._render_forecast(width)]
        spare_rows = height - len(lines) - len(gauge.render_category_rows(0)) - len(forecast_rows)
        sections = SectionList(self._agent, gauge)
        message_row_count = max(spare_rows - sections.preferred_height, len(gauge.list_major_categories()))
        lines += gauge.render_category_rows(max(min(message_row_count, spare_rows), 0))
        lines += forecast_rows
        return lines + sections.render_lines(width, height - len(lines))

    def _render_forecast(self, width: int) -> list[Line]:
        agent = self._agent
        if compaction := agent.compaction_status:
            state = "the agent waits" if compaction.is_awaited else "in the background"
            compaction_row = justify_line([("◆ Compacting", "bold violet")], [(state, "violet")], width)
        else:
            step_count = agent.metrics.forecast_compaction(self._draft.token_count)
            compaction_row = render_compaction_forecast(step_count, width)
        removed_tokens = agent.context.removed_tokens
        return [
            *render_request_forecast(self._forecast_request(), width),
            compaction_row,
            *render_removed_tokens(removed_tokens["pruning"], removed_tokens["compaction"], width),
        ]


def _get_grid_row_count(height: int) -> int:
    if height >= _MIN_ROWS_FOR_TALL_GRID:
        return 4
    return 3 if height >= _MIN_ROWS_FOR_GRID else 1
