"""Token counting and the prompt cache, at the granularity of whole messages.

Claude and GPT-5.6+ write and match the cache only at breakpoints. Other models reuse any unchanged prefix.
"""

import json
from typing import NamedTuple

from tests.support.server.rules import parse_gpt_version

IMAGE_TOKENS = 1000
MESSAGE_OVERHEAD_TOKENS = 4
CLAUDE_LOOKBACK_BLOCKS = 20
GPT_MAX_WRITES = 4


class Prefix(NamedTuple):
    """The prompt up to the end of the system prompt, or of one message."""

    key: int
    tokens: int
    block_count: int
    has_breakpoint: bool


class PromptCache:
    def __init__(self):
        self._keys = set()

    def clear(self):
        self._keys.clear()

    def process_request(self, request, count_tokens):
        """Set the request's token counts, and write its cache entries."""
        prefixes = _list_prefixes(request, count_tokens)
        request.tokens = prefixes[-1].tokens
        if _has_uncached_instructions(request):
            request.tokens += count_tokens(request.system)
        if request.provider == "anthropic" or "claude" in request.model:
            breakpoints = [prefix for prefix in prefixes if prefix.has_breakpoint]
            readable = [prefix for prefix in prefixes if _is_within_lookback(prefix, breakpoints)]
            self._update(request, readable, breakpoints)
        elif parse_gpt_version(request.model) >= (5, 6):
            breakpoints = [*(prefix for prefix in prefixes[:-1] if prefix.has_breakpoint), prefixes[-1]]
            self._update(request, breakpoints, breakpoints[-GPT_MAX_WRITES:])
        else:
            self._update(request, prefixes, prefixes)
            request.cache_write = 0  # automatic caching bills no writes

    def _update(self, request, readable, writable):
        request.cache_read = max((prefix.tokens for prefix in readable if prefix.key in self._keys), default=0)
        self._keys.update(prefix.key for prefix in writable)
        if writable:
            request.cache_write = max(0, writable[-1].tokens - request.cache_read)


def _has_uncached_instructions(request):
    """From GPT-6.2, the `instructions` field is placed after the input."""
    return "instructions" in request.body and parse_gpt_version(request.model) >= (6, 2)


def _is_within_lookback(prefix, breakpoints):
    return any(0 <= marked.block_count - prefix.block_count < CLAUDE_LOOKBACK_BLOCKS for marked in breakpoints)


def _list_prefixes(request, count_tokens):
    system = "" if _has_uncached_instructions(request) else request.system
    fixed_text = system + json.dumps(request.body.get("tools", []), ensure_ascii=False)
    key = hash((request.provider, request.model, fixed_text))
    tokens = count_tokens(fixed_text) + MESSAGE_OVERHEAD_TOKENS
    block_count = 0
    prefixes = [Prefix(key, tokens, block_count, request.has_system_breakpoint)]
    for message in request.messages:
        text = message.full_text
        key = hash((key, text, message.image_count))
        tokens += count_tokens(text) + message.image_count * IMAGE_TOKENS + MESSAGE_OVERHEAD_TOKENS
        block_count += max(1, len([*filter(None, [message.reasoning, message.text]), *message.calls]))
        prefixes.append(Prefix(key, tokens, block_count, message.has_cache_breakpoint))
    return prefixes
