"""/usage, and the usage summary that is printed on exit."""

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.result import CommandResult
from deepctx.context.usage import ModelUsage
from deepctx.providers.base import TOKENS_PER_PRICE_UNIT
from deepctx.util.formatting import format_cost, format_table
from deepctx.util.text import format_token_count, pluralize, truncate_line

# Two rows, so that the table fits the chat beside the side panel.
_HEADING_ROWS = (
    ("", "", "", "Cache", "Cache", "", ""),
    ("Model", "Requests", "Input", "read", "write", "Output", "Cost"),
)


async def show_usage(agent: Agent, argument: str) -> CommandResult:
    """Show each model's tokens and cost, the cache's effect, and what pruning has saved."""
    usage = agent.context.usage
    saved_tokens = agent.metrics.get_pruning_savings()
    data = {
        "type": "usage",
        "models": {name: asdict(model_usage) for name, model_usage in usage.models.items()},
        "cost": usage.cost,
        "subagent_cost": usage.subagent_cost,
        "cache_hit_rate": usage.hit_rate,
        "last_miss": usage.last_miss_reason,
        "pruning_saved": saved_tokens,
        "refetches": usage.refetches.count,
    }
    if not usage.models:
        return CommandResult("No requests yet.", data=data)
    total = _sum_model_usage(agent)
    model_rows = [_format_model_row(name, model_usage) for name, model_usage in usage.models.items()]
    if len(model_rows) > 1:
        model_rows.append(_format_model_row("Total", total))
    model_table = format_table([*_HEADING_ROWS, *model_rows], right_aligned=range(1, len(model_rows[0])))
    detail_rows = [
        ("Requests", f"{total.requests:,} ({total.summaries:,} for summaries, {total.heartbeats:,} for heartbeats)"),
        *_build_subagent_rows(total.subagent_requests, usage.subagent_cost),
        ("Cache hit rate", "not reported" if usage.hit_rate is None else f"{usage.hit_rate:.0%}"),
        ("Last cache miss", usage.last_miss_reason or "none seen"),
        *_build_pruning_rows(agent, saved_tokens),
    ]
    return CommandResult(f"{model_table}\n\n{format_table(detail_rows)}", data=data)


def format_usage_summary(agent: Agent) -> str:
    """Return the session's requests, tokens, cache hit rate and cost on one line."""
    total = _sum_model_usage(agent)
    parts = [
        pluralize(total.requests, "request"),
        f"{format_token_count(total.input)} tokens in, {format_token_count(total.output)} out",
    ]
    if hit_rate := agent.context.usage.hit_rate:
        parts.append(f"cache {hit_rate:.0%}")
    if total.cost is not None:
        parts.append(format_cost(total.cost))
    return " · ".join(parts)


def _sum_model_usage(agent: Agent) -> ModelUsage:
    usage = agent.context.usage
    counter_names = [name for name in ModelUsage.__struct_fields__ if name != "cost"]
    sums = {name: sum(getattr(model_usage, name) for model_usage in usage.models.values()) for name in counter_names}
    return ModelUsage(**sums, cost=usage.cost)


def _format_model_row(name: str, usage: ModelUsage) -> list[str]:
    token_counts = map(format_token_count, (usage.input, usage.cache_read, usage.cache_write, usage.output))
    return [truncate_line(name, 40), f"{usage.requests:,}", *token_counts, format_cost(usage.cost)]


def _build_subagent_rows(request_count: int, cost: float | None) -> list[tuple[str, str]]:
    if not request_count:
        return []
    return [("Sub-agents", f"{request_count:,} of those requests, cost {format_cost(cost)}")]


def _build_pruning_rows(agent: Agent, saved_tokens: int) -> list[tuple[str, str]]:
    prunings = [sample for sample in agent.context.size_samples if sample.mark == "pruning"]
    if not prunings:
        return [("Pruning saved", "nothing has been pruned")]
    amount = f"{abs(saved_tokens):,} tokens' worth"
    if prices := agent.model.prices:
        amount = format_cost(abs(saved_tokens) * prices.input / TOKENS_PER_PRICE_UNIT)
    saving = f"{amount}, net of cache rewrites and re-fetches"
    if saved_tokens < 0:
        saving = f"nothing yet: {amount} is still to earn back"
    refetches = agent.context.usage.refetches
    removed_tokens = sum(sample.removed_tokens for sample in prunings)
    return [
        ("Pruned", f"{removed_tokens:,} tokens, in {pluralize(len(prunings), 'pruning')}"),
        ("Re-fetches", f"{refetches.count:,}, of {refetches.tokens:,} tokens" if refetches.count else "none"),
        ("Pruning saved", saving),
    ]
