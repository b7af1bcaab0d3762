"""Cache breakpoints and TTLs, against a server that caches only where the real one does."""

import re

import pytest

from deepctx.providers.caching import get_cached_prefix_length, resolve_breakpoints
from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult, UserMessage
from deepctx.settings.schema import ContextPruning, Heartbeat
from tests.providers.conversation import READ_CALL, SYSTEM_PROMPT
from tests.support.server import Reply

BREAKPOINT_MODELS = [
    ("anthropic", "claude-sonnet-5-6"),
    ("openrouter", "anthropic/claude-sonnet-5.6"),
    ("openai-compatible", "bedrock/claude-sonnet-5-6"),
    ("openai", "gpt-6.2-sol"),
    ("openai", "gpt-5.6-sol"),
    ("openrouter", "openai/gpt-6.2-sol"),
]
AUTOMATIC_MODELS = [("deepseek", "deepseek-flash"), ("openai", "gpt-5.4"), ("llamacpp", "qwen")]


def list_breakpoint_texts(request):
    return [message.text for message in request.messages if message.has_cache_breakpoint]


def append_steps(conversation, count):
    for _ in range(count):
        call_id = f"c{len(conversation.messages)}"
        conversation.append_messages(
            AssistantMessage(calls=(ToolCall(call_id, "read", "{}"),)),
            ToolResult(call_id=call_id, name="read", text=f"result of {call_id}"),
        )


def count_cached_messages(server, request):
    """Return the number of leading messages that were read from the cache."""
    uncached_tokens = request.tokens - request.cache_read
    message_count = len(request.messages)
    while uncached_tokens > 0:
        message_count -= 1
        uncached_tokens -= server.count_tokens(request.messages[message_count].full_text) + 4
    return message_count


@pytest.mark.parametrize(("provider", "model"), BREAKPOINT_MODELS + AUTOMATIC_MODELS)
@pytest.mark.parametrize("unchanged_count", [0, 1, 3, 5, 7])
async def test_an_edit_rewrites_the_cache_from_the_predicted_position(
    server, start_conversation, provider, model, unchanged_count
):
    conversation = start_conversation(provider, model=model)
    conversation.append_messages(UserMessage(text="summary"))
    await conversation.request_reply(cache_breakpoints=(1,))
    conversation.messages.pop()
    append_steps(conversation, 8)
    breakpoints = resolve_breakpoints(conversation.messages, (1, 5))
    await conversation.request_reply(cache_breakpoints=(1, 5))

    del conversation.messages[unchanged_count:]
    conversation.append_messages(AssistantMessage(text="Rewritten.") if unchanged_count else UserMessage(text="New"))
    await conversation.send_message("Continue", cache_breakpoints=(1, 5))
    expected = get_cached_prefix_length(conversation.provider.info, breakpoints, unchanged_count)
    assert count_cached_messages(server, server.requests[-1]) == expected
    assert conversation.provider.info.caches_at_breakpoints == ((provider, model) in BREAKPOINT_MODELS)
    assert not server.rejections


@pytest.mark.parametrize(("provider", "model"), BREAKPOINT_MODELS[:-1])
@pytest.mark.parametrize("call_count", [1, 30])
async def test_each_step_reads_the_whole_previous_request(server, start_conversation, provider, model, call_count):
    server.script = lambda request: Reply(calls=[READ_CALL] * call_count)
    conversation = start_conversation(provider, model=model)
    conversation.append_messages(UserMessage(text="summary"), UserMessage(text="working set"))
    await conversation.send_message("Start", cache_breakpoints=(1, 2))
    for _ in range(3):
        conversation.append_results()
        await conversation.request_reply(cache_breakpoints=(1, 2))
        assert server.requests[-1].cache_read == server.requests[-2].tokens
    assert not server.rejections


def test_requested_breakpoints_are_limited_and_never_end_in_a_reply():
    messages = [UserMessage(text="a"), AssistantMessage(text="b"), UserMessage(text="c"), UserMessage(text="d")]
    assert resolve_breakpoints(messages, (0, -1, 2, 1, 99, 3)) == (1, 4)


async def test_the_system_prompt_is_a_cached_developer_item(server, start_conversation):
    for text in ("One session", "Another session"):
        await start_conversation("openai").send_message(text)
    request = server.requests[-1]
    assert (request.body["input"][0]["role"], request.system) == ("developer", SYSTEM_PROMPT)
    assert "instructions" not in request.body
    assert count_cached_messages(server, request) == 0 < request.cache_read


async def test_the_instruction_that_ends_a_summary_request_is_not_written_to_the_cache(server, start_conversation):
    conversation = start_conversation("anthropic")
    await conversation.send_message("Hello")
    await conversation.request_summary()
    assert list_breakpoint_texts(server.requests[1]) == ["Hello", "Done."]


@pytest.mark.parametrize(
    ("provider", "settings", "ttl_seconds", "expected"),
    [
        ("anthropic", {}, 300, None),
        ("anthropic", {"heartbeat": Heartbeat(every=240)}, 300, None),
        ("anthropic", {"heartbeat": Heartbeat(every=1800)}, 3600, b'"ttl":"1h"'),
        ("anthropic", {"context_pruning": ContextPruning(mode="cache-ttl", ttl=3600)}, 3600, b'"ttl":"1h"'),
        ("openrouter", {"heartbeat": Heartbeat(every=1800)}, 3600, b'"ttl":"1h"'),
        ("openai-compatible", {"model": "claude-sonnet-5-6", "heartbeat": Heartbeat(every=1800)}, 3600, b'"ttl":"1h"'),
        ("openrouter", {"model": "openai/gpt-6.2-sol", "heartbeat": Heartbeat(every=3600)}, 1800, None),
        ("openai", {"model": "gpt-5.5"}, 1800, None),
        ("openai", {"heartbeat": Heartbeat(every=600)}, 1800, None),
        ("openai", {"heartbeat": Heartbeat(every=3600)}, 43_200, b'"ttl":"12h"'),
    ],
)
async def test_the_long_ttl_is_requested_only_when_the_settings_need_it(
    server, start_conversation, provider, settings, ttl_seconds, expected
):
    conversation = start_conversation(provider, **settings)
    await conversation.send_message("Hello")
    assert conversation.provider.info.cache_ttl_seconds == ttl_seconds
    assert set(re.findall(rb'"ttl":"\w+"', server.requests[0].raw)) == ({expected} if expected else set())


async def test_a_heartbeat_changes_nothing_that_the_cache_depends_on(server, start_conversation):
    for model in ("claude-sonnet-5-6", "claude-haiku-4-5"):
        conversation = start_conversation("anthropic", model=model, reasoning_effort="low")
        await conversation.send_message("Hello", max_output_tokens=32_000)
        await conversation.provider.refresh_cache(conversation.build_request(max_output_tokens=32_000))
        turn, heartbeat = (request.body for request in server.requests[-2:])
        assert {field for field in turn if turn[field] != heartbeat.get(field)} == {"max_tokens", "stream", "messages"}
    assert server.requests[1].max_output_tokens == 0
