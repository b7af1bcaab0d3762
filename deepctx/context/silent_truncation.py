"""Detection of a server that truncates a long prompt without reporting an error."""

from deepctx.context.budget import Budget
from deepctx.context.state import Context
from deepctx.session.entries import AssistantMessage

MIN_WINDOW_TOKENS = 2000  # no server truncates below this, so a lower count has another cause
MIN_SHORTFALL_TOKENS = 64


def detect_hidden_window(budget: Budget, counted_tokens: int) -> int | None:
    """Return the server's real window, if its count for the request just sent reveals one."""
    if not budget.model.may_truncate:
        return None
    if not MIN_WINDOW_TOKENS / 2 < counted_tokens <= budget.used_tokens - MIN_SHORTFALL_TOKENS:
        return None
    context = budget.context
    reports = context.estimator.reports
    sent_tokens = context.estimator.count_uncalibrated(context.prefix, context.items, len(context.items))
    is_constant = len(reports) > 1 and all(report.tokens == counted_tokens for report in reports)
    if is_constant or sent_tokens < 0.9 * counted_tokens:
        return None
    power_of_two = 1 << (counted_tokens - 1).bit_length()
    is_round = power_of_two - counted_tokens <= 8 or counted_tokens % 1000 == 0
    if not is_round and _matches_uncached_part(counted_tokens, sent_tokens, context):
        return None

    has_stalled = counted_tokens == budget.reported_tokens
    if has_stalled or (is_round and budget.used_tokens > 1.1 * counted_tokens):
        if counted_tokens >= MIN_WINDOW_TOKENS:
            return counted_tokens
        return power_of_two if len(reports) > 1 else None

    # Some servers drop whole messages. A chat template that drops old reasoning also lowers the count, legitimately.
    if budget.reported_tokens:
        has_dropped = counted_tokens < min(budget.reported_tokens, 0.8 * sent_tokens)
    else:
        has_dropped = counted_tokens < sent_tokens / 3
    if not has_dropped or _has_reasoning(context):
        return None
    return power_of_two if power_of_two < min(budget.used_tokens, budget.window) else counted_tokens


def _matches_uncached_part(counted_tokens: int, sent_tokens: float, context: Context) -> bool:
    """Return whether the count fits only the new messages. A server that dropped messages still counts the prefix."""
    items = context.items
    last_reply_index = next((index for index in reversed(range(len(items))) if items[index].kind == "assistant"), 0)
    if not last_reply_index:
        return False
    prefix_tokens = context.estimator.count_uncalibrated(context.prefix, items, 0)
    new_tokens = sent_tokens - context.estimator.count_uncalibrated(context.prefix, items, last_reply_index)
    return 0.7 * new_tokens < counted_tokens < new_tokens + prefix_tokens / 2


def _has_reasoning(context: Context) -> bool:
    return any(isinstance(item.message, AssistantMessage) and item.message.reasoning for item in context.items)
