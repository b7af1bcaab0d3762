"""The `auto` mode: replace old steps with records, evidence and a working set, once that saves more than it costs.

Unused text costs a cache read in every request, and a pruning costs one cache rewrite. Pruning when the first has added
up to the second minimizes their sum for a context that grows steadily.
"""

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.pruning.cache_cost import compute_rewrite_cost, count_unsent_tokens
from deepctx.context.pruning.scope import measure_pruning
from deepctx.context.pruning.steps import PrunableStep, iter_prunable_steps
from deepctx.context.pruning.truncation import plan_attachment_trims
from deepctx.context.rewrites import apply_pruning
from deepctx.session.entries import Pruning
lazy from deepctx.context.pruning.folds import plan_folds
lazy from deepctx.context.retention.retained import select_retained_content
lazy from deepctx.context.retention.snapshot import RetentionSnapshot
lazy from deepctx.context.tracking.anchors import SourceFiles

MIN_SESSION_TOKENS = 20_000
MIN_FREED_TOKENS = 2000
TARGET_FULLNESS = 0.75  # of the threshold; the working set and evidence get only what is left below it
MAX_FULLNESS = 0.85  # a pruning that leaves more would be followed by a compaction anyway
MIN_CHECK_INTERVAL_STEPS = 2
MAX_CHECK_INTERVAL_STEPS = 5


class AutoPruner:
    """Decides when to prune. Planning reads and parses files, so `should_plan` first rules out hopeless steps."""

    def __init__(self) -> None:
        self._skipped_steps = range(0)

    def should_plan(self, budget: Budget, now: float) -> bool:
        """Return whether `plan_pruning` may succeed, without reading any file."""
        context = budget.context
        threshold = budget.compaction_threshold
        if budget.used_tokens < min(MIN_SESSION_TOKENS, threshold * 0.6) and not context.usage.pruning_count:
            return False
        is_cold_or_full = _is_cache_cold(budget, now) or budget.used_tokens >= threshold
        if not is_cold_or_full and context.history.step in self._skipped_steps:
            return False
        self._skip_checks(budget, MIN_CHECK_INTERVAL_STEPS)
        unused_steps = [step for step in iter_prunable_steps(budget) if step.is_unused]
        if not unused_steps:
            return False
        if is_cold_or_full:
            return True
        min_cost = _compute_cost(budget, _count_min_recached_tokens(budget, unused_steps))
        return _count_idle_token_steps(budget, unused_steps) * budget.rates.read > min_cost

    def plan_pruning(self, budget: Budget, now: float, files: SourceFiles) -> Pruning | None:
        """Plan a pruning if the cache is cold, the threshold is reached, or the rewrite has paid for itself."""
        threshold = budget.compaction_threshold
        is_cold = _is_cache_cold(budget, now)
        steps = list(iter_prunable_steps(budget))
        pruning = _build_pruning(budget, steps, files, is_cache_warm=not is_cold)
        if is_cold and pruning.before - pruning.after >= MIN_FREED_TOKENS:
            return replace(pruning, cause="cold")
        if budget.used_tokens >= threshold:
            return replace(pruning, cause="room") if pruning.after <= MAX_FULLNESS * threshold else None
        if not is_cold and self._is_paid_off(budget, pruning, [step for step in steps if step.is_unused]):
            return pruning
        return None

    def _is_paid_off(self, budget: Budget, pruning: Pruning, unused_steps: list[PrunableStep]) -> bool:
        freed_tokens = pruning.before - pruning.after
        saving_per_step = freed_tokens * budget.rates.read
        if freed_tokens < MIN_FREED_TOKENS or not (unused_steps and saving_per_step):
            self._skip_checks(budget, MAX_CHECK_INTERVAL_STEPS)
            return False
        unused_tokens = budget.count_item_tokens(item for step in unused_steps for item in step.items)
        mean_idle_steps = _count_idle_token_steps(budget, unused_steps) / unused_tokens
        break_even_steps = _compute_cost(budget, pruning.recached) / saving_per_step
        if mean_idle_steps >= break_even_steps:
            return True
        self._skip_checks(budget, (break_even_steps - mean_idle_steps) / 2)  # new results shorten the wait
        return False

    def _skip_checks(self, budget: Budget, step_count: float) -> None:
        interval = min(max(round(step_count), MIN_CHECK_INTERVAL_STEPS), MAX_CHECK_INTERVAL_STEPS)
        step = budget.context.history.step
        self._skipped_steps = range(step + 1, step + interval)


