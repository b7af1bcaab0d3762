"""The forecast rows under the gauge: the next compaction, and the cost of the next request."""

from deepctx.context.forecast import RequestForecast
from deepctx.tui.render.lines import Line, justify_line
from deepctx.tui.render.rows import Span
from deepctx.util.formatting import format_short_cost
from deepctx.util.text import format_token_count, pluralize

MAX_FORECAST_STEPS = 99
MAX_IMMINENT_STEPS = 3
CACHE_EXPIRED: Span = ("cache expired", "warning")


def render_compaction_forecast(step_count: int | None, width: int) -> Line:
    """Say when the next compaction starts, or only that none is running if `step_count` is unknown."""
    if step_count is None:
        return justify_line([("◇ Compaction worker", "muted")], [("idle", "muted")], width)
    if step_count > MAX_FORECAST_STEPS:
        return [(f"◇ Compacts in over {MAX_FORECAST_STEPS + 1} steps", "muted")]
    text = f"Compacts in about {pluralize(step_count, 'step')}" if step_count else "Compacts at the next step"
    return [(f"◇ {text}", "violet" if step_count <= MAX_IMMINENT_STEPS else "")]


def render_request_forecast(forecast: RequestForecast, width: int) -> list[Line]:
    """Render the cost and the state of the cache, or nothing if neither is known."""
    figures: Line = []
    if forecast.cost:
        figures.append((f" {format_short_cost(forecast.cost)}", "warning" if forecast.is_cache_expired else ""))
    cache: Line = []
    if forecast.is_cache_expired:
        cache = [CACHE_EXPIRED]
    elif forecast.cached_share is not None:
        cache = [(f"{int(forecast.cached_share * 100)}% cached", "muted")]
    if not (figures or cache):
        return []
    return [justify_line([("› Next request", ""), *figures], cache, width)]


def render_removed_tokens(pruned_tokens: int, compacted_tokens: int, width: int) -> list[Line]:
    """Render what pruning and compaction have taken out, or nothing if neither has run."""
    if not (pruned_tokens or compacted_tokens):
        return []
    pruned = [("▾", "teal"), (f" Pruned {format_token_count(pruned_tokens)}", "muted")]
    compacted = [("◆", "violet"), (f" Compacted {format_token_count(compacted_tokens)}", "muted")]
    return [justify_line(pruned, compacted, width)]
