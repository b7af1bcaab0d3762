"""The window's limits and current usage. The gauge and every trigger read the same `Budget`."""

from collections.abc import Iterable

from deepctx.context.items import Item
from deepctx.context.state import Context
from deepctx.context.usage import RelativePrices
from deepctx.providers.base import ModelInfo
from deepctx.settings.schema import Settings

BUFFER_SHARE = 0.05  # of the window, reserved for the reply
MIN_BUFFER_TOKENS = 4096
MAX_STEP_OUTPUT_SHARE = 0.25  # of the window, for the tool results of one step
BYTES_PER_TOKEN = 3.5
MIN_MESSAGE_TOKENS = 1000  # kept for messages when the prefix alone nearly reaches the threshold
MIN_USER_MESSAGE_TOKENS = 200


class Budget:
    """A snapshot of `context` against a model's window. Create a new one after any change; that takes constant time.

    Attributes:
        window: The model's window, lowered by any learned limit and by `ceiling`.
        buffer: Tokens reserved for the reply.
        hard_limit: The usage at which the agent must wait for a compaction.
        threshold: The usage at which a background compaction starts, or None if that is turned off.
        prefix_parts: Tokens of the system prompt, instructions and tools, by gauge category.

    """

    def __init__(self, context: Context, model: ModelInfo, settings: Settings, ceiling: int | None = None) -> None:
        self.context = context
        self.model = model
        self.settings = settings
        self.rates = RelativePrices.from_model(model)
        self._estimator = context.estimator
        self._estimator.set_reasoning_policy(is_replayed=model.replays_reasoning, is_bound=model.binds_reasoning)
        self.window = min(context.get_window(model), ceiling or model.window)
        self.buffer = max(int(self.window * BUFFER_SHARE), min(MIN_BUFFER_TOKENS, self.window // 8))
        self.hard_limit = self.window - self.buffer
        self.threshold = self._compute_threshold()
        prefix_parts = self._estimator.estimate_prefix_parts(context.prefix)
        self.prefix_parts = {name: round(tokens) for name, tokens in prefix_parts.items()}
        self.prefix_tokens = sum(self.prefix_parts.values())
        self.used_tokens = self.estimate_used_tokens(context.items)

    @property
    def reported_tokens(self) -> int:
        """The part of `used_tokens` that the server counted."""
        report = self._estimator.get_last_plausible_report()
        if report and report.describes(self.context.prefix, self.context.items):
            return report.tokens
        return 0

    @property
    def compaction_threshold(self) -> int:
        """The usage at which a compaction starts, in the background or not."""
        return self.threshold or self.hard_limit

    @property
    def post_compaction_tokens(self) -> int:
        """The target size of the messages after a compaction.

        Prefix and messages together get half the threshold. Beside a large prefix, messages get 40% of the rest.
        """
        threshold = self.compaction_threshold
        if self.prefix_tokens >= 0.75 * threshold:
            threshold = min(self.hard_limit, 2 * self.prefix_tokens + MIN_MESSAGE_TOKENS)
        return int(max(threshold / 2 - self.prefix_tokens, (threshold - self.prefix_tokens) * 0.4))

    @property
    def max_user_message_tokens(self) -> int:
        """The size above which a user message is saved to a file and sent truncated."""
        return max(MIN_USER_MESSAGE_TOKENS, (self.hard_limit - self.prefix_tokens) * 2 // 3)

    @property
    def max_step_output_bytes(self) -> int:
        """The size that the tool results of one step may have together."""
        tokens = min(self.window * MAX_STEP_OUTPUT_SHARE, (self.hard_limit - self.prefix_tokens) / 2)
        return int(tokens * BYTES_PER_TOKEN)

    def estimate_used_tokens(self, items: list[Item]) -> int:
        """Return the size of a request with the current prefix and `items`."""
        return round(self._estimator.estimate_request(self.context.prefix, items))

    def count_item_tokens(self, items: Iterable[Item]) -> int:
        """Return the calibrated size of `items`, message overhead included."""
        return round(self._estimator.estimate_items(items))

    def count_tokens(self, text: str) -> int:
        """Return the calibrated size of `text`."""
        return round(self._estimator.estimate_text(text))

    def estimate_char_count(self, text: str, tokens: float) -> int:
        """Return how many characters of `text` amount to `tokens`."""
        return max(0, int(len(text) * tokens / max(1, self.count_tokens(text))))

    def get_max_output_tokens(self, prompt_tokens: int) -> int:
        """Return the rest of the window, less a margin: some servers reject a total that is one token over."""
        margin = self.buffer // 8 + abs(prompt_tokens - self.reported_tokens) // 4
        available = max(self.window - prompt_tokens - margin, self.buffer // 4)
        return min(self.model.max_output_tokens, available)

    def _compute_threshold(self) -> int | None:
        configured = self.settings.auto_compact_window
        if configured == "off":
            return None
        if configured is None:
            threshold = int(self.window * self.settings.compaction.ratio)
            if self.settings.compaction.at_price_step and self.model.long_context_threshold:
                threshold = min(threshold, self.model.long_context_threshold)
        elif isinstance(configured, int):
            threshold = configured
        else:
            threshold = int(self.window * configured)
        return min(threshold, self.hard_limit)
