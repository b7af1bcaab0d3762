"""Compaction planning: which items a summary replaces, and how the tokens after it are divided."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.carryover import build_carryover
from deepctx.context.carryover_format import format_carryover
from deepctx.context.items import Item, create_summary_item, find_unanswered_start, split_steps
from deepctx.context.pruning.truncation import truncate_to_fit
from deepctx.context.rewrites import apply_compaction
from deepctx.session.entries import CarriedJob, Carryover, Compaction
lazy from deepctx.context.retention.retained import build_retained_content
lazy from deepctx.context.tracking.anchors import LineReader

CompactionCause = Literal["threshold", "manual", "overflow"]
SummaryMethod = Literal["summary", "chunks", "digest"]

MAX_TAIL_TOKENS = 16_000
MAX_SUMMARY_SHARE = 0.8  # of Budget.post_compaction_tokens
MIN_SUMMARY_SHARE = 0.3


class Summary(Struct, frozen=True):
    """An accepted summary that has not been applied yet."""

    title: str
    text: str
    last_entry_id: int  # the last message that it covers
    method: SummaryMethod = "summary"
    warning: str = ""  # for the user, if a fallback was used
    failure_reason: str = ""  # why the last rejected attempt failed


def count_compactable_tokens(budget: Budget) -> int:
    """Return the tokens of conversation that a compaction could replace."""
    items = budget.context.items
    answered = items[: find_unanswered_start(items)]
    return budget.count_item_tokens(item for item in answered if item.kind not in ("summary", "working-set"))


def is_worth_compacting(budget: Budget) -> bool:
    """Return False if the context is mostly what a compaction keeps, so that one would run at every step."""
    compactable_tokens = count_compactable_tokens(budget)
    if not compactable_tokens:
        return False
    estimated_tokens = budget.prefix_tokens + budget.count_item_tokens(budget.context.items)
    unexplained_tokens = max(0, budget.used_tokens - estimated_tokens)  # counted by the server only
    return compactable_tokens + unexplained_tokens >= budget.post_compaction_tokens / 2


def get_max_summary_tokens(budget: Budget, carryover: Carryover) -> int:
    """Return the size that a summary may have beside `carryover`."""
    available = budget.post_compaction_tokens
    remaining = available * 0.9 - budget.count_tokens(format_carryover(carryover))
    return int(max(available * MIN_SUMMARY_SHARE, min(available * MAX_SUMMARY_SHARE, remaining)))


def select_items_to_summarize(budget: Budget) -> list[Item]:
    """Return a copy of the leading items that the summarizer is given."""
    items = budget.context.items
    if budget.settings.compaction.keep == "third":
        by_count = _find_next_step(items, len(items) - len(items) // 3)
        by_size = _find_tail_start(budget, len(items), budget.post_compaction_tokens * 0.75)
        return items[: min(max(by_count, by_size, _find_earliest_cut(items)), find_unanswered_start(items))]
    if budget.context.history.open_calls:
        return items[: find_unanswered_start(items)]
    return items[:]


def plan_compaction(
    budget: Budget, summary: Summary, cause: CompactionCause, read_lines: LineReader, jobs: Sequence[CarriedJob]
) -> Compaction:
    """Plan the compaction that applies `summary` to the current context, which may have grown meanwhile."""
    items = budget.context.items
    summarized_count = sum(1 for item in items if item.last_entry_id <= summary.last_entry_id)
    cut = min(summarized_count, find_unanswered_start(items))
    compaction = _create_compaction(budget, summary, cause, cut, jobs)
    if budget.settings.compaction.keep == "tail":
        tail_tokens = min(
            _count_free_tokens(budget, compaction),
            budget.post_compaction_tokens / 3,
            budget.count_item_tokens(items) / 4,
            MAX_TAIL_TOKENS,
        )
        tail_start = _find_tail_start(budget, cut, tail_tokens - budget.count_item_tokens(items[cut:]))
        cut = min(cut, max(tail_start, _find_earliest_cut(items)))
        compaction = _create_compaction(budget, summary, cause, cut, jobs)

    tail = items[cut:]
    free_tokens = _count_free_tokens(budget, compaction) - budget.count_item_tokens(tail)
    # The last limit keeps a short conversation from coming back whole as its own working set.
    working_set_tokens = min(free_tokens, budget.count_item_tokens(items[:cut]) / 3)
    retained = build_retained_content(budget, tail, working_set_tokens, read_lines)
    compaction = replace(
        compaction,
        working_set=retained.working_set,
        evidence=retained.evidence,
        trims=truncate_to_fit(tail, -free_tokens, budget, include_unanswered=False),
    )
    return replace(compaction, after=budget.estimate_used_tokens(apply_compaction(items, compaction)))


def _create_compaction(
    budget: Budget, summary: Summary, cause: CompactionCause, cut: int, jobs: Sequence[CarriedJob]
) -> Compaction:
    """Create a compaction that replaces `items[:cut]`, with its carry-over but no working set yet."""
    context = budget.context
    previous_last_id = context.history.last_compacted_id
    last_id = context.items[cut - 1].last_entry_id
    first_id = next((item.id for item in context.items[:cut] if item.last_entry_id > previous_last_id), last_id)
    carryover = build_carryover(budget, last_id, budget.post_compaction_tokens, jobs)
    # The summary also stands for what earlier summaries replaced.
    first_summarized_id = context.checkpoints[0].replaced[0] if context.checkpoints else first_id
    return Compaction(
        number=context.checkpoint_count + 1,
        title=summary.title,
        summary=summary.text,
        cause=cause,
        method=summary.method,
        replaced=(first_id, last_id),
        carried=format_carryover(carryover, (first_summarized_id, last_id)),
        carryover=carryover,
        before=budget.used_tokens,
    )


def _count_free_tokens(budget: Budget, compaction: Compaction) -> int:
    return budget.post_compaction_tokens - budget.count_item_tokens([create_summary_item(compaction)])


def _find_tail_start(budget: Budget, end: int, max_tokens: float) -> int:
    """Return the start of the whole steps before `end` that fit in `max_tokens` and follow every working set."""
    start = end
    for step in reversed(list(split_steps(budget.context.items[:end]))):
        max_tokens -= budget.count_item_tokens(step)
        if max_tokens < 0 or step[-1].kind == "working-set":
            break
        start -= len(step)
    return start


def _find_next_step(items: list[Item], index: int) -> int:
    """Return the first step boundary at or after `index`."""
    while index < len(items) and items[index].kind in ("result", "working-set"):
        index += 1
    return index


def _find_earliest_cut(items: list[Item]) -> int:
    """A compaction always replaces the old summary and at least one more step."""
    first_step = _find_next_step(items, 1) if items[0].kind == "summary" else 0
    return _find_next_step(items, first_step + 1)
