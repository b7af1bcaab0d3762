"""What a rewrite of the context costs, given where the provider's prompt cache breaks."""

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.providers.caching import get_cached_prefix_length, resolve_breakpoints
from deepctx.session.entries import AssistantMessage
from deepctx.util.text import get_common_prefix_length

REASONING_LOSS_FACTOR = 3  # a rewrite that invalidates this turn's reasoning must save this multiple of its cost


def count_recached_tokens(budget: Budget, new_items: list[Item]) -> int:
    """Return the tokens of `new_items` that a warm cache cannot serve, except those that no request has had yet."""
    items = budget.context.items
    breakpoints = resolve_breakpoints([item.message for item in items], budget.context.history.get_cached_breakpoints())
    cached_count = get_cached_prefix_length(budget.model, breakpoints, get_common_prefix_length(items, new_items))
    return max(0, budget.count_item_tokens(new_items[cached_count:]) - count_unsent_tokens(budget))


def count_unsent_tokens(budget: Budget) -> int:
    """Return the tokens from the last reply on. They are written to the cache with or without a rewrite."""
    items = budget.context.items
    start = next((index for index in reversed(range(len(items))) if items[index].kind == "assistant"), 0)
    return budget.count_item_tokens(items[start:])


def compute_rewrite_cost(budget: Budget, tokens: int) -> float:
    """Return the extra cost of writing `tokens` to the cache instead of reading them, in tokens at the input price."""
    cost = tokens * (budget.rates.write - budget.rates.read)
    if budget.model.binds_reasoning and _has_valid_reasoning_in_turn(budget.context.items):
        return cost * REASONING_LOSS_FACTOR
    return cost


def _has_valid_reasoning_in_turn(items: list[Item]) -> bool:
    for item in reversed(items):
        if item.kind == "user":
            break
        if isinstance(item.message, AssistantMessage) and item.message.replay and not item.message.rewritten:
            return True
    return False
