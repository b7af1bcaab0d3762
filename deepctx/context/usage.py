"""The session's cost and prompt cache statistics."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct

from deepctx.providers.base import ModelInfo
from deepctx.session.entries import Purpose, Refetch, Usage

MIN_CACHE_TTL_SECONDS = 300
MIN_CACHE_HIT_SHARE = 0.8  # of the repeated prompt; a lower share counts as a miss
TYPICAL_SUMMARY_TOKENS = 1500
TYPICAL_COMPACTED_TOKENS = 60_000  # in a large window: the working set, evidence and the tail at their limits


class ModelUsage(Struct):
    """Totals for one model. The field names are keys of `/usage`'s JSON output."""

    requests: int = 0
    summaries: int = 0
    heartbeats: int = 0
    subagent_requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None


class SizeSample(Struct, frozen=True, gc=False):
    """The size of the context at a request, or just after a rewrite."""

    id: int
    at: float
    tokens: int
    mark: Literal["", "pruning", "checkpoint"] = ""
    removed_tokens: int = 0
    recached_tokens: int = 0


class RelativePrices(Struct, frozen=True):
    """Prices as multiples of the input price. The defaults apply to a model whose prices are unknown."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5.0

    @classmethod
    def from_model(cls, model: ModelInfo) -> Self:
        """Derive the multiples from the model's dollar prices."""
        prices = model.prices
        if prices is None or not prices.input:
            return cls()
        write_price = max(prices.cache_write, prices.input)
        return cls(prices.cache_read / prices.input, write_price / prices.input, prices.output / prices.input)

    def compute_cost(self, usage: Usage) -> float:
        """Return the cost of a request in tokens at the input price."""
        uncached_tokens = usage.input - usage.cache_read
        return usage.cache_read * self.read + uncached_tokens * self.write + usage.output * self.output


class RefetchTotals(Struct, frozen=True):
    """What the model has fetched again after a pruning."""

    count: int = 0
    tokens: int = 0
    request_tokens: int = 0  # the prompts of requests that did nothing else

    def compute_cost(self, rates: RelativePrices) -> float:
        """Return their cost in tokens at the input price."""
        return self.tokens * rates.write + self.request_tokens * rates.read


class UsageTracker:
    """Accumulates usage by model, and tracks when the prompt cache was last used and why it last missed."""

    def __init__(self) -> None:
        self.models: dict[str, ModelUsage] = defaultdict(ModelUsage)
        self.subagent_cost: float | None = None  # included in `cost`
        self.pruning_count = 0  # of the automatic ones
        self.refetches = RefetchTotals()
        self.last_miss_reason = ""
        self.cache_used_at = 0.0
        self.max_idle_seconds = 0.0  # between uses of the cache, since the last cache-ttl pruning
        self._rewrite_reason = ""  # what has changed the request's prefix since the last request
        self._last_prompt_tokens = 0

    @property
    def cost(self) -> float | None:
        """Dollars spent, or None if no model's prices are known."""
        costs = [totals.cost for totals in self.models.values() if totals.cost is not None]
        return sum(costs) if costs else None

    @property
    def hit_rate(self) -> float | None:
        """The share of input tokens read from the cache, or None before the first counted request."""
        input_tokens = sum(totals.input for totals in self.models.values())
        if not input_tokens:
            return None
        return sum(totals.cache_read for totals in self.models.values()) / input_tokens

    def add_request(self, purpose: Purpose, model: str, usage: Usage, cost: float | None, sent_at: float) -> None:
        """Add one billed request."""
        totals = self.models[model]
        totals.requests += 1
        totals.input += usage.input
        totals.output += usage.output
        totals.cache_read += usage.cache_read
        totals.cache_write += usage.cache_write
        if cost is not None:
            totals.cost = (totals.cost or 0.0) + cost
        if purpose == "heartbeat":
            totals.heartbeats += 1
        if purpose == "summary":
            totals.summaries += 1
        elif purpose == "subagent":  # it has its own cache prefix
            totals.subagent_requests += 1
            if cost is not None:
                self.subagent_cost = (self.subagent_cost or 0.0) + cost
        else:
            self._track_cache_use(usage, sent_at, has_cache=bool(totals.cache_read or totals.cache_write))

    def add_pruning(self) -> None:
        """Count an automatic pruning."""
        self.pruning_count += 1

    def add_refetch(self, refetch: Refetch) -> None:
        """Count a re-fetch."""
        totals = self.refetches
        self.refetches = RefetchTotals(
            totals.count + 1, totals.tokens + refetch.tokens, totals.request_tokens + refetch.request_tokens
        )

    def note_rewrite(self, reason: str) -> None:
        """Remember `reason` as the explanation if the next request misses the cache."""
        self._rewrite_reason = reason

    def reset_idle_time(self, now: float) -> None:
        """Restart the cache-ttl clock."""
        self.max_idle_seconds = 0.0
        self.cache_used_at = now

    def get_idle_seconds(self, now: float) -> float:
        """Return the time since the cache was last used, or 0 if it never was."""
        return now - self.cache_used_at if self.cache_used_at else 0.0

    def _track_cache_use(self, usage: Usage, sent_at: float, *, has_cache: bool) -> None:
        idle_seconds = self.get_idle_seconds(sent_at)
        self.max_idle_seconds = max(self.max_idle_seconds, idle_seconds)
        self.cache_used_at = sent_at
        if has_cache and usage.cache_read < MIN_CACHE_HIT_SHARE * min(self._last_prompt_tokens, usage.input):
            if idle_seconds >= MIN_CACHE_TTL_SECONDS:
                self.last_miss_reason = f"{idle_seconds / 60:.0f} minutes without a request"
            else:
                self.last_miss_reason = self._rewrite_reason or "the server did not keep the prefix"
        self._last_prompt_tokens = usage.input
        self._rewrite_reason = ""


def estimate_pruning_savings(samples: Iterable[SizeSample], rates: RelativePrices, threshold: int) -> int:
    """Return the cache reads and compactions that pruning avoided, less its rewrites, in tokens at the input price."""
    compacted_tokens = min(threshold // 2, TYPICAL_COMPACTED_TOKENS)
    summary_cost = rates.compute_cost(Usage(input=threshold, cache_read=threshold, output=TYPICAL_SUMMARY_TOKENS))
    compaction_cost = summary_cost + compacted_tokens * (rates.write - rates.read)
    savings = 0.0
    extra_tokens = 0  # of the context without pruning; negative if that one has been compacted more recently
    for sample in samples:
        if sample.mark == "pruning":
            extra_tokens += sample.removed_tokens
            savings -= sample.recached_tokens * (rates.write - rates.read)
        elif sample.mark == "checkpoint" and extra_tokens < 0:  # this compaction was only postponed
            extra_tokens += sample.removed_tokens
            savings -= compaction_cost
        elif sample.mark == "checkpoint":
            extra_tokens = 0
        else:
            if extra_tokens > 0 and sample.tokens + extra_tokens >= threshold:
                extra_tokens = compacted_tokens - sample.tokens
                savings += compaction_cost
            savings += extra_tokens * rates.read
    return round(savings)
