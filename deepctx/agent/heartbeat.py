"""Periodic requests that keep the provider's prompt cache alive while the agent is idle."""

import asyncio

from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.request import build_request
from deepctx.providers.model_info import HEARTBEAT_TTL_FRACTION
from deepctx.session.entries import AuxiliaryUsage, Usage
from deepctx.util.clock import Clock
from deepctx.util.errors import DeepctxError


class Heartbeat:
    """Owns the heartbeat task, which ends once it has cost as much as rewriting the cache would."""

    def __init__(self, recorder: SessionRecorder, models: ModelManager, clock: Clock) -> None:
        self._recorder = recorder
        self._models = models
        self._clock = clock
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Start sending heartbeats, if `heartbeat.every` is set."""
        self.stop()
        if self._models.settings.heartbeat.every:
            self._task = asyncio.create_task(self._keep_cache_alive())

    def stop(self) -> None:
        """Cancel the task, including a request in flight."""
        if self._task:
            self._task.cancel()
            self._task = None

    async def _keep_cache_alive(self) -> None:
        total_cost = 0.0  # in tokens at the input price
        while True:
            await self._clock.sleep(self._get_delay_seconds())
            budget = self._models.get_budget()
            items = _get_cached_items(budget.context.items)
            rewrite_cost = budget.used_tokens * budget.rates.write
            if self._is_cache_expired() or not items or total_cost >= rewrite_cost:
                return
            try:
                usage = await self._send_heartbeat(budget, items)
            except DeepctxError as error:
                self._recorder.record_notice(f"The heartbeat stopped: {error}", "warning")
                return
            read_cost = budget.used_tokens * budget.rates.read  # the lower bound, for servers that report no usage
            total_cost += max(budget.rates.compute_cost(usage), read_cost)

    async def _send_heartbeat(self, budget: Budget, items: list[Item]) -> Usage:
        request = build_request(budget, self._recorder.session.id, "heartbeat", items)
        usage = await self._models.require_provider().refresh_cache(request)
        cost = budget.model.calculate_cost(usage)
        self._recorder.record(AuxiliaryUsage(purpose="heartbeat", model=budget.model.name, usage=usage, cost=cost))
        return usage

    def _get_delay_seconds(self) -> float:
        max_interval = HEARTBEAT_TTL_FRACTION * self._models.info.cache_ttl_seconds
        interval = min(self._models.settings.heartbeat.every, max_interval)
        return interval - self._recorder.context.usage.get_idle_seconds(self._clock.now())

    def _is_cache_expired(self) -> bool:
        usage = self._recorder.context.usage
        if not usage.cache_used_at:
            return True
        return usage.get_idle_seconds(self._clock.now()) > self._models.info.cache_ttl_seconds


def _get_cached_items(items: list[Item]) -> list[Item]:
    """Return the items of the last request, which ended before the final reply."""
    end = len(items)
    while end and items[end - 1].kind == "assistant":
        end -= 1
    return items[:end]
