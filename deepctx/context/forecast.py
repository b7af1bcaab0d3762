"""Predictions for the side panel: when the next compaction starts, and what the next request costs."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from deepctx.context.budget import Budget
from deepctx.context.usage import SizeSample
from deepctx.session.entries import Usage
from deepctx.util.text import get_common_prefix_length

RECENT_SAMPLE_COUNT = 20
MIN_RECENT_STEP_COUNT = 2


class RequestForecast(Struct, frozen=True, kw_only=True):
    """The input of the next request. Its output cannot be predicted."""

    cost: float | None  # US dollars; None if the prices are unknown
    cached_share: float | None  # None if the provider is not known to cache
    cache_seconds_left: float | None  # negative once the cache has expired; None if nothing was cached

    @property
    def is_cache_expired(self) -> bool:
        """Whether the request will be billed in full because the session was idle for too long."""
        return self.cache_seconds_left is not None and self.cache_seconds_left < 0


def forecast_step_count(samples: Sequence[SizeSample], remaining_tokens: int) -> int | None:
    """Return how many steps add `remaining_tokens` at the recent rate, net of pruning. None if that is unknown."""
    if remaining_tokens <= 0:
        return 0
    growth_tokens = 0
    step_count = 0
    for previous, sample in pairwise(samples[-RECENT_SAMPLE_COUNT:]):
        if sample.mark == "pruning":
            growth_tokens += sample.tokens - previous.tokens
        elif not sample.mark and sample.tokens >= previous.tokens:  # a smaller request follows a rewind
            growth_tokens += sample.tokens - previous.tokens
            step_count += 1
    if step_count < MIN_RECENT_STEP_COUNT or growth_tokens <= 0:
        return None
    return math.ceil(remaining_tokens * step_count / growth_tokens)


def forecast_request(budget: Budget, added_tokens: int, now: float) -> RequestForecast:
    """Price the current context plus `added_tokens`, as if it were sent at the time `now`."""
    model = budget.model
    tracker = budget.context.usage
    input_tokens = budget.used_tokens + added_tokens
    totals = tracker.models.get(model.name)
    is_discounted = model.prices is not None and 0 < model.prices.cache_read < model.prices.input
    has_cache = totals is not None and (is_discounted or totals.cache_read > 0 or totals.cache_write > 0)
    if not has_cache:
        cost = model.calculate_cost(Usage(input=input_tokens))
        return RequestForecast(cost=cost, cached_share=None, cache_seconds_left=None)
    seconds_left = model.cache_ttl_seconds - tracker.get_idle_seconds(now)
    cached_tokens = 0 if seconds_left < 0 else min(_count_unchanged_tokens(budget), input_tokens)
    is_write_billed = model.prices is not None and model.prices.cache_write > model.prices.input
    written_tokens = input_tokens - cached_tokens if is_write_billed else 0
    return RequestForecast(
        cost=model.calculate_cost(Usage(input=input_tokens, cache_read=cached_tokens, cache_write=written_tokens)),
        cached_share=cached_tokens / max(input_tokens, 1),
        cache_seconds_left=seconds_left,
    )


def _count_unchanged_tokens(budget: Budget) -> int:
    """Return the size of the start of the context that the last request also had."""
    context = budget.context
    report = context.estimator.get_last_plausible_report()
    if report is None or report.prefix is not context.prefix or context.estimator.model_name != budget.model.name:
        return 0
    if report.items is context.items:
        return report.tokens
    unchanged_count = min(get_common_prefix_length(report.items, context.items), report.item_count)
    return round(context.estimator.estimate_request_start(context.prefix, context.items, unchanged_count))
