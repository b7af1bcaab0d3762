"""Fitting the context in the window before each request: prune, compact, and as a last resort truncate."""

from contextlib import suppress

from deepctx.agent.compactor import Compactor
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.budget import Budget
from deepctx.context.compaction import count_compactable_tokens, is_worth_compacting
from deepctx.context.inventory import describe_largest_item
from deepctx.context.items import Item, find_unanswered_start
from deepctx.context.pruning.auto import AutoPruner
from deepctx.context.pruning.media import plan_media_pruning
from deepctx.context.pruning.scope import measure_pruning
from deepctx.context.pruning.truncation import truncate_to_fit
from deepctx.context.pruning.ttl import plan_ttl_pruning
from deepctx.context.retention.refetch import find_refetches
from deepctx.process.output_buffer import save_output
from deepctx.providers.base import ContextOverflowError
from deepctx.session.entries import Pruning, Trim
from deepctx.session.markers import OMITTED
from deepctx.util.clock import Clock
from deepctx.util.errors import DeepctxError
from deepctx.util.markup import replace_range
lazy from deepctx.context.retention.snapshot import preload_sources
lazy from deepctx.context.tracking.anchors import LineReader

COMPACTING_NOTICE = "The conversation is getting long, compacting..."
MAX_PREVIEW_TOKENS = 1000  # at each end of an oversized user message
MIN_GUESSED_MESSAGE_TOKENS = 2048  # beside the prefix, when the server reports an overflow without its limit
OVERFLOW_SHRINK_FACTOR = 0.8


class CompactionCancelledError(Exception):
    """The user cancelled a compaction without which the turn cannot continue."""


class _ContextChangedError(Exception):
    """The user changed the model or the history during a wait, so every check must run again."""


