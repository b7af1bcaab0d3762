"""Read-only token figures for panels and commands."""

from typing import NamedTuple

from deepctx.agent.compactor import Compactor
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.inventory import InventoryRow, build_inventory, format_item_label
from deepctx.context.items import create_item
from deepctx.context.usage import estimate_pruning_savings
from deepctx.session.entries import Message, Note
lazy from deepctx.context.forecast import RequestForecast, forecast_request, forecast_step_count


class LargestItem(NamedTuple):
    """A row of the side panel's list of the largest items."""

    label: str
    category: str
    tokens: int


class ContextMetrics:
    """Measures an agent's current context against its current model."""

    def __init__(self, recorder: SessionRecorder, models: ModelManager, compactor: Compactor) -> None:
        self._recorder = recorder
        self._models = models
        self._compactor = compactor

    def estimate_text_tokens(self, text: str) -> int:
        """Return the tokens that `text` would add to a request."""
        return round(self._recorder.context.estimator.estimate_text(text))

    def estimate_entry_tokens(self, entry: Message | Note) -> int:
        """Return the unpruned size of `entry`, including its attachments and images."""
        return round(self._recorder.context.estimator.estimate_items([create_item(entry)]))

    def get_inventory(self) -> list[InventoryRow]:
        """Return one row for each part of the next request."""
        return build_inventory(self._models.get_budget())

    def list_largest_items(self) -> list[LargestItem]:
        """Return the few largest messages, largest first. Unlike the inventory, this takes constant time."""
        context = self._recorder.context
        return [
            LargestItem(format_item_label(item, call), category, round(context.estimator.calibrate(size)))
            for item, category, size, call in context.breakdown.list_largest_items()
        ]

    def is_message_too_large(self, tokens: int) -> bool:
        """Return whether a user message of this size would be saved to a file and sent truncated."""
        return tokens > self._models.get_budget().max_user_message_tokens

    def forecast_compaction(self, draft_tokens: int = 0) -> int | None:
        """Return the number of steps until an automatic compaction starts, or None if recent steps do not tell."""
        budget = self._models.get_budget()
        is_postponed = self._compactor.is_suspended or budget.context.is_last_compaction_undone
        limit = budget.hard_limit if is_postponed else budget.compaction_threshold
        return forecast_step_count(budget.context.size_samples, limit - budget.used_tokens - draft_tokens)

    def forecast_request(self, draft_tokens: int, now: float) -> RequestForecast:
        """Return the cost of sending the context and the draft at the time `now`."""
        return forecast_request(self._models.get_budget(), draft_tokens, now)

    def get_pruning_savings(self) -> int:
        """Return what pruning has saved, net of cache rewrites and re-fetches, in tokens at the input price."""
        budget = self._models.get_budget()
        savings = estimate_pruning_savings(budget.context.size_samples, budget.rates, budget.compaction_threshold)
        return savings - round(budget.context.usage.refetches.compute_cost(budget.rates))
