"""The `cache-ttl` mode: once the cache has expired, trim old results, then clear them."""

from deepctx.context.budget import Budget
from deepctx.context.items import Item, apply_trim
from deepctx.context.pruning.scope import get_prunable_range, is_protected, measure_pruning
from deepctx.session.entries import Pruning, Trim
from deepctx.session.markers import OMITTED
from deepctx.settings.schema import SoftTrim
from deepctx.util.markup import replace_range


def plan_ttl_pruning(budget: Budget, now: float) -> Pruning | None:
    """Plan a pruning if the cache has been idle for `ttl` and the context has reached `softTrimRatio`."""
    context = budget.context
    rules = budget.settings.context_pruning
    idle_seconds = context.usage.get_idle_seconds(now)
    if max(idle_seconds, context.usage.max_idle_seconds) < rules.ttl:
        return None
    if budget.used_tokens < rules.soft_trim_ratio * budget.window:
        return None
    pinned_ids = context.pinned_ids
    old_items = (context.items[index] for index in get_prunable_range(budget))
    results = [item for item in old_items if item.kind == "result" and not is_protected(item, pinned_ids, rules.tools)]

    trims = {item.id: trim for item in results if (trim := _plan_soft_trim(item, rules.soft_trim))}
    trimmed_results = [apply_trim(item, trims[item.id]) if item.id in trims else item for item in results]
    freed_tokens = budget.count_item_tokens(results) - budget.count_item_tokens(trimmed_results)
    trims |= _plan_hard_clear(budget, trimmed_results, budget.used_tokens - freed_tokens)
    if not trims:
        return None
    pruning = Pruning(cause="cache-ttl", trims=tuple(trims.values()))
    return measure_pruning(pruning, budget, is_cache_warm=idle_seconds < budget.model.cache_ttl_seconds)


def _plan_soft_trim(item: Item, limits: SoftTrim) -> Trim | None:
    text = item.message.text
    if item.is_trimmed or len(text) <= max(limits.max_chars, limits.head_chars + limits.tail_chars):
        return None
    head_and_tail = replace_range(text, limits.head_chars, len(text) - limits.tail_chars, "\n...\n")
    trimmed_text = f"{head_and_tail}\n\n{OMITTED} the middle of {len(text)} characters; recall {item.id}]"
    return Trim(item.id, trimmed_text) if len(trimmed_text) < len(text) else None


def _plan_hard_clear(budget: Budget, results: list[Item], used_tokens: int) -> dict[int, Trim]:
    """Replace results with the placeholder, oldest first, until `used_tokens` is below `hardClearRatio`."""
    rules = budget.settings.context_pruning
    placeholder = rules.hard_clear.placeholder
    candidates = [item for item in results if item.message.text != placeholder]
    prunable_chars = sum(len(item.message.text) for item in candidates)
    if not rules.hard_clear.enabled or prunable_chars < rules.min_prunable_tool_chars:
        return {}
    trims = {}
    for item in candidates:
        if used_tokens < rules.hard_clear_ratio * budget.window:
            break
        trims[item.id] = Trim(item.id, placeholder)
        used_tokens -= budget.count_item_tokens([item]) - budget.count_item_tokens([apply_trim(item, trims[item.id])])
    return trims
