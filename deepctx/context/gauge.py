"""The window's usage by category, as the gauge and `/context` show it."""

from collections.abc import Mapping

from msgspec import Struct

from deepctx.context.budget import Budget

CATEGORY_LABELS = {
    "system_prompt": "System prompt",
    "instructions": "Instructions",
    "system_tools": "System tools",
    "mcp_tools": "MCP tools",
    "messages": "Messages",
    "free": "Free space",
    "buffer": "Buffer",
}
MESSAGE_CATEGORY_LABELS = {
    "user": "User",
    "assistant": "Assistant",
    "files": "Files",
    "commands": "Commands",
    "other_tools": "Other tools",
    "summary": "Summary",
}


class ContextUsage(Struct, frozen=True, kw_only=True):
    """One reading of the gauge, in tokens."""

    model: str
    window: int
    used: int
    estimated: bool  # False if `used` is exactly the server's count
    categories: dict[str, int]  # by the keys of CATEGORY_LABELS; the values sum to `window`
    message_categories: dict[str, int]  # by the keys of MESSAGE_CATEGORY_LABELS; the values sum to "messages"
    threshold: int | None
    hard_limit: int

    @property
    def used_categories(self) -> dict[str, int]:
        """The tokens in use in grid order, with the parts of "messages" in its place."""
        prefix = {
            name: tokens for name, tokens in self.categories.items() if name not in ("messages", "free", "buffer")
        }
        return prefix | self.message_categories


def compute_context_usage(budget: Budget, streaming_tokens: int = 0) -> ContextUsage:
    """Split the window into categories. `streaming_tokens` is the size of a reply that is not logged yet."""
    used_tokens = budget.used_tokens + streaming_tokens
    displayed_tokens = min(used_tokens, budget.window)
    remaining_tokens = displayed_tokens
    categories = {}
    for name, tokens in budget.prefix_parts.items():
        categories[name] = min(tokens, remaining_tokens)
        remaining_tokens -= categories[name]
    if not (budget.context.items or streaming_tokens):  # the remainder is a rounding error
        categories["system_prompt"] += remaining_tokens
        remaining_tokens = 0
    categories["messages"] = remaining_tokens
    categories["free"] = max(0, budget.hard_limit - displayed_tokens)
    categories["buffer"] = budget.window - displayed_tokens - categories["free"]
    weights = budget.context.breakdown.estimate_category_tokens()
    weights["assistant"] += streaming_tokens
    message_categories = _distribute_tokens(categories["messages"], weights)
    scoped_instruction_tokens = message_categories.pop("instructions")
    categories["instructions"] += scoped_instruction_tokens
    categories["messages"] -= scoped_instruction_tokens
    return ContextUsage(
        model=budget.model.name,
        window=budget.window,
        used=used_tokens,
        estimated=used_tokens != budget.reported_tokens,
        categories=categories,
        message_categories=message_categories,
        threshold=budget.threshold,
        hard_limit=budget.hard_limit,
    )


def _distribute_tokens[Name: str](total_tokens: int, weights: Mapping[Name, float]) -> dict[str, int]:
    """Split `total_tokens` in proportion to `weights`. Rounding the running total keeps the sum exact."""
    total_weight = sum(weights.values()) or 1
    shares: dict[str, int] = {}
    running_weight = 0.0
    for name, weight in weights.items():
        running_weight += weight
        shares[name] = round(total_tokens * running_weight / total_weight) - sum(shares.values())
    return shares