def _is_cache_cold(budget: Budget, now: float) -> bool:
    return budget.context.usage.get_idle_seconds(now) > budget.model.cache_ttl_seconds


def _build_pruning(budget: Budget, steps: list[PrunableStep], files: SourceFiles, *, is_cache_warm: bool) -> Pruning:
    items = budget.context.items
    requests = [step.items[0] for step in steps if step.items[0].attached_paths]
    pruning = Pruning(cause="paid-off", trims=plan_attachment_trims(requests, budget))
    trimmed_items = apply_pruning(items, pruning)
    snapshot = RetentionSnapshot(budget, files, trimmed_items)
    call_steps = [step for step in steps if step.items[0].calls]
    pruned_ids = {item.id for step in call_steps if _can_prune(snapshot, step) for item in step.items}
    pruned_ids |= _find_obsolete_note_ids(trimmed_items, pruned_ids)
    pruning = replace(pruning, folds=plan_folds(budget, pruned_ids, is_cache_warm=is_cache_warm))
    kept_items = apply_pruning(items, pruning)
    free_tokens = TARGET_FULLNESS * budget.compaction_threshold - budget.estimate_used_tokens(kept_items)
    retained = select_retained_content(snapshot, kept_items, free_tokens)
    pruning = replace(pruning, working_set=retained.working_set, evidence=retained.evidence)
    return measure_pruning(pruning, budget, is_cache_warm=is_cache_warm)


def _can_prune(snapshot: RetentionSnapshot, step: PrunableStep) -> bool:
    """A step with open reads is pruned only if part of it is outdated and the working set can show the rest."""
    if not step.open_read_ids:
        return True
    if not all(map(snapshot.can_reread, step.open_read_ids)):
        return False
    return step.has_acted_read or any(map(snapshot.is_outdated, step.open_read_ids))


def _find_obsolete_note_ids(items: list[Item], pruned_ids: set[int]) -> set[int]:
    """Return the notes of changed files that adjoin a pruned step and follow no copy of those files that stays."""
    note_ids = set()
    kept_paths: set[str] = set()
    for index, item in enumerate(items):
        if item.outdated_paths and kept_paths.isdisjoint(item.outdated_paths):
            if any(neighbor.id in pruned_ids for neighbor in items[max(index - 1, 0) : index + 2]):
                note_ids.add(item.id)
        elif item.id not in pruned_ids and item.kind != "working-set":
            kept_paths.update(item.shown_paths)
    return note_ids


def _count_idle_token_steps(budget: Budget, steps: list[PrunableStep]) -> int:
    return sum(budget.count_item_tokens(step.items) * step.idle_steps for step in steps)


def _count_min_recached_tokens(budget: Budget, unused_steps: list[PrunableStep]) -> int:
    """Estimate the rewrite without reading any file: the present working set, and all that follows a pruned step."""
    items = budget.context.items
    unused_items = {item for step in unused_steps for item in step.items}
    start = items.index(unused_steps[0].items[0])
    rewritten = [item for item in items[:start] if item.kind == "working-set"]
    rewritten += [item for item in items[start:] if item not in unused_items]
    return max(0, budget.count_item_tokens(rewritten) - count_unsent_tokens(budget))


def _compute_cost(budget: Budget, recached_tokens: int) -> float:
    """Add to the rewrite what re-fetches have cost for each pruning so far, so that a session with many prunes less."""
    usage = budget.context.usage
    refetch_cost = usage.refetches.compute_cost(budget.rates) / max(1, usage.pruning_count)
    return compute_rewrite_cost(budget, recached_tokens) + refetch_cost
