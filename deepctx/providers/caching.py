"""Cache breakpoints: the positions at which Claude and GPT-5.6+ write their prompt cache.

A breakpoint is a prefix length: `n` caches the tools, the system prompt and `messages[:n]`. After an edit, such a model
reuses the prompt only up to the last breakpoint before the edit, not up to the edit itself.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from deepctx.providers.base import ModelInfo, Request
from deepctx.session.entries import AssistantMessage, Message, UserMessage

MAX_CACHE_BREAKPOINTS = 2  # that a request can choose; the system prompt and the end of the request take the other two
ANTHROPIC_MAX_BREAKPOINTS = 4
ANTHROPIC_LOOKBACK_BLOCKS = 20  # how far before a breakpoint it looks for an earlier request's entry


class BreakpointPlan(Struct, frozen=True):
    """The positions that one request marks."""

    prefix_lengths: frozenset[int] = frozenset()
    marks_system_prompt: bool = False


def resolve_breakpoints(messages: Sequence[Message], requested: Iterable[int]) -> tuple[int, ...]:
    """Return the positions that are marked for `requested`, in ascending order. The first valid ones take priority.

    A prefix that ends in an assistant message is shortened to the message before it, because OpenAI cannot mark output.
    """
    lengths = dict.fromkeys(_trim_to_input(messages, length) for length in requested)
    return tuple(sorted([length for length in lengths if length > 0][:MAX_CACHE_BREAKPOINTS]))


def get_cached_prefix_length(model: ModelInfo, breakpoints: Iterable[int], unchanged_count: int) -> int:
    """Return how many messages stay cached when all but the first `unchanged_count` are rewritten.

    `breakpoints` are the resolved ones of the request before the rewrite.
    """
    if not model.caches_at_breakpoints:
        return unchanged_count
    return max((length for length in breakpoints if length <= unchanged_count), default=0)


def plan_anthropic_breakpoints(request: Request) -> BreakpointPlan:
    """Choose up to four `cache_control` positions."""
    messages = request.messages
    end = _get_reusable_length(request)
    cached_end = _find_cached_end(request, end)
    lengths = {*resolve_breakpoints(messages, request.cache_breakpoints), end} - {0}
    has_spare_breakpoint = len(lengths) + 1 < ANTHROPIC_MAX_BREAKPOINTS
    # Beyond the lookback, missing the previous request would cost more than not marking the system prompt.
    if cached_end and (has_spare_breakpoint or _count_blocks(messages[cached_end:end]) >= ANTHROPIC_LOOKBACK_BLOCKS):
        lengths.add(cached_end)
    return BreakpointPlan(frozenset(lengths), marks_system_prompt=len(lengths) < ANTHROPIC_MAX_BREAKPOINTS)


def plan_openai_breakpoints(request: Request) -> BreakpointPlan:
    """Choose the explicit `prompt_cache_breakpoint` positions. The server adds an implicit one at the last message."""
    messages = request.messages
    end = _get_reusable_length(request)
    lengths = {*resolve_breakpoints(messages, request.cache_breakpoints), _find_cached_end(request, end)}
    return BreakpointPlan(frozenset(lengths - {0}), marks_system_prompt=True)


def _trim_to_input(messages: Sequence[Message], length: int) -> int:
    length = min(length, len(messages))
    while length > 0 and isinstance(messages[length - 1], AssistantMessage):
        length -= 1
    return length


def _get_reusable_length(request: Request) -> int:
    """Exclude the instruction that ends a summary or heartbeat request, which is never sent again."""
    last_message = request.messages[-1]
    if request.purpose in ("summary", "heartbeat") and isinstance(last_message, UserMessage) and not last_message.id:
        return len(request.messages) - 1
    return len(request.messages)


def _find_cached_end(request: Request, end: int) -> int:
    """Return the longest prefix that an earlier request has cached. To be read, it must be marked or near a mark."""
    messages = request.messages
    if request.surviving_breakpoint is not None:
        return _trim_to_input(messages, min(request.surviving_breakpoint, end))
    for index in reversed(range(end)):
        if isinstance(messages[index], AssistantMessage):
            return _trim_to_input(messages, index)
    return 0


def _count_blocks(messages: Sequence[Message]) -> int:
    """Return an upper estimate of the content blocks that `messages` are encoded as."""
    block_count = 0
    for message in messages:
        if isinstance(message, AssistantMessage):
            block_count += 2 + 2 * len(message.calls)  # reasoning may precede the text and each call
        else:
            block_count += 1 + len(message.images)
    return block_count
