"""The rules on what pruning may touch, and the measurement of its effect."""

import re
from functools import cache

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.pruning.cache_cost import count_recached_tokens
from deepctx.context.rewrites import apply_pruning, mark_rewritten_replies
from deepctx.session.entries import Pruning, ToolResult
from deepctx.settings.schema import Rules
from deepctx.util.text import get_common_prefix_length


def get_prunable_range(budget: Budget) -> range:
    """Return the indices from the first user message up to the last `keepLastAssistants` replies (at least one)."""
    items = budget.context.items
    start = next((index for index, item in enumerate(items) if item.kind in ("user", "summary")), len(items))
    replies_to_keep = max(1, budget.settings.context_pruning.keep_last_assistants)
    for end in range(len(items) - 1, start, -1):
        if items[end].kind == "assistant":
            replies_to_keep -= 1
        if not replies_to_keep:
            return range(start, end)
    return range(0)


def is_protected(item: Item, protected_ids: set[int], tool_rules: Rules) -> bool:
    """Return whether no automatic pruning may shorten `item`."""
    if item.id in protected_ids or item.is_restored or item.has_images or item.is_placeholder:
        return True
    message = item.message
    if not isinstance(message, ToolResult):
        return False
    is_refused = message.is_refused  # it holds the user's reason, and a record would say that the call ran
    return is_refused or bool(message.skill) or not is_tool_prunable(message.name, tool_rules)


@cache
def is_tool_prunable(tool_name: str, tool_rules: Rules) -> bool:
    """Apply `contextPruning.tools`: deny wins, and an empty allow list allows every tool."""
    if _matches_any(tool_name, tool_rules.deny):
        return False
    return not tool_rules.allow or _matches_any(tool_name, tool_rules.allow)


def measure_pruning(pruning: Pruning, budget: Budget, *, is_cache_warm: bool = True) -> Pruning:
    """Return `pruning` with the context's size before and after it, and the tokens that must be cached again."""
    items = budget.context.items
    pruned_items = apply_pruning(items, pruning)
    pruned_items = mark_rewritten_replies(pruned_items, get_common_prefix_length(items, pruned_items))
    recached_tokens = count_recached_tokens(budget, pruned_items) if is_cache_warm else 0
    after = budget.estimate_used_tokens(pruned_items)
    return replace(pruning, before=budget.used_tokens, after=after, recached=recached_tokens)


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """Match whole names in any case. `*` is the only wildcard."""
    expressions = (".*".join(map(re.escape, pattern.strip().split("*"))) for pattern in patterns)
    return any(re.fullmatch(expression, name, re.IGNORECASE) for expression in expressions)
