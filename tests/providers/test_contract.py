"""The behaviour that every provider shares, whatever its wire format."""

import asyncio
import json
import threading

import pytest
from msgspec.structs import replace

from deepctx.providers.base import (
    AuthenticationError,
    ContextOverflowError,
    ProviderError,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
)
from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult, ToolSpec, UserMessage
from tests.providers.conversation import SYSTEM_PROMPT, create_image
from tests.support.server import MODELS, Reply

TWO_CALLS = [("read", {"path": "a.py"}), ("read", {"path": "日本語.py"})]


async def test_a_reply_is_streamed_and_returned_complete(server, conversation, provider_name):
    text = "Line one\u2028still one line, с кириллицей and 😀.\n" * 3
    server.queue_replies(Reply(text, reasoning="Let me think about that for a while.", chunk_size=7))
    reply = await conversation.send_message("Hello")
    assert (reply.text, reply.reasoning) == (text, "Let me think about that for a while.")
    assert (conversation.get_streamed_text(TextDelta), conversation.get_streamed_text(ReasoningDelta)) == (
        reply.text,
        reply.reasoning,
    )
    assert (reply.stop, reply.model) == ("end", MODELS[provider_name])
    request = server.requests[0]
    assert (request.system, request.tools, request.text, request.max_output_tokens) == (
        SYSTEM_PROMPT,
        ["read"],
        "Hello",
        2000,
    )


async def test_calls_results_and_reasoning_round_trip(server, conversation):
    server.queue_replies(Reply("Reading.", TWO_CALLS, reasoning="Two files.", chunk_size=5))
    reply = await conversation.send_message("Read both")
    assert reply.stop == "calls"
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == TWO_CALLS
    assert conversation.get_streamed_text(ToolCallDelta) == "".join(call.arguments for call in reply.calls)
    await conversation.send_results("x = 1")
    _, message, *results = server.requests[-1].messages
    assert (message.text, message.reasoning, [call[1:] for call in message.calls]) == (
        "Reading.",
        "Two files.",
        TWO_CALLS,
    )
    assert [(result.call_id, result.text) for result in results] == [(call.id, "x = 1") for call in reply.calls]
    assert not server.rejections
    assert server.connections == 1


async def test_usage_is_the_whole_prompt_with_cached_tokens_counted_once(server, conversation, provider_name):
    await conversation.send_message("word " * 500)
    usage = (await conversation.send_message("More")).usage
    request = server.requests[-1]
    assert (usage.input, usage.output) == (request.tokens, 2)
    if provider_name != "ollama":  # which does not report them
        assert (usage.cache_read, usage.cache_write) == (server.requests[0].tokens, request.cache_write)


async def test_a_server_that_reports_no_usage_gives_no_count_and_no_cost(server, conversation):
    server.queue_replies(Reply("Hi", usage="none"))
    reply = await conversation.send_message("Hello")
    assert (reply.text, reply.usage.input, reply.cost) == ("Hi", 0, None)


async def test_the_purpose_is_in_a_header_and_a_summary_reuses_the_cache(server, conversation):
    await conversation.send_message("Hello")
    await conversation.request_summary()
    assert [request.purpose for request in server.requests] == ["turn", "summary"]
    assert server.requests[1].cache_read == server.requests[0].tokens


async def test_a_heartbeat_reads_the_cache_with_a_minimal_output_limit(server, conversation):
    server.queue_replies(Reply("Hi", reasoning="A greeting."))
    await conversation.send_message("Hello")
    usage = await conversation.provider.refresh_cache(conversation.build_request())
    first, heartbeat = server.requests
    assert (heartbeat.purpose, heartbeat.cache_read, usage.input) == ("heartbeat", first.tokens, heartbeat.tokens)
    assert heartbeat.max_output_tokens <= 16


async def test_truncated_arguments_become_a_call_error_and_later_requests_stay_valid(server, conversation):
    server.queue_replies(Reply(calls=[TWO_CALLS[0], ("write", '{"path": "a.py", "content": "def f(')], stop="length"))
    reply = await conversation.send_message("Write it")
    assert reply.stop == "length"
    assert not reply.calls[0].parse_error
    assert reply.calls[1].arguments == "{}"
    assert "length limit" in reply.calls[1].parse_error
    await conversation.send_results(reply.calls[1].parse_error, failed=True)
    assert not server.rejections


async def test_nuls_lone_surrogates_and_bad_names_never_reach_a_request(server, conversation):
    conversation.system += " in /tmp/\udcff"
    conversation.tools += (ToolSpec("odd", "half \ud83d", {"anyOf": [{"properties": {"a": {"type": "string"}}}]}),)
    calls = [("functions.read now", '{"path": "\\ud83d"}'), ("", "[1]")]
    server.queue_replies(Reply("half \ud83d and \x00", calls))
    reply = await conversation.send_message("bytes \x00 \udc80")
    assert reply.text == "half \ufffd and \ufffd"
    assert [call.name for call in reply.calls] == ["functions_read_now", "unnamed"]
    assert json.loads(reply.calls[0].arguments) == {"path": "\ufffd"}
    await conversation.send_results("output \x00 \udcff")
    assert not server.rejections


