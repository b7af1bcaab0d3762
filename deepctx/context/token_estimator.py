"""The size of the context: the server's last count, plus a calibrated estimate of what has changed since."""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from deepctx.context.items import Item, ItemSize
from deepctx.context.tokenizer import TokenCounts, Tokenizer
from deepctx.session.entries import AssistantMessage, Image, Prefix, ToolSpec

MESSAGE_OVERHEAD_TOKENS = 5
CALL_OVERHEAD_TOKENS = 16
TOOL_SCHEMA_OVERHEAD_SHARE = 0.25  # servers add their own text around the schemas; the amount varies widely
IMAGE_PATCH_PIXELS = 28
MAX_IMAGE_TOKENS = 4784
MAX_REPORT_COUNT = 12
ASCII_PRIOR_WEIGHT = 20.0  # in tokens, of the prior that the model counts ASCII as the tokenizer does
NON_ASCII_PRIOR_WEIGHT = 0.1  # of the much weaker prior that it counts other text in the same proportion
MIN_SCALE = 0.4
MAX_SCALE = 6.0
MIN_PLAUSIBLE_BIAS = 0.2  # a count below this share of the estimate does not cover the whole prompt
MAX_PLAUSIBLE_BIAS = 3  # a count above this multiple includes text that was not sent, such as a gateway's prompt


class UsageReport(Struct, frozen=True):
    """The server counted `tokens` for `prefix` and `items[:item_count]`."""

    tokens: int
    prefix: Prefix
    items: list[Item]
    item_count: int

    def describes(self, prefix: Prefix, items: list[Item]) -> bool:
        """Return whether `items` has only been appended to since this report, under the same prefix."""
        return self.items is items and self.prefix is prefix


class _Scales(NamedTuple):
    ascii_scale: float
    non_ascii_scale: float


class _Sample(NamedTuple):
    size: TokenCounts
    reported_tokens: float
    variance: float


class _CumulativeSizes(NamedTuple):
    """`totals[n]` is the size of `items[:n]`. It is extended on demand, so each item is added up once."""

    items: list[Item]
    totals: list[TokenCounts]