class WindowManager:
    """Decides when to prune and compact, and reacts to overflow errors."""

    def __init__(
        self,
        recorder: SessionRecorder,
        models: ModelManager,
        compactor: Compactor,
        clock: Clock,
        read_lines: LineReader,
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._compactor = compactor
        self._clock = clock
        self._read_lines = read_lines
        self._auto_pruner = AutoPruner()
        self._is_compaction_forced = False
        self._last_media_check: tuple[object, ...] = ()

    async def ensure_capacity(self) -> Budget:
        """Bring the context below the hard limit, or raise a `DeepctxError` that names its largest part."""
        while True:
            await self._models.wait_until_ready()
            with suppress(_ContextChangedError):
                await self._prune_context()
                await self._compact_if_needed()
                return self._truncate_if_needed()

    def handle_overflow(self, overflow: ContextOverflowError, budget: Budget) -> None:
        """React to the rejection of a request that seemed to fit: either the window or the estimate is wrong."""
        models = self._models
        used_tokens = budget.used_tokens
        has_learned_limit = models.record_window_limit(budget.model, overflow.limit)
        if has_learned_limit:
            notice = f"The server accepts only {overflow.limit:,} tokens, so that is now the window."
            self._recorder.record_notice(notice, "warning")
        if overflow.prompt_tokens and overflow.prompt_tokens > used_tokens:
            scaled_window = int(budget.context.get_window(budget.model) * used_tokens / overflow.prompt_tokens)
            if scaled_window < budget.window:
                models.set_window_ceiling(scaled_window)
                return
        if has_learned_limit:
            return
        is_mostly_output = used_tokens < budget.window / 2 < budget.get_max_output_tokens(used_tokens)
        if is_mostly_output and models.window_ceiling is None:  # some servers count the requested output
            models.set_window_ceiling((used_tokens + budget.window) // 2)
            return
        min_window = 2 * budget.prefix_tokens + MIN_GUESSED_MESSAGE_TOKENS
        models.set_window_ceiling(min(budget.window, max(int(used_tokens * OVERFLOW_SHRINK_FACTOR), min_window)))
        self.force_compaction()

    def force_compaction(self) -> None:
        """Make the next `ensure_capacity` compact, whatever the usage."""
        self._is_compaction_forced = True

    async def _prune_context(self) -> None:
        budget = self._models.get_budget()
        if budget.prefix_tokens >= budget.hard_limit:
            raise _create_overflow_error(budget)
        for refetch in find_refetches(budget):
            self._recorder.record(refetch)
        budget = self._record_pruning(self._spill_oversized_requests(budget), budget)
        if self._compactor.status:
            return  # a rewrite now and the compaction after it would invalidate the cache twice
        context = budget.context
        media_check = (context, len(context.requests), context.pins)
        if media_check != self._last_media_check:
            budget = self._record_pruning(plan_media_pruning(budget), budget)
            self._last_media_check = media_check
        match budget.settings.context_pruning.mode:
            case "auto" if self._auto_pruner.should_plan(budget, self._clock.now()):
                await self._prune_automatically(budget)
            case "cache-ttl":
                self._record_pruning(plan_ttl_pruning(budget, self._clock.now()), budget)

    async def _prune_automatically(self, budget: Budget) -> None:
        files = await preload_sources(budget, self._read_lines)
        # The user may have switched the model, edited the context or started a compaction meanwhile.
        await self._models.wait_until_ready()
        if not self._compactor.status:
            budget = self._models.get_budget()
            self._record_pruning(self._auto_pruner.plan_pruning(budget, self._clock.now(), files), budget)

    async def _compact_if_needed(self) -> None:
        compactor = self._compactor
        is_forced = self._is_compaction_forced
        self._is_compaction_forced = False
        budget = self._models.get_budget()
        if not (compactor.status or is_forced) and self._is_compaction_due(budget):
            is_background = budget.settings.compaction.background
            compactor.start("threshold", awaited=not is_background)
            if not is_background:
                self._recorder.record_notice(COMPACTING_NOTICE)
                budget = await self._wait_for_compaction()
        if compactor.status and (is_forced or budget.used_tokens >= budget.hard_limit):
            budget = await self._wait_for_compaction()
            is_forced = False
        is_over_limit = budget.used_tokens >= budget.hard_limit
        if (is_forced and count_compactable_tokens(budget)) or (is_over_limit and _can_compaction_help(budget)):
            has_overflowed = is_forced or budget.used_tokens > budget.window
            compactor.start("overflow" if has_overflowed else "threshold", awaited=True)
            await self._wait_for_compaction()

    def _truncate_if_needed(self) -> Budget:
        budget = self._models.get_budget()
        if budget.used_tokens >= budget.hard_limit:  # only another request can correct an implausible count
            budget.context.estimator.discard_inflated_reports()
            budget = self._models.get_budget()
        if budget.used_tokens >= budget.hard_limit:
            excess_tokens = budget.used_tokens - budget.hard_limit + budget.buffer // 4
            if trims := truncate_to_fit(budget.context.items, excess_tokens, budget, include_unanswered=True):
                budget = self._record_pruning(measure_pruning(Pruning(cause="room", trims=trims), budget), budget)
        if budget.used_tokens >= budget.hard_limit:
            raise _create_overflow_error(budget)
        return budget

    def _is_compaction_due(self, budget: Budget) -> bool:
        if self._compactor.is_suspended or budget.context.is_last_compaction_undone:
            return False
        return budget.used_tokens >= budget.compaction_threshold and is_worth_compacting(budget)

    async def _wait_for_compaction(self) -> Budget:
        self._compactor.mark_awaited()
        outcome = await self._compactor.wait_until_finished()
        if outcome == "discarded":
            raise _ContextChangedError
        budget = self._models.get_budget()
        if outcome == "cancelled" and budget.used_tokens >= budget.hard_limit:
            raise CompactionCancelledError
        return budget

    def _spill_oversized_requests(self, budget: Budget) -> Pruning | None:
        """Save each unanswered user message that cannot fit to a file, and keep only its head and tail."""
        trims = []
        for item in _find_open_requests(budget):
            if budget.count_item_tokens([item]) <= budget.max_user_message_tokens:
                continue
            text = item.message.text
            if budget.count_tokens(text) <= budget.max_user_message_tokens:
                continue  # its images make it large
            path = save_output(self._recorder.session, text)
            kept_chars = budget.estimate_char_count(text, min(MAX_PREVIEW_TOKENS, budget.max_user_message_tokens / 4))
            marker = f"\n{OMITTED} the middle of this message; read all {len(text):,} characters in {path}]\n"
            trims.append(Trim(item.id, replace_range(text, kept_chars, len(text) - kept_chars, marker), images=True))
            self._recorder.record_notice(f"Your message is too large for the window. The model can read it in {path}")
        return measure_pruning(Pruning(cause="too-large", trims=tuple(trims)), budget) if trims else None

    def _record_pruning(self, pruning: Pruning | None, budget: Budget) -> Budget:
        """Record `pruning`, if there is one, and return the resulting budget."""
        if pruning is None:
            return budget
        self._recorder.record(pruning)
        return self._models.get_budget()


def _find_open_requests(budget: Budget) -> list[Item]:
    """Return the items of the unanswered user messages, or else of the newest one."""
    history = budget.context.history
    items: list[Item] = []
    for request in reversed(history.requests):
        if request.id < history.last_answer_id and request is not history.requests[-1]:
            break
        item = history.get_item(request.id)
        if item and item.kind == "user":
            items.insert(0, item)
    return items


def _can_compaction_help(budget: Budget) -> bool:
    """Return whether the excess is old conversation, or a summary that was made for a larger window."""
    items = budget.context.items
    answered_tokens = budget.count_item_tokens(items[: find_unanswered_start(items)])
    return is_worth_compacting(budget) or answered_tokens > budget.post_compaction_tokens


def _create_overflow_error(budget: Budget) -> DeepctxError:
    return DeepctxError(
        f"The request cannot fit: it needs {budget.used_tokens:,} tokens, and a window of {budget.window:,} leaves "
        f"{budget.hard_limit:,}. The largest part is {describe_largest_item(budget)}."
    )