async def test_blank_messages_and_consecutive_user_messages_are_accepted(server, conversation):
    conversation.append_messages(
        UserMessage(text="Summary"),
        UserMessage(text=" "),
        AssistantMessage(text=" \n", calls=(ToolCall("c1", "read", "{}"),)),
    )
    conversation.append_messages(
        ToolResult(call_id="c1", name="read", text="", failed=True), UserMessage(text="A note")
    )
    await conversation.send_message("Go on")
    assert not server.rejections
    assert (
        server.requests[0].text.index("Summary")
        < server.requests[0].text.index("A note")
        < server.requests[0].text.index("Go on")
    )


async def test_images_reach_a_model_that_supports_them(server, conversation):
    server.queue_replies(Reply(calls=TWO_CALLS))
    await conversation.send_message("", images=(create_image(),))
    await conversation.send_results("a picture", images=(create_image(),), failed=True)
    assert [sum(message.image_count for message in request.messages) for request in server.requests] == [1, 3]
    assert not server.rejections


async def test_a_text_only_model_gets_a_placeholder_for_an_image(server, conversation):
    server.supports_images = False
    await conversation.send_message("Look", images=(create_image(),))
    await conversation.send_message("And now?")
    assert not conversation.provider.info.supports_images
    assert "reads text only" in server.requests[-1].text
    assert (
        len(server.rejections) == len(conversation.retries) <= 1
    )  # one rejection if the server does not list the capability


async def test_overflow_is_recognised_and_not_retried(server, conversation, provider_name):
    server.window = 3000
    with pytest.raises(ContextOverflowError) as exc_info:
        await conversation.send_message("word " * 4000)
    assert exc_info.value.limit == (None if provider_name in ("openai", "ollama", "lmstudio") else 3000)
    assert exc_info.value.prompt_tokens in (None, server.requests[0].tokens)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "failed_reply",
    [
        Reply("Request too large: the maximum context length is 30000 tokens per min", status=429),
        Reply("Overloaded", status=529),
        Reply("Half a rep", error_event="Overloaded"),
        Reply("Half a rep", calls=TWO_CALLS, truncate_stream=True),
    ],
    ids=["429 that mentions tokens", "529", "error event", "no end"],
)
async def test_a_transient_error_is_retried_and_reported(server, conversation, clock, failed_reply):
    server.queue_replies(failed_reply, "Whole.")
    reply = await conversation.send_message("Hello")
    assert (reply.text, reply.calls) == ("Whole.", ())
    [retry] = conversation.retries
    assert (retry.attempt, [retry.seconds]) == (1, clock.sleep_durations)
    assert server.requests[0].raw == server.requests[1].raw


async def test_a_bad_key_gets_one_line_without_the_key(server, start_conversation, provider_name):
    conversation = start_conversation(provider_name, api_key="sk-wrong-0123456789")
    with pytest.raises(AuthenticationError, match=r"^.* refused the API key \(401\): .*\[key\]$") as exc_info:
        await conversation.send_message("Hello")
    assert "sk-wrong" not in str(exc_info.value)
    assert len(server.requests) == 1


async def test_an_unknown_model_is_named(server, start_conversation, provider_name):
    with pytest.raises(ProviderError, match="has no model 'no-such-model'"):
        await start_conversation(provider_name, model="no-such-model").send_message("Hello")
    assert len(server.requests) == 1


async def test_a_stalled_stream_can_be_cancelled_and_the_next_request_works(server, conversation):
    server.queue_replies(Reply("Never finished", end_gate=threading.Event()), "Second.")
    conversation.append_messages(UserMessage(text="Hello"))
    started = asyncio.Event()
    task = asyncio.create_task(conversation.provider.complete(conversation.build_request(), lambda _: started.set()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await conversation.request_reply()).text == "Second."


async def test_a_request_is_the_same_bytes_after_a_restart_and_after_a_rewrite(
    server, conversation, connect_provider, provider_name
):
    server.queue_replies(*[Reply(f"Step {step}", TWO_CALLS, reasoning=f"Thought {step}") for step in range(3)])
    await conversation.send_message("Start")
    await conversation.send_results("long output")
    await conversation.send_results("more output")
    conversation.append_results("last")
    rewritten_messages = conversation.messages.copy()
    rewritten_messages[5] = replace(rewritten_messages[5], text="cleared")
    for messages in (conversation.messages, rewritten_messages):
        request = conversation.build_request(messages=messages, cache_breakpoints=(1,))
        for provider in (conversation.provider, connect_provider(provider_name)):
            await provider.complete(request, conversation.events.append)
        assert server.requests[-1].raw == server.requests[-2].raw
    assert "cleared" in server.requests[-1].text
    assert not server.rejections


async def test_models_are_listed(conversation, provider_name):
    assert await conversation.provider.list_models() == [MODELS[provider_name]]