class TokenEstimator:
    """Scales the tokenizer's counts to fit the server's recent reports for the current model."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.reports: deque[UsageReport] = deque(maxlen=MAX_REPORT_COUNT)
        self.model_name = ""  # of the reports
        self.size_version = 0
        self._is_reasoning_replayed = False
        self._is_reasoning_bound = False
        self._scales: _Scales | None = None
        self._cumulative_sizes: list[_CumulativeSizes] = []
        self._measured_prefix: Prefix | None = None
        self._prefix_parts: dict[str, TokenCounts] = {}

    def add_report(self, model: str, report: UsageReport) -> None:
        """Record a count. Counts from another model are discarded."""
        if model != self.model_name:
            self.reports.clear()
        self.model_name = model
        self.reports.append(report)
        self._scales = None

    def set_reasoning_policy(self, *, is_replayed: bool, is_bound: bool) -> None:
        """Set whether old reasoning is sent back to the model, and whether a rewrite invalidates it."""
        if (is_replayed, is_bound) != (self._is_reasoning_replayed, self._is_reasoning_bound):
            self._is_reasoning_replayed = is_replayed
            self._is_reasoning_bound = is_bound
            self._scales = None
            self._cumulative_sizes.clear()
            self.size_version += 1

    def clear_size_cache(self, items: list[Item]) -> None:
        """Measure everything again after the vocabulary has loaded: two kinds of count cannot share a calibration."""
        for item_list in (items, *(report.items for report in self.reports)):
            for item in item_list:
                item.cached_size = None
        self._scales = None
        self._measured_prefix = None
        self._cumulative_sizes.clear()
        self.size_version += 1

    def discard_inflated_reports(self) -> None:
        """Discard all reports if the last is implausibly high."""
        if self.reports and self._compute_bias() > MAX_PLAUSIBLE_BIAS:
            self.reports.clear()
            self._scales = None

    def get_last_plausible_report(self) -> UsageReport | None:
        """Return the last report, unless its count is too low to cover the whole prompt."""
        if self.reports and self._compute_bias() >= MIN_PLAUSIBLE_BIAS:
            return self.reports[-1]
        return None

    def estimate_text(self, text: str) -> float:
        """Return the calibrated size of `text`."""
        return self.calibrate(self.tokenizer.count_tokens(text))

    def estimate_items(self, items: Iterable[Item]) -> float:
        """Return the calibrated size of `items`."""
        return self.calibrate(add_counts(map(self.get_item_size, items)))

    def estimate_prefix_parts(self, prefix: Prefix) -> dict[str, float]:
        """Return the calibrated size of each part of `prefix`, by gauge category."""
        return {name: self.calibrate(size) for name, size in self._get_prefix_parts(prefix).items()}

    def estimate_request(self, prefix: Prefix, items: list[Item]) -> float:
        """Return the size of a whole request, starting from the server's last count where that still applies."""
        report = self.get_last_plausible_report()
        if report and report.describes(prefix, items):
            return report.tokens + self.calibrate(self._get_range_size(items, report.item_count, len(items)))
        estimate = self.estimate_request_start(prefix, items, len(items))
        if report is None:
            return estimate
        # After a rewrite, subtracting an estimate from the count would leave all its error in the small remainder.
        return estimate * min(self._compute_bias(), MAX_PLAUSIBLE_BIAS)

    def count_uncalibrated(self, prefix: Prefix, items: list[Item], item_count: int) -> float:
        """Return the tokenizer's count for `prefix` and `items[:item_count]`, which no false report can skew."""
        return self._get_request_size(prefix, items, item_count).total

    def estimate_request_start(self, prefix: Prefix, items: list[Item], item_count: int) -> float:
        """Return the calibrated size of `prefix` and `items[:item_count]`."""
        return self.calibrate(self._get_request_size(prefix, items, item_count))

    def get_item_size(self, item: Item) -> TokenCounts:
        """Return the uncalibrated size of `item`, which holds until `size_version` changes."""
        if item.cached_size is None:
            item.cached_size = self._measure_item(item)
        ascii_tokens, non_ascii_tokens, reasoning_tokens = item.cached_size
        if reasoning_tokens and self._is_reasoning_sent(item):
            ascii_tokens += reasoning_tokens
        return TokenCounts(ascii_tokens, non_ascii_tokens)

    def calibrate(self, size: TokenCounts) -> float:
        """Convert the tokenizer's counts to the model's."""
        if self._scales is None:
            self._scales = _fit_scales(self._iter_samples())
        return size.ascii_tokens * self._scales.ascii_scale + size.non_ascii_tokens * self._scales.non_ascii_scale

    def _compute_bias(self) -> float:
        report = self.reports[-1]
        estimate = self.estimate_request_start(report.prefix, report.items, report.item_count)
        return report.tokens / max(1.0, estimate)

    def _iter_samples(self) -> Iterator[_Sample]:
        """Yield the growth between consecutive reports, or the whole request for one that follows a rewrite."""
        previous = None
        for report in self.reports:
            sample = None
            if previous and previous.describes(report.prefix, report.items):
                size = self._get_range_size(report.items, previous.item_count, report.item_count)
                sample = _Sample(size, report.tokens - previous.tokens, variance=size.total)
            elif previous or len(self.reports) < MAX_REPORT_COUNT:
                sample = self._sample_whole_request(report)
            if sample and sample.reported_tokens >= sample.size.total * MIN_PLAUSIBLE_BIAS > 0:
                yield sample
            previous = report

    def _sample_whole_request(self, report: UsageReport) -> _Sample | None:
        size = self._get_request_size(report.prefix, report.items, report.item_count)
        if report.tokens > MAX_PLAUSIBLE_BIAS * size.ascii_tokens + MAX_SCALE * size.non_ascii_tokens:
            return None
        tool_tokens = self._get_prefix_parts(report.prefix)["system_tools"].ascii_tokens
        tool_error = 2 * tool_tokens * TOOL_SCHEMA_OVERHEAD_SHARE
        return _Sample(size, report.tokens, variance=size.total + tool_error**2)

    def _get_request_size(self, prefix: Prefix, items: list[Item], item_count: int) -> TokenCounts:
        return add_counts([self._get_range_size(items, 0, item_count), *self._get_prefix_parts(prefix).values()])

    def _get_range_size(self, items: list[Item], start: int, end: int) -> TokenCounts:
        totals = self._get_cumulative_sizes(items).totals
        for item in items[len(totals) - 1 : end]:
            totals.append(add_counts([totals[-1], self.get_item_size(item)]))
        return TokenCounts(
            totals[end].ascii_tokens - totals[start].ascii_tokens,
            totals[end].non_ascii_tokens - totals[start].non_ascii_tokens,
        )

    def _get_cumulative_sizes(self, items: list[Item]) -> _CumulativeSizes:
        for sizes in self._cumulative_sizes:
            if sizes.items is items:
                return sizes
        reported_lists = {id(report.items) for report in self.reports}
        self._cumulative_sizes = [sizes for sizes in self._cumulative_sizes if id(sizes.items) in reported_lists]
        self._cumulative_sizes.append(_CumulativeSizes(items, [TokenCounts(0.0, 0.0)]))
        return self._cumulative_sizes[-1]

    def _is_reasoning_sent(self, item: Item) -> bool:
        is_rewritten = isinstance(item.message, AssistantMessage) and item.message.rewritten
        return self._is_reasoning_replayed and not (self._is_reasoning_bound and is_rewritten)

    def _measure_item(self, item: Item) -> ItemSize:
        message = item.message
        reasoning_tokens = 0.0
        if isinstance(message, AssistantMessage):
            call_text = "".join(call.name + call.arguments for call in message.calls)
            counts = self.tokenizer.count_tokens(message.text + call_text)
            overhead = CALL_OVERHEAD_TOKENS * len(message.calls)
            reasoning_tokens = self.tokenizer.count_tokens(message.reasoning).total
            if message.replay:  # the full reasoning is sent back, but only a summary of it may be visible
                reasoning_tokens = max(reasoning_tokens, message.usage.output - counts.total - overhead)
        else:
            counts = self.tokenizer.count_tokens(message.text)
            overhead = sum(map(_count_image_tokens, message.images))
        ascii_tokens = counts.ascii_tokens + overhead + MESSAGE_OVERHEAD_TOKENS
        return ItemSize(ascii_tokens, counts.non_ascii_tokens, reasoning_tokens)

    def _get_prefix_parts(self, prefix: Prefix) -> dict[str, TokenCounts]:
        if prefix is not self._measured_prefix:
            texts = {
                "system_prompt": prefix.system + prefix.skills + prefix.environment,
                "instructions": "".join(file.path + file.text for file in prefix.instructions),
                "system_tools": "".join(serialize_tool(tool) for tool in prefix.tools if not tool.server),
                "mcp_tools": "".join(serialize_tool(tool) for tool in prefix.tools if tool.server)
                + "".join(server.path + server.text for server in prefix.server_instructions),
            }
            parts = {name: self.tokenizer.count_tokens(text) for name, text in texts.items()}
            tools = parts["system_tools"]
            parts["system_tools"] = tools._replace(ascii_tokens=tools.ascii_tokens * (1 + TOOL_SCHEMA_OVERHEAD_SHARE))
            self._measured_prefix = prefix
            self._prefix_parts = parts
        return self._prefix_parts


