"""The `Provider` protocol, and the requests, events and errors that cross it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from deepctx.session.entries import AssistantMessage, Message, Purpose, ToolSpec, Usage
from deepctx.util.errors import DeepctxError

DEFAULT_MAX_OUTPUT_TOKENS = 32_000
TOKENS_PER_PRICE_UNIT = 1_000_000


class Prices(Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class ModelInfo(Struct, frozen=True, kw_only=True):
    """The limits, prices and behaviour of one model at one provider."""

    provider: str
    name: str
    window: int
    window_source: str = "default"  # "settings", "server", "catalog" or "default"
    max_output_tokens: int = DEFAULT_MAX_OUTPUT_TOKENS
    prices: Prices | None = None
    long_context_threshold: int | None = None  # a longer prompt is billed at `long_context_prices`
    long_context_prices: Prices | None = None
    cache_ttl_seconds: float = 300.0
    caches_at_breakpoints: bool = False  # otherwise any unchanged prefix is reused
    supports_images: bool = True
    replays_reasoning: bool = False  # earlier reasoning is sent back and occupies the window
    binds_reasoning: bool = False  # editing a message invalidates all reasoning after it
    may_truncate: bool = False  # the server may silently truncate a long prompt

    def calculate_cost(self, usage: Usage) -> float | None:
        """Return the cost of `usage` in dollars, or None if the prices are unknown."""
        prices = self.prices
        if self.long_context_threshold is not None and usage.input > self.long_context_threshold:
            prices = self.long_context_prices or prices
        if prices is None:
            return None
        uncached_tokens = usage.input - usage.cache_read - usage.cache_write
        cache_cost = usage.cache_read * prices.cache_read + usage.cache_write * prices.cache_write
        return (uncached_tokens * prices.input + cache_cost + usage.output * prices.output) / TOKENS_PER_PRICE_UNIT


class Request(Struct, frozen=True, kw_only=True):
    """One model request. Every tool call has its result, and attachments are already inlined in the text."""

    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    max_output_tokens: int
    purpose: Purpose = "turn"
    is_subagent: bool = False  # a gateway is then told "subagent", also for a summary
    session_id: str = ""  # routes a session's requests to the same cache
    cache_breakpoints: tuple[int, ...] = ()  # lengths of the prefixes that should stay cached; see `caching`
    surviving_breakpoint: int | None = None  # after a rewrite, the length of the longest prefix that is still cached


class TextDelta(Struct, frozen=True):
    """A fragment of the reply's text."""

    text: str


class ReasoningDelta(Struct, frozen=True):
    """A fragment of the model's reasoning."""

    text: str


class ToolCallDelta(Struct, frozen=True):
    """A fragment of a tool call's arguments, so that a long `write` shows progress."""

    name: str
    text: str


class RetryScheduled(Struct, frozen=True):
    """An attempt failed: discard its deltas. The next attempt starts in `seconds`."""

    reason: str
    attempt: int
    seconds: float


StreamEvent = TextDelta | ReasoningDelta | ToolCallDelta | RetryScheduled
type StreamListener = Callable[[StreamEvent], None]


class ProviderError(DeepctxError):
    """A request failed, and will not be retried."""


class AuthenticationError(ProviderError):
    """The API key is missing or was rejected."""


class ContextOverflowError(ProviderError):
    """The prompt exceeds the model's window. `limit` and `prompt_tokens` are set if the server reported them."""

    def __init__(self, message: str, limit: int | None = None, prompt_tokens: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.prompt_tokens = prompt_tokens


class Provider(Protocol):
    """A connection to one model."""

    info: ModelInfo  # an estimate from the model's name until `discover_model` has run

    async def discover_model(self) -> None:
        """Complete `info` from the server and the price catalog. An unreachable server is not an error here."""

    async def complete(self, request: Request, report: StreamListener) -> AssistantMessage:
        """Stream one reply to `report`, with retries, and return it. Raises ProviderError."""

    async def refresh_cache(self, request: Request) -> Usage:
        """Send the cheapest request that renews the prompt cache for `request`."""

    async def list_models(self) -> list[str]:
        """Return the names of the chat models that the server offers."""

    async def close(self) -> None:
        """Close the open connections."""