def serialize_tool(tool: ToolSpec) -> str:
    """Return the tool's schema as JSON, in roughly the form that providers receive."""
    schema = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return json.dumps(schema, ensure_ascii=False)


def add_counts(counts: Iterable[TokenCounts]) -> TokenCounts:
    """Add up ASCII and other tokens separately."""
    ascii_tokens = 0.0
    non_ascii_tokens = 0.0
    for count in counts:
        ascii_tokens += count.ascii_tokens
        non_ascii_tokens += count.non_ascii_tokens
    return TokenCounts(ascii_tokens, non_ascii_tokens)


def _count_image_tokens(image: Image) -> int:
    patch_count = math.ceil(image.width / IMAGE_PATCH_PIXELS) * math.ceil(image.height / IMAGE_PATCH_PIXELS)
    return min(patch_count, MAX_IMAGE_TOKENS)


def _fit_scales(samples: Iterable[_Sample]) -> _Scales:
    """Fit both scales by weighted least squares, with priors that pull them toward 1 and toward each other."""
    # The normal equations, for ASCII tokens a, other tokens n and reported tokens y.
    sum_aa = ASCII_PRIOR_WEIGHT + NON_ASCII_PRIOR_WEIGHT
    sum_an = -NON_ASCII_PRIOR_WEIGHT
    sum_nn = NON_ASCII_PRIOR_WEIGHT
    sum_ay = ASCII_PRIOR_WEIGHT
    sum_ny = 0.0
    for (ascii_tokens, non_ascii_tokens), reported_tokens, variance in samples:
        sum_aa += ascii_tokens * ascii_tokens / variance
        sum_an += ascii_tokens * non_ascii_tokens / variance
        sum_nn += non_ascii_tokens * non_ascii_tokens / variance
        sum_ay += ascii_tokens * reported_tokens / variance
        sum_ny += non_ascii_tokens * reported_tokens / variance
    determinant = sum_aa * sum_nn - sum_an * sum_an
    ascii_scale = (sum_ay * sum_nn - sum_ny * sum_an) / determinant
    non_ascii_scale = (sum_ny * sum_aa - sum_ay * sum_an) / determinant
    return _Scales(_clamp_scale(ascii_scale), _clamp_scale(non_ascii_scale))


def _clamp_scale(scale: float) -> float:
    return min(max(scale, MIN_SCALE), MAX_SCALE)
